// The order in which a graph's nodes can run. Private to runtime/onnx.
#ifndef GS_ONNX_ORDER_H
#define GS_ONNX_ORDER_H

#include "onnx/source.h"

// Fills `out_order` with the nodes' indices, each after those that it needs, and otherwise as in the file.
// Fails on a cycle, naming it.
gs_status gs_onnx_order_nodes(const Onnx__Graph *graph, size_t *out_order, gs_error *err);

#endif
