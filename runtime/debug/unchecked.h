// The things that a target could not look at, each kind once. Silence must mean that all was checked, also
// when memory has run out, so nothing here allocates. Zero it to start. Not thread-safe.
#ifndef GS_DEBUG_UNCHECKED_H
#define GS_DEBUG_UNCHECKED_H

#include "debug/event.h"

enum { GS_MAX_UNCHECKED = 64 };

typedef struct gs_unchecked_list {
  gs_unchecked items[GS_MAX_UNCHECKED];
  size_t count;
  struct {
    char what[256];
    gs_error reason;
  } texts[GS_MAX_UNCHECKED];
} gs_unchecked_list;

// Gives the list's copy, or NULL if it has that kind already. The last place stands for all that come later.
const gs_unchecked *gs_unchecked_add(gs_unchecked_list *list, const gs_unchecked *unchecked);

#endif
