#include "exec/dispatch.h"

#include <sched.h>

#include "base/random.h"
#include "exec/device.h"

enum { UNUSED, PREPARING, IN_USE };

typedef struct request {
  gs_dispatcher *dispatcher;
  gs_kernel_binding *binding;
  bool weights_are_real;
} request;

gs_status gs_dispatcher_init(gs_dispatcher *dispatcher, gs_error *err) {
  *dispatcher = (gs_dispatcher){.cache.lock = PTHREAD_MUTEX_INITIALIZER};
  GS_TRY(gs_placement_add_backend(&dispatcher->placement, &gs_backend_portable, err));
  GS_TRY(gs_placement_add_backend(&dispatcher->placement, &gs_backend_onednn, err));
  return gs_placement_add_backend(&dispatcher->placement, &gs_backend_avx2, err);
}

void gs_dispatcher_free(gs_dispatcher *dispatcher) {
  gs_kernel_cache_clear(&dispatcher->cache);
  gs_placement_free(&dispatcher->placement);
}

void gs_kernel_binding_clear(gs_kernel_binding *binding) {
  gs_kernel_release(binding->kernel);
  binding->kernel = NULL;
  binding->backend = NULL;
  gs_tensor_replace(&binding->packed, NULL);
  gs_tensor_replace(&binding->packed_from, NULL);
}

static uint64_t signature_of(const gs_call *call) {
  uint64_t hash = 0;
  for (size_t i = 0; i < call->input_count; i++) {
    const gs_tensor *input = call->inputs[i];
    hash = gs_mix(hash + (input ? input->shape.rank << 8 | input->dtype : 0xff));
    for (size_t axis = 0; input && axis < input->shape.rank; axis++)
      hash = gs_mix(hash + (uint64_t)input->shape.dims[axis]);
  }
  return hash;
}

static gs_status choose_kernel(const request *r, const gs_call *call) {
  gs_kernel_binding *binding = r->binding;
  uint64_t signature = signature_of(call);
  if (binding->backend && binding->signature == signature) return GS_OK;
  gs_kernel_binding_clear(binding);
  const gs_backend *backend = gs_placement_choose(&r->dispatcher->placement, binding->ruled, call);
  if (backend->build) GS_TRY(gs_kernel_fetch(&r->dispatcher->cache, backend, call, &binding->kernel));
  binding->backend = backend;
  binding->signature = signature;
  return GS_OK;
}

static gs_status pack_weights(gs_kernel_binding *binding, const gs_call *call) {
  const gs_backend *backend = binding->backend;
  if (!backend->pack || call->input_count < 2 || binding->packed_from == call->stored[1]) return GS_OK;
  gs_tensor_replace(&binding->packed, NULL);
  gs_tensor_replace(&binding->packed_from, NULL);
  GS_TRY(backend->pack(backend, binding->kernel ? binding->kernel->built : NULL, call, &binding->packed));
  if (binding->packed) binding->packed_from = gs_tensor_retain(call->stored[1]);
  return GS_OK;
}

static void fetch_all(gs_tensor *const *tensors, size_t count) {
  for (size_t i = 0; i < count; i++) gs_device_fetch(tensors[i]);
}

static gs_status compute(void *context, gs_call *call) {
  const request *r = context;
  gs_kernel_binding *binding = r->binding;
  GS_TRY(choose_kernel(r, call));
  if (r->dispatcher->has_devices && !binding->backend->memory) fetch_all(call->inputs, call->input_count);
  GS_TRY(pack_weights(binding, call));
  gs_status status = binding->backend->run(binding->backend, binding->kernel ? binding->kernel->built : NULL,
                                           binding->packed, call);
  if (binding->backend->memory && call->inputs != call->stored)
    fetch_all(call->outputs, call->output_count);  // to be rounded
  return status;
}

gs_status gs_dispatch(gs_dispatcher *dispatcher, gs_kernel_binding *binding, gs_call *call) {
  // If it is being prepared, that work is what this call would do first anyway.
  for (int state = atomic_load(&binding->state); state != IN_USE; state = atomic_load(&binding->state))
    if (state == PREPARING || !atomic_compare_exchange_strong(&binding->state, &state, IN_USE)) sched_yield();
  for (size_t i = 0; dispatcher->has_devices && call->op->flags & GS_OP_WIDENS && i < call->input_count; i++)
    if (call->inputs[i] && gs_dtype_in(call->inputs[i]->dtype, GS_HALVES)) gs_device_fetch(call->inputs[i]);
  return gs_op_apply(call, compute, &(request){dispatcher, binding, true});
}

gs_status gs_dispatch_nested(gs_dispatcher *dispatcher, gs_call *nested) {
  gs_kernel_binding binding = {.ruled = gs_placement_ruled(&dispatcher->placement, nested->node),
                               .state = IN_USE};
  gs_status status = gs_dispatch(dispatcher, &binding, nested);
  if (dispatcher->has_devices) fetch_all(nested->outputs, nested->output_count);
  gs_kernel_binding_clear(&binding);
  return status;
}

// A failure here is left for the node's own turn to meet and report.
static gs_status prepare(void *context, gs_call *call) {
  const request *r = context;
  if (atomic_compare_exchange_strong(&r->binding->state, &(int){UNUSED}, PREPARING)) {
    if (choose_kernel(r, call) == GS_OK && r->weights_are_real) pack_weights(r->binding, call);
    atomic_store(&r->binding->state, UNUSED);
  }
  return call->op->run(call);
}

gs_status gs_dispatch_ahead(gs_dispatcher *dispatcher, gs_kernel_binding *binding, gs_call *call,
                            bool weights_are_real) {
  return gs_op_apply(call, prepare, &(request){dispatcher, binding, weights_are_real});
}
