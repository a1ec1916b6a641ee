// Giving two graphs of one model the same random numbers. A node's draws are keyed by its place in its graph,
// so one graph borrows the keys of the other's nodes. Any thread may call these.
#ifndef GS_ANALYSIS_DRAWS_H
#define GS_ANALYSIS_DRAWS_H

#include "graph/graph.h"

// False for a Dropout that is switched off.
bool gs_node_draws(const gs_graph *graph, const gs_node *node);

// For each node of `graph`, the node of `original` whose draws it takes, or GS_NONE. They pair by name, then
// by operator and order, then by order. The list lies in the arena, and is NULL if that fails.
const gs_id *gs_pair_draws(const gs_graph *graph, const gs_graph *original, gs_arena *arena);

#endif
