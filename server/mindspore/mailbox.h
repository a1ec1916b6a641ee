// What waits for the one thread that owns a job or a dump: the job's calls, and the link's threads, which
// come as visitors. A visitor has all that the owner has, while the owner waits. Any thread may post or
// visit.
#ifndef GS_MINDSPORE_MAILBOX_H
#define GS_MINDSPORE_MAILBOX_H

#include <pthread.h>

#include "rpc/payload.h"

typedef enum gs_ms_sort {
  // A job's calls.
  GS_MS_STATUS = 1 << 0,
  GS_MS_WAIT = 1 << 1,
  GS_MS_GRAPH = 1 << 2,
  GS_MS_TENSORS = 1 << 3,
  GS_MS_LAYOUTS = 1 << 4,
  GS_MS_DESCRIBED = 1 << 5,
  GS_MS_HITS = 1 << 6,
  GS_MS_CALLS = (1 << 7) - 1,
  // Visitors.
  GS_MS_COMMAND = 1 << 7,
  GS_MS_RECHECK = 1 << 8,  // which waits until a dump has been scanned
  GS_MS_QUERY = 1 << 9,    // which waits until a job has paused
  GS_MS_VISITORS = GS_MS_COMMAND | GS_MS_RECHECK | GS_MS_QUERY,
} gs_ms_sort;

typedef struct gs_ms_message {
  gs_ms_sort sort;
  gs_payloads payloads;
  size_t size_bytes;
  struct gs_ms_message *next;
} gs_ms_message;

typedef struct gs_ms_mailbox {
  pthread_mutex_t lock;  // guards the rest
  pthread_cond_t changed;
  gs_ms_message *oldest;
  size_t size_bytes;
  unsigned open_to;
  bool has_visitor, closed;
} gs_ms_mailbox;

#define GS_MS_MAILBOX \
  { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER }

// Takes the payloads. False if it is closed, or full.
bool gs_ms_mailbox_post(gs_ms_mailbox *mailbox, gs_ms_sort sort, gs_payloads *payloads);

// Sees to the oldest of any of these sorts, and gives its sort: a call is handed over, and a visitor has been
// and gone. Gives 0 if there is none, once the mailbox is closed or unless it `waits`. A visitor may take
// calls.
gs_ms_sort gs_ms_mailbox_take(gs_ms_mailbox *mailbox, unsigned sorts, bool waits, gs_ms_message **out_call);

// Visitors of these sorts come and go by themselves, so the owner touches nothing until it has said 0.
void gs_ms_mailbox_open_to(gs_ms_mailbox *mailbox, unsigned sorts);

void gs_ms_mailbox_enter(gs_ms_mailbox *mailbox, gs_ms_sort sort);
void gs_ms_mailbox_leave(gs_ms_mailbox *mailbox);

// No more calls will come.
void gs_ms_mailbox_close(gs_ms_mailbox *mailbox);
bool gs_ms_mailbox_is_closed(gs_ms_mailbox *mailbox);
void gs_ms_mailbox_free(gs_ms_mailbox *mailbox);

// Accepts NULL.
void gs_ms_message_free(gs_ms_message *message);

// What a payload takes in memory, about.
static inline size_t gs_ms_weight(gs_payload *payload) { return gs_payload_size(payload) + 512; }

#endif
