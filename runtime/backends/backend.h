// A backend computes some nodes in place of the portable kernels. Its functions are called from many
// threads at once. A call reaches it already checked and widened by gs_op_apply.
#ifndef GS_BACKENDS_BACKEND_H
#define GS_BACKENDS_BACKEND_H

#include "ops/op.h"

typedef struct gs_backend gs_backend;

struct gs_backend {
  const char *name;

  // Whether it takes this call, judged from the node and from the inputs' types and shapes alone.
  bool (*accepts)(const gs_backend *self, const gs_call *call);

  // Makes a kernel from those same facts. The executor caches it, and shares it between all nodes that
  // have the same operator, attributes, types and shapes, so it keeps no pointer into the call.
  // Both may be NULL.
  gs_status (*build)(const gs_backend *self, const gs_call *call, void **out_kernel);
  void (*destroy)(const gs_backend *self, void *kernel);

  // Puts input 1, the weights, into the kernel's own layout. The executor keeps the result for as long
  // as the node's kernel and that tensor stay the same. May be NULL, or leave `*out_packed` NULL.
  gs_status (*pack)(const gs_backend *self, const void *kernel, const gs_call *call, gs_tensor **out_packed);

  gs_status (*run)(const gs_backend *self, const void *kernel, const gs_tensor *packed, gs_call *call);

  // NULL if it computes in the host's memory. See exec/device.h.
  const struct gs_memory *memory;
};

extern const gs_backend gs_backend_portable;  // accepts everything
extern const gs_backend gs_backend_onednn, gs_backend_avx2;

// For those two.
bool gs_is_convolution(const gs_call *call);  // Conv, or FusedConv, in which one would be packed at each run
bool gs_has_float_factors(const gs_call *call);  // inputs 0 and 1 are float32, and neither empty nor huge
void gs_put_weights_aside(gs_tensor *weights);   // once they are packed

#endif
