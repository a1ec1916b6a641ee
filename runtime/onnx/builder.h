// Turns ONNX's nested graphs into one gs_graph. Private to runtime/onnx; one thread uses it.
#ifndef GS_ONNX_BUILDER_H
#define GS_ONNX_BUILDER_H

#include "graph/graph.h"
#include "onnx/source.h"

// Builds `message`, which is the source's model's graph or one made up from it, into the empty `graph`,
// and finishes that. Each call of a function gets a copy of its body.
gs_status gs_onnx_build(gs_onnx_source *source, const Onnx__Graph *message, gs_graph *graph, gs_error *err);

#endif
