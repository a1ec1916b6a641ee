// Reading ONNX files. Any thread may call these. Messages name the file.
// Weights stay in the mapped file where their alignment allows, so it must not change while they are used.
#ifndef GS_ONNX_ONNX_H
#define GS_ONNX_ONNX_H

#include "graph/graph.h"

// The model's own graph, as a root called `name`. Operators are not checked here. A tensor of a type that
// has no elements here (strings) leaves its parameter without `initial`, or its attribute as a bare type.
gs_status gs_onnx_load(const char *path, const char *name, gs_graph **out_graph, gs_error *err);

// The same, of a file that has been mapped. `path` is for messages, and to find the weights beside it, which
// are refused if they were written after its `modified_ns`.
gs_status gs_onnx_load_from(gs_file *content, const char *path, const char *name, gs_graph **out_graph,
                            gs_error *err);

typedef struct gs_onnx_root {
  gs_graph *graph;
  bool once;  // it gives parameters their first values
} gs_onnx_root;

typedef GS_VECTOR(gs_onnx_root) gs_onnx_roots;

// The roots of the model's training_info, in the order in which they run and with their parameters shared
// and updated, then the model's own. The caller frees the graphs and the list, even if this fails.
gs_status gs_onnx_load_roots(const char *path, const char *name, gs_onnx_roots *out_roots, gs_error *err);

// One of a test case's .pb files. `type` says whether it holds a tensor, a sequence or an optional.
gs_status gs_onnx_load_value(const char *path, const gs_type *type, gs_tensor **out_tensor, gs_error *err);

#endif
