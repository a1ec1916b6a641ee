// A target's graphs, fetched from the server.
#ifndef GS_CMD_CLIENT_GRAPHS_H
#define GS_CMD_CLIENT_GRAPHS_H

#include "cmd/client/remote.h"
#include "graph/graph.h"

typedef GS_VECTOR(gs_graph *) gs_graphs;

// One root's, or with NULL all. The caller frees the list, even after a failure.
gs_status gs_fetch_graphs(gs_invocation *call, const gs_pb_target *target, char *root, gs_graphs *out_graphs,
                          gs_error *err);
void gs_graphs_free(gs_graphs *graphs);

#endif
