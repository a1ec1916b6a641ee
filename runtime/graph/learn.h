// Growing a graph from nodes that are seen as they run. One thread uses these, on a graph with one block.
#ifndef GS_GRAPH_LEARN_H
#define GS_GRAPH_LEARN_H

#include "graph/graph.h"

// Finds the value of that name, or adds it. `example`, if given, is where an untyped value gets its type.
gs_status gs_graph_learn_value(gs_graph *graph, const char *name, gs_kind kind, const gs_tensor *example,
                               gs_id *out_id, gs_error *err);

// Finds the node that has the name, operator and operands of `seen`, or adds a copy of it. Another
// node of the same name becomes NAME#2, and so on. Attributes are numbers and strings only; where they alone
// differ, the node takes the new ones, and `*out_changed` is set.
gs_status gs_graph_learn_node(gs_graph *graph, const gs_node *seen, gs_id *out_id, bool *out_changed,
                              gs_error *err);

#endif
