// One node of a graph that came from the server.
#ifndef GS_CMD_CLIENT_NODE_H
#define GS_CMD_CLIENT_NODE_H

#include "cmd/command.h"
#include "graph/graph.h"
#include "report/json.h"

json_t *gs_json_node(const gs_graph *graph, const gs_node *node);

// Prints it in detail, with what a recent run showed of it if the target is live.
gs_status gs_report_node(gs_invocation *call, const gs_pb_target *target, const gs_graph *graph,
                         const gs_node *node, gs_error *err);

#endif
