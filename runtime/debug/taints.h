// Which hits have one cause. A hit taints all that is computed from its tensor in that run, and a hit of the
// same watch on a tainted value joins its group. Running out of memory only makes more groups. Zero it to
// start. Not thread-safe.
#ifndef GS_DEBUG_TAINTS_H
#define GS_DEBUG_TAINTS_H

#include "graph/graph.h"

typedef struct gs_taint {
  uint64_t run_serial, group;  // neither is 0
} gs_taint;

typedef GS_VECTOR(gs_taint) gs_taints;  // by value

// A value keeps the first taint that a run gives it.
void gs_taints_spread(gs_taints *taints, const gs_graph *graph, gs_id start, gs_taint taint);

// The group of the first of the values that the run has tainted, or 0. They may include GS_NONE.
uint64_t gs_taints_find(const gs_taints *taints, uint64_t run_serial, gs_ids values);

#endif
