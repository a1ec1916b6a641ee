// Whether a tensor that is not finite is a fault, and why it is so, from what a source has of the others.
#ifndef GS_MINDSPORE_CAUSE_H
#define GS_MINDSPORE_CAUSE_H

#include "mindspore/coverage.h"
#include "mindspore/facts.h"

// A kernel's later output that nothing uses, and that is often left as it was allocated.
bool gs_ms_is_spare(const gs_ms_root *root, gs_id value);

// True if it is a result, or if its node made it so and no later one is seen to discard it. What cannot be
// told goes to `coverage`, which may be NULL.
bool gs_ms_is_fault(const gs_ms_source *source, gs_ms_place place, gs_ms_coverage *coverage);

typedef struct gs_ms_cause {
  gs_pb_cause *message;
  gs_ms_place origin;  // it has no run if the tensor is healthy
} gs_ms_cause;

// The message lies in the arena.
gs_status gs_ms_find_cause(const gs_ms_source *source, gs_ms_place place, gs_ms_cause *out_cause,
                           gs_arena *arena, gs_error *err);

#endif
