// The events that the server has not acknowledged yet, oldest first. Zero it to start. Not thread-safe.
//
// An event gets its number when it is first sent, and never changes after that. Until then, once the box
// is crowded, later events of the same `key` are folded into it.
#ifndef GS_LINK_OUTBOX_H
#define GS_LINK_OUTBOX_H

#include "base/map.h"
#include "base/vector.h"
#include "rpc/messages.h"

enum {
  GS_OUTBOX_BATCH = 256,  // events that nobody is waiting for go in due course, or when there are this many
  GS_OUTBOX_CROWDED = 4096,  // from here on, repeats are folded
  GS_OUTBOX_FULL = 32768,    // from here on, only what changes the target's state gets in
};

typedef struct gs_outbox {
  GS_VECTOR(gs_pb_target_event *) events;
  size_t numbered;  // the first so many have numbers
  size_t sent;      // the first so many have gone out on this connection
  uint64_t last_number;
  size_t hits, tensor_bytes, health_bytes;  // among the events
  uint64_t acknowledged_hits;               // the sum of the counts of those that have been freed
  bool always_folds;
  gs_map unnumbered_by_key;
} gs_outbox;

void gs_outbox_free(gs_outbox *outbox);

// Copies the event. One with a key of 0 always gets in, memory allowing, and nothing is folded into it.
bool gs_outbox_add(gs_outbox *outbox, const gs_pb_target_event *event, uint64_t key);

// The event to fold a repeat into, or NULL if it should be added.
gs_pb_target_event *gs_outbox_find_repeat(const gs_outbox *outbox, uint64_t key);

// In a full box, removes the last event if it is a stop that nobody has been told of.
bool gs_outbox_retract_stop(gs_outbox *outbox);

static inline size_t gs_outbox_unsent(const gs_outbox *outbox) { return outbox->events.count - outbox->sent; }

// Gives the next events to send, at most `limit`. They stay valid until they are acknowledged.
size_t gs_outbox_take(gs_outbox *outbox, gs_pb_target_event **out_events, size_t limit);

// Frees the events up to that number.
void gs_outbox_acknowledge(gs_outbox *outbox, uint64_t number);

#endif
