// Graphs to and from the parts in which they travel. Any thread may call these.
#ifndef GS_RPC_GRAPH_MESSAGE_H
#define GS_RPC_GRAPH_MESSAGE_H

#include "graph/graph.h"
#include "rpc/messages.h"

// How much of a graph has been encoded. Zero it to start.
typedef struct gs_graph_cursor {
  size_t nodes, values, blocks;
} gs_graph_cursor;

// The next part, which lies in the arena and borrows from the graph. NULL when memory runs out.
gs_pb_graph_part *gs_graph_encode_part(const gs_graph *graph, gs_graph_cursor *cursor, gs_arena *arena);

// Adds a part to `*graph`, which it creates if that is NULL, and finishes the graph at the last one.
// The caller destroys the graph, even after a failure. Every attribute arrives as one string.
gs_status gs_graph_decode_part(const gs_pb_graph_part *part, gs_graph **graph, gs_error *err);

// Gives NAME of ROOT:NAME and sets `*root`, if the target has that root; else gives all of the text.
char *gs_strip_root(const gs_pb_target *target, char *text, char **root);

#endif
