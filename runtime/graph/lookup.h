// Finding what a user names in a graph. A miss says what there is, and suggests a near name.
#ifndef GS_GRAPH_LOOKUP_H
#define GS_GRAPH_LOOKUP_H

#include "graph/graph.h"

// A parameter of the root's own, not of a body.
static inline bool gs_value_is_initializer(const gs_value *value) {
  return value->kind == GS_PARAMETER && !value->block;
}

// Whether it is one of ONNX's operators in a list such as "Add Sub". `node` may be NULL.
bool gs_node_is(const gs_node *node, const char *ops);

// NULL if no node makes it, or it is GS_NONE.
static inline const gs_node *gs_producer_of(const gs_graph *graph, gs_id value) {
  gs_id node = value == GS_NONE ? GS_NONE : graph->values.items[value].producer;
  return node == GS_NONE ? NULL : &graph->nodes.items[node];
}

// The tensor of a parameter that nothing assigns to, or a Constant's `value`; otherwise NULL.
gs_tensor *gs_graph_constant(const gs_graph *graph, gs_id value);

// The index in `ids` of the value of that name. `what` is what to call them, such as "input".
gs_status gs_graph_find_among(const gs_graph *graph, gs_ids ids, const char *what, const char *name,
                              size_t *out_index, gs_error *err);

// The initializer of that name, if it is only the default of an input; otherwise GS_NONE.
gs_id gs_graph_find_default(const gs_graph *graph, const char *name);

// Fails if the initializer is assigned to, as a value for each run would undo that.
gs_status gs_value_check_overridable(const gs_value *value, gs_error *err);

// Drops the default, and makes it the root's last input. For a graph that has not begun to run.
gs_status gs_graph_make_input(gs_graph *graph, gs_id initializer, gs_error *err);

// Has an output assigned to an initializer when each run ends. The builder then finishes the graph again.
gs_status gs_graph_set_update(gs_graph *graph, const char *initializer, const char *output, gs_error *err);

#endif
