// The connection by which a job or a dump appears at the server as a target. One thread uses it, and calls
// gs_ms_link_attend a few times a second. Commands arrive in the mailbox. If the server goes away, events are
// held until it is back. All but the first accept a NULL link, and then do nothing.
#ifndef GS_MINDSPORE_LINK_H
#define GS_MINDSPORE_LINK_H

#include "base/clock.h"
#include "mindspore/coverage.h"
#include "mindspore/mailbox.h"

#define GS_MS_ATTEND_NS (GS_NS_PER_S / 10)

typedef struct gs_ms_link gs_ms_link;

// Borrowed for as long as it is in use.
typedef struct gs_ms_server {
  const char *address;
  const char *token;  // NULL to find it as a client does
} gs_ms_server;

// Copies the hello and gives it an id, and borrows the rest. The Welcome is in the mailbox when it returns.
// Whatever is added to `unchecked` goes out before the next event.
gs_status gs_ms_link_open(gs_ms_server server, const gs_pb_hello *hello, const gs_ms_roots *roots,
                          gs_unchecked_set *unchecked, gs_ms_mailbox *mailbox, gs_ms_link **out_link,
                          gs_error *err);

// Both wait briefly until the server has every event. A target that has recorded no end is then lost.
void gs_ms_link_drain(gs_ms_link *link);
void gs_ms_link_close(gs_ms_link *link);

// A root has been added, or built again.
void gs_ms_link_send_graph(gs_ms_link *link, const gs_ms_root *root);

// These copy what they are given, which leaves at the next flush.
void gs_ms_link_record(gs_ms_link *link, const gs_pb_target_event *event);
void gs_ms_link_reply(gs_ms_link *link, uint64_t command, gs_status status, const gs_error *err);
void gs_ms_link_note_run(gs_ms_link *link, const gs_ms_run *run);
void gs_ms_link_move(gs_ms_link *link, const gs_position *position);
void gs_ms_link_show_work(gs_ms_link *link, const gs_pb_work *work);  // NULL when it is done
void gs_ms_link_count_dropped_hit(gs_ms_link *link);

#define GS_MS_RECORD(link, NAME, ...) \
  gs_ms_link_record((link), &GS_PB(target_event, .body_case = GS_TARGET_EVENT(NAME), __VA_ARGS__))

void gs_ms_link_flush(gs_ms_link *link);

// Flushes when that is due, sends heartbeats, and dials again.
void gs_ms_link_attend(gs_ms_link *link);

// Takes the responses, and sends them from a thread of their own, so that a slow client holds up nobody else.
void gs_ms_link_answer(gs_ms_link *link, uint64_t command, gs_status status, const gs_error *err,
                       gs_responses *responses);

// Whether nobody waits for that query any more.
bool gs_ms_link_is_cancelled(const gs_ms_link *link, uint64_t command);

#endif
