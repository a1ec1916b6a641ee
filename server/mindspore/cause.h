// Why a tensor is not finite, from what a source has of the tensors before it.
#ifndef GS_MINDSPORE_CAUSE_H
#define GS_MINDSPORE_CAUSE_H

#include "mindspore/source.h"

typedef struct gs_ms_cause {
  gs_pb_cause *message;
  // The origin, unless the tensor is healthy.
  const gs_ms_run *run;
  gs_id value;
  gs_ms_depth depth;
} gs_ms_cause;

// The message lies in the arena.
gs_status gs_ms_find_cause(const gs_ms_source *source, const gs_ms_run *run, gs_id value, gs_ms_depth depth,
                           gs_ms_cause *out_cause, gs_arena *arena, gs_error *err);

#endif
