// Takes a call to a backend: placement, the kernel cache, packed weights, and copies between memories.
// One thread sets it up; after that any thread may run calls.
#ifndef GS_EXEC_DISPATCH_H
#define GS_EXEC_DISPATCH_H

#include "backends/placement.h"
#include "exec/cache.h"

typedef struct gs_dispatcher {
  gs_placement placement;
  gs_kernel_cache cache;
  bool has_devices;  // some backend has memory of its own
} gs_dispatcher;

// What one node keeps from call to call. Zero it to start. One thread at a time runs the node, while
// another may be preparing it.
typedef struct gs_kernel_binding {
  const gs_backend *ruled, *backend;
  uint64_t signature;  // of the types and shapes that `backend` and `kernel` are for
  gs_kernel *kernel;
  gs_tensor *packed, *packed_from;
  atomic_int state;
} gs_kernel_binding;

// The caller frees it, even if this fails.
gs_status gs_dispatcher_init(gs_dispatcher *dispatcher, gs_error *err);
void gs_dispatcher_free(gs_dispatcher *dispatcher);

// `binding->backend` then says which one did it.
gs_status gs_dispatch(gs_dispatcher *dispatcher, gs_kernel_binding *binding, gs_call *call);

// For a call that a kernel has made up from its own. Its outputs are brought to the host.
gs_status gs_dispatch_nested(gs_dispatcher *dispatcher, gs_call *nested);

// For a `shapes_only` call: also builds the node's kernel, unless it has begun to run. With
// `weights_are_real` it packs input 1 too.
gs_status gs_dispatch_ahead(gs_dispatcher *dispatcher, gs_kernel_binding *binding, gs_call *call,
                            bool weights_are_real);

void gs_kernel_binding_clear(gs_kernel_binding *binding);

#endif
