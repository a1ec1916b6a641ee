// The mistakes that targets have reported. They are part of what is shown of a target, and are stored with
// that. For the hub's thread alone.
#ifndef GS_HUB_MISTAKES_H
#define GS_HUB_MISTAKES_H

#include "hub/state.h"

void gs_mistakes_take(gs_target *target, const gs_pb_mistake *mistake);
void gs_mistakes_free(gs_target *target);

// Of at least one target. The list is in the hub's scratch arena.
gs_pb_mistake **gs_mistakes_describe(gs_target_span targets, size_t *out_count);

#endif
