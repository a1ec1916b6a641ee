// Which hits have one cause. A hit taints all that is computed from its tensor in that run, and a hit of the
// same watch on a tainted value joins its group. Running out of memory only makes more groups. For the thread
// that holds the target.
#ifndef GS_DEBUG_GROUP_H
#define GS_DEBUG_GROUP_H

#include "debug/probe.h"
#include "graph/graph.h"

typedef struct gs_group_run {
  const gs_graph *graph;
  size_t root;            // runs that are in progress together have different ones
  uint64_t serial;        // no other run of the target has it, and it is not 0
  uint64_t *group_count;  // the target's
} gs_group_run;

typedef struct gs_group_hit {
  gs_id value;
  bool is_update;          // it is on a parameter's new value
  const gs_node *maker;    // may be NULL
  uint64_t outside_group;  // that reached it by a way that the graph does not show, or 0
} gs_group_hit;

// Sets the track's group. True if the hit follows from an earlier one, which may have been on the same
// tensor.
bool gs_group_join(gs_probe *probe, gs_track *track, gs_group_run run, gs_group_hit hit);

// For a source that the run uses, and that is as it was when last checked: a hit on it is still the cause.
void gs_group_carry(gs_probe *probe, const gs_track *track, gs_group_run run, gs_id source);

#endif
