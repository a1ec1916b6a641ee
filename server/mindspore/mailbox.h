// What waits for the one thread that stands in for a job or a dump. Any thread may post.
#ifndef GS_MINDSPORE_MAILBOX_H
#define GS_MINDSPORE_MAILBOX_H

#include <pthread.h>

#include "rpc/payload.h"

typedef enum gs_ms_sort {
  // From the server. A query waits until there is something to look at.
  GS_MS_COMMAND = 1 << 0,
  GS_MS_QUERY = 1 << 1,
  // A job's calls.
  GS_MS_STATUS = 1 << 2,
  GS_MS_WAIT = 1 << 3,
  GS_MS_GRAPH = 1 << 4,
  GS_MS_TENSORS = 1 << 5,
  GS_MS_LAYOUTS = 1 << 6,
  GS_MS_DESCRIBED = 1 << 7,
  GS_MS_HITS = 1 << 8,
  GS_MS_CALLS = (1 << 9) - GS_MS_STATUS,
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
  bool closed;
} gs_ms_mailbox;

#define GS_MS_MAILBOX \
  { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER }

// Takes the payloads. False if it is closed, or full.
bool gs_ms_mailbox_post(gs_ms_mailbox *mailbox, gs_ms_sort sort, gs_payloads *payloads);

// The oldest message of any of these sorts. NULL if none comes in time, or there is none and it is closed.
gs_ms_message *gs_ms_mailbox_take(gs_ms_mailbox *mailbox, unsigned sorts, int64_t timeout_ns);

// Nothing more will come.
void gs_ms_mailbox_close(gs_ms_mailbox *mailbox);
bool gs_ms_mailbox_is_closed(gs_ms_mailbox *mailbox);
void gs_ms_mailbox_free(gs_ms_mailbox *mailbox);

// Accepts NULL.
void gs_ms_message_free(gs_ms_message *message);

// What a payload takes in memory, about.
static inline size_t gs_ms_weight(gs_payload *payload) { return gs_payload_size(payload) + 512; }

#endif
