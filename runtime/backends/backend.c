#include "backends/backend.h"

#include <string.h>

#include "tensor/summary.h"

bool gs_is_convolution(const gs_call *call) {
  if (!call->op->domain) return !strcmp(call->op->name, "Conv");
  return !strcmp(call->op->name, "FusedConv") && call->op == gs_op_find(call->node);  // and not a host's
}

bool gs_has_float_factors(const gs_call *call) {
  for (size_t i = 0; i < 2; i++) {
    const gs_tensor *input = i < call->input_count ? call->inputs[i] : NULL;
    if (!input || input->dtype != GS_FLOAT32 || !input->count || input->count > INT32_MAX / 4) return false;
  }
  return true;
}

// The tensor keeps its summary, so not even a watch need read it again.
void gs_put_weights_aside(gs_tensor *weights) {
  gs_tensor_summary(weights, NULL);
  gs_tensor_evict_pages(weights);
}
