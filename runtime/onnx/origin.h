// Where in its author's model a node came from, as exporters record it. Private to runtime/onnx.
#ifndef GS_ONNX_ORIGIN_H
#define GS_ONNX_ORIGIN_H

#include "graph/graph.h"
#include "onnx/source.h"

// Sets the node's `scope` and `source`, in the arena. `outer_scope` is that of the node that owns its block.
// Running out of memory shows in the arena.
void gs_onnx_read_origin(const Onnx__Node *message, const char *outer_scope, gs_arena *arena, gs_node *node);

#endif
