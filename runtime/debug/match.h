// Which nodes and tensors of a graph a watch or breakpoint applies to. Any thread may call these.
#ifndef GS_DEBUG_MATCH_H
#define GS_DEBUG_MATCH_H

#include "debug/breakpoint.h"
#include "debug/watch.h"

// Whether the glob matches the node's name, its scope path or a scope that encloses it. A leading '/'
// on either side is ignored.
bool gs_glob_matches_node(const char *glob, const gs_node *node);

// Calls `visit` for each place where the watch looks at a value: the node that produces it, or, for an
// input or parameter, each node that consumes it. For a parameter that the root updates there is one
// more call, with GS_NONE as the node. One value's calls come together. Stops if `visit` says false,
// and then gives false.
bool gs_watch_each_site(const gs_watch *watch, const gs_graph *graph,
                        bool (*visit)(void *context, gs_id node, gs_id value), void *context);
bool gs_breakpoint_each_node(const gs_breakpoint *breakpoint, const gs_graph *graph,
                             bool (*visit)(void *context, gs_id node), void *context);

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
