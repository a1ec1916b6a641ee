// What the parts of a link share. Private to runtime/link.
//
// The link's thread dials, and obeys commands (link.c, commands.c). For each connection it starts a sender
// (sender.c), and for each query a thread that answers it (answers.c). The target's listener (recorder.c)
// fills the outbox. Whoever needs both holds the target first and `lock` second.
#ifndef GS_LINK_STATE_H
#define GS_LINK_STATE_H

#include <pthread.h>
#include <unistd.h>

#include "link/evidence.h"
#include "link/outbox.h"
#include "link/target.h"
#include "rpc/client.h"
#include "rpc/unchecked_set.h"

typedef struct gs_linked_root {
  const gs_graph *graph;  // it may grow, so only the listener reads it
  gs_payloads reports;    // the graph, as it last was
  bool sent;              // on this connection
  bool has_run;
  gs_pb_run_span span;  // the latest
} gs_linked_root;

// A watch that the target was given itself, which the server lists and may turn off.
typedef struct gs_own_watch {
  uint64_t id, server_id;
  char *text;
  bool is_off;
} gs_own_watch;

struct gs_link {
  // These never change.
  gs_link_target target;
  gs_listener listener;
  pid_t process;
  const char *server, *token;
  gs_pb_hello *hello;
  gs_arena arena;
  pthread_t thread;

  // That thread's own. The channels change only while no other thread runs.
  gs_channel *control, *bulk;  // two connections, so that a command never queues behind a tensor
  gs_map rules;                // gs_pb_rule: the server's, as they are in the target
  GS_VECTOR(struct gs_answer *) answers;
  char *name;  // that the server gave it; NULL while that is the one in `hello`

  pthread_mutex_t lock;     // guards the rest
  pthread_cond_t sendable;  // wakes the sender
  pthread_cond_t changed;   // wakes whoever waits for anything else
  gs_stream *stream;        // NULL between connections
  bool connected;           // from the welcome until the stream fails
  bool is_new;              // the link's thread has yet to take up the first connection
  bool sent_own_watches;    // on this connection
  bool closing, urgent;
  uint64_t failed_dials;

  gs_outbox outbox;
  int64_t batch_ns;   // as the server asks, in Command.batch_ms
  uint32_t crowding;  // as in Command, but at least 1
  gs_evidence evidence;
  gs_unchecked_set unchecked;  // for each Hello
  uint64_t acknowledged, dropped_hits, collectives;
  GS_VECTOR(gs_linked_root) roots;
  GS_VECTOR(gs_own_watch) own_watches;  // they change with the target held too

  gs_position position;  // of the latest run's start
  gs_node first_node;    // the position's
  bool moved;            // it has changed since it was sent, and there has been no stop since
  gs_pb_stop *stop;      // NULL while running
  uint64_t stop_count;
  gs_pb_end *end;    // an archive's latest
  gs_pb_work *work;  // NULL while there is none
  int64_t work_ns;   // when it was last heard of
  bool ended;        // the end is the last event that the outbox gets
};

static inline bool gs_link_is_inherited(const gs_link *link) { return getpid() != link->process; }

// Events that are not urgent wait while the server is behind, so that they can still be folded.
static inline bool gs_link_has_room(const gs_link *link) {
  return link->outbox.sent < GS_MAX(GS_OUTBOX_CROWDED / 2 / link->crowding, GS_OUTBOX_BATCH / 2);
}

// recorder.c
gs_listener gs_link_listener(gs_link *link);
void gs_link_record_end(gs_link *link, bool killed);
void gs_link_record_detachment(gs_link *link, gs_end end);
void gs_link_record_reply(gs_link *link, const gs_pb_reply *reply, bool urgent);
void gs_link_record_work_done(gs_link *link);
// These two are called with the lock held.
void gs_link_record_state_again(gs_link *link);
void gs_link_record_health(gs_link *link, size_t room);  // until the outbox has so many bytes of it

// sender.c: a thread's body, which lasts while the link is connected.
void *gs_link_send(void *link);

// commands.c
void gs_link_obey(gs_link *link, gs_pb_command *command);
gs_status gs_link_install(gs_link *link, const gs_pb_rule *rule, gs_error *err);  // with the target held

// own_watches.c
void gs_link_note_own_watch(void *link, uint64_t id, const char *text);  // for the listener
gs_status gs_link_switch_own_watch(gs_link *link, const gs_pb_command *command, gs_error *err);
uint64_t gs_link_local_watch_id(const gs_link *link, uint64_t server_id);
void gs_link_report_own_watches(gs_link *link, gs_pb_progress *progress,
                                gs_arena *arena);  // with the lock held

// answers.c
void gs_link_start_answer(gs_link *link, const gs_pb_command *command);
void gs_link_cancel_answer(gs_link *link, uint64_t command);
void gs_link_end_answers(gs_link *link);

#endif
