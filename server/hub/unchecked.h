// What each target has left unchecked: what it says itself, and what only the server can know.
//
// 1. A target's list only grows, and has each `what` once.
// 2. The count in its end is never less than the length of that list.
#ifndef GS_HUB_UNCHECKED_H
#define GS_HUB_UNCHECKED_H

#include "hub/state.h"

void gs_unchecked_take(gs_target *target, const gs_pb_unchecked *unchecked);
void gs_unchecked_note(gs_target *target, const char *what,
                       const char *reason);  // what the server has noticed

// Call it when the target's end has been set.
void gs_unchecked_show(gs_target *target);

// Each `what` once. `only_news` leaves out those that were told in answer to an earlier command.
gs_pb_unchecked **gs_unchecked_describe(gs_target *const *targets, size_t target_count, bool only_news,
                                        size_t *out_count);

#endif
