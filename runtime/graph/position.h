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
} gs_position;

// A time in a root's past: its latest run at or before `step`, up to and including `event`, or all of it with
// 0.
typedef struct gs_moment {
  int64_t step;
  uint64_t event;
} gs_moment;

#define GS_NOW ((gs_moment){.step = -1})

#endif
