// Writing ONNX. Any thread may call these. The caller frees the bytes with gs_vector_free.
#ifndef GS_ONNX_WRITE_H
#define GS_ONNX_WRITE_H

#include "graph/graph.h"
#include "tensor/npy.h"

typedef GS_VECTOR(uint8_t) gs_bytes;

// A node of some graph, put into a new one under other names. One name for each of the node's inputs, outputs
// and captures; "" leaves it out.
typedef struct gs_onnx_piece {
  const gs_node *node;
  const char *name;
  const char **inputs, **outputs, **captures;
} gs_onnx_piece;

// Types and shapes are declared from the tensors.
typedef struct gs_onnx_excerpt {
  const gs_graph *graph;
  GS_VECTOR(gs_onnx_piece) pieces;
  gs_named_tensors inputs, initializers, outputs;
  const char *description;
} gs_onnx_excerpt;

// Calls to a model's own functions are written out in place.
gs_status gs_onnx_write(const gs_onnx_excerpt *excerpt, gs_bytes *out_bytes, gs_error *err);

// Writes a whole graph, with the description and the metadata of the model at `original`. Weights that
// nothing reads are left out. If the rest are too large for an ONNX file, they go into another, which has
// this ending added.
#define GS_ONNX_DATA_ENDING ".data"
gs_status gs_onnx_save(const gs_graph *graph, const char *original, const char *path, gs_error *err);

// One of a test case's .pb files.
gs_status gs_onnx_write_value(const char *name, const gs_tensor *tensor, gs_bytes *out_bytes, gs_error *err);

#endif
