// Where in a target's execution something happened. A position borrows the graph and its frames.
#ifndef GS_GRAPH_POSITION_H
#define GS_GRAPH_POSITION_H

#include "graph/graph.h"

typedef struct gs_frame {
  const gs_node *node;
  int64_t iteration;   // -1 in a branch or function
  const char *branch;  // "then", "else" or "call"; NULL in a loop
} gs_frame;

typedef struct gs_position {
  int64_t step, run;
  const gs_graph *root;    // NULL before the first run
  const gs_node *node;     // NULL at the edge of a run that has no nodes
  const gs_frame *frames;  // outermost first
  size_t depth;
  uint64_t event;  // counts from 1 in the run: each node is one as it begins, and one as it ends
  bool updated;    // the run is over, and has assigned to its parameters
} gs_position;

// As the API's Moment.
typedef struct gs_moment {
  int64_t step;
  uint64_t event;
  bool updated;
  const char *root;  // borrowed; NULL for the one that is asked of
} gs_moment;

#define GS_NOW ((gs_moment){.step = -1})

// An event that no run gets to.
#define GS_WHOLE_RUN UINT64_MAX

// The trip (the iteration plus one) of the innermost loop around a block that the position is in; or 0.
static inline int64_t gs_position_trip(const gs_position *position, gs_id block) {
  int64_t trip = 0;
  for (size_t i = 0; block && i < position->depth; i++) {
    if (position->frames[i].iteration >= 0) trip = position->frames[i].iteration + 1;
    if (position->frames[i].node->id == position->root->blocks.items[block].owner) break;
  }
  return trip;
}

#endif
