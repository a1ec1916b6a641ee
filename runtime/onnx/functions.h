// A model's own functions. Private to runtime/onnx; it borrows the source, and is not thread-safe.
#ifndef GS_ONNX_FUNCTIONS_H
#define GS_ONNX_FUNCTIONS_H

#include "base/map.h"
#include "onnx/source.h"

// Set `source`, and zero the rest.
typedef struct gs_onnx_functions {
  gs_onnx_source *source;
  gs_map by_key;  // of domain, name and overload
} gs_onnx_functions;

gs_status gs_onnx_index_functions(gs_onnx_functions *functions, gs_error *err);
void gs_onnx_functions_free(gs_onnx_functions *functions);

// NULL if the node is no call, or if the source's arena has failed.
const Onnx__Function *gs_onnx_function_of(gs_onnx_functions *functions, const Onnx__Node *node);

// Refuses a graph that would have too many nodes once each call had its own copy of its function.
gs_status gs_onnx_check_unfolding(gs_onnx_functions *functions, const Onnx__Graph *message, gs_error *err);

// "" for the default domain, however it is written.
const char *gs_onnx_domain(const char *domain);

#endif
