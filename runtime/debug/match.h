// Which nodes and tensors of a graph a watch or breakpoint applies to. Any thread may call these.
#ifndef GS_DEBUG_MATCH_H
#define GS_DEBUG_MATCH_H

#include "debug/breakpoint.h"
#include "debug/watch.h"

// Whether the glob matches the node's name or scope path. A leading '/' on either side is ignored, and
// "SCOPE/*" and "SCOPE/**" include the nodes of SCOPE itself.
bool gs_glob_matches_node(const char *glob, const gs_node *node);

bool gs_glob_matches_op(const char *glob, const char *op);

// Inputs and parameters are watched where they are used, and other values where they are made.
static inline bool gs_value_is_source(const gs_value *value) {
  return value->kind == GS_INPUT || value->kind == GS_PARAMETER;
}

// What a backward pass starts from; or, in a program, a value outside any scope with "loss" in its name.
bool gs_value_is_loss(const gs_node *maker, const gs_value *value);

// Whether the watch's clauses admit this value at this node of this root. `node` may be NULL.
bool gs_watch_applies(const gs_watch *watch, const gs_graph *graph, const gs_node *node,
                      const gs_value *value);

// Whether they admit the parameter by its name, where it is used, or where its new value is made.
bool gs_watch_applies_to_update(const gs_watch *watch, const gs_graph *graph, gs_id parameter);

// Calls `visit` for each place, from `first_node` on, where the watch looks at a value: the node that makes
// it, or each node that uses a source. For a parameter that the root updates there is one more call, with
// GS_NONE as the node. A place may come twice. Both functions stop if `visit` says false, and then give
// false.
bool gs_watch_each_site(const gs_watch *watch, const gs_graph *graph, gs_id first_node,
                        bool (*visit)(void *context, gs_id node, gs_id value), void *context);
bool gs_breakpoint_each_node(const gs_breakpoint *breakpoint, const gs_graph *graph, gs_id first_node,
                             bool (*visit)(void *context, gs_id node, gs_id none), void *context);

// How many tensors, or nodes, match in all the graphs. If none does, `out_warning` says so and why, with
// near names; otherwise it is empty.
size_t gs_watch_count_matches(const gs_watch *watch, const gs_graph *const *graphs, size_t graph_count,
                              gs_error *out_warning);
size_t gs_breakpoint_count_matches(const gs_breakpoint *breakpoint, const gs_graph *const *graphs,
                                   size_t graph_count, gs_error *out_warning);

// Finds the value that a user names as NAME or ROOT:NAME. `root` may be "". A parameter that several roots
// share is not ambiguous. Otherwise a name in several roots fails, listing them.
gs_status gs_find_tensor(const gs_graph *const *graphs, size_t graph_count, const char *root,
                         const char *name, size_t *out_graph_index, gs_id *out_value, gs_error *err);

#endif
