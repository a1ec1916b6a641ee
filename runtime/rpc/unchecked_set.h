// What has gone unchecked, as messages: each `what` once, oldest first. It only grows, and is bounded. When
// it is full, or memory has run out, its last entry says that there is more, so an addition is never silent.
// Zero it to start. Not thread-safe.
#ifndef GS_RPC_UNCHECKED_SET_H
#define GS_RPC_UNCHECKED_SET_H

#include <stdbool.h>

#include "rpc/messages.h"

enum { GS_UNCHECKED_SET_ROOM = 80, GS_UNCHECKED_WHAT_BYTES = 256 };

typedef struct gs_unchecked_set {
  gs_pb_unchecked *items[GS_UNCHECKED_SET_ROOM];
  size_t count;
} gs_unchecked_set;

void gs_unchecked_set_free(gs_unchecked_set *set);

// Copies it, with long texts cut short and only the run of its position. False if the set has not grown.
bool gs_unchecked_set_add(gs_unchecked_set *set, const gs_pb_unchecked *unchecked);

// NULL if there is none.
const gs_pb_unchecked *gs_unchecked_set_find(const gs_unchecked_set *set, const char *what);

#endif
