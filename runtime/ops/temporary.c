#include "ops/kernel.h"

// What helpers give after a failure. It is never retained, released or written.
static gs_tensor *placeholder(void) {
  static int64_t nothing[1];
  static gs_tensor empty = {.dtype = GS_FLOAT32, .data = nothing, .shape = {.rank = 1}};
  return &empty;
}

gs_tensor *gs_required_input(gs_call *call, size_t index) {
  if (gs_input(call, index)) return call->inputs[index];
  (void)gs_refuse(call, "input %zu is missing", index);
  return placeholder();
}

gs_status gs_output(gs_call *call, gs_dtype dtype, const gs_shape *shape) {
  GS_TRY(gs_call_output(call, 0, dtype, shape));
  call->settled = call->outputs[0]->count == 0;
  return call->settled ? GS_ABORTED : GS_OK;
}

gs_status gs_output_in(gs_call *call, gs_dtype working, const gs_shape *shape) {
  call->results[0] = call->stored[0]->dtype;
  return gs_output(call, working, shape);
}

gs_status gs_give(gs_call *call, size_t index, gs_tensor *tensor) {
  GS_TRY(call->failure);
  if (index < call->output_count) gs_tensor_replace(&call->outputs[index], gs_tensor_retain(tensor));
  return GS_OK;
}

gs_tensor *gs_hold(gs_call *call, gs_status status, gs_tensor **place) {
  if (status == GS_OK && gs_vector_push(&call->temporaries, *place)) return *place;
  if (status == GS_OK) {
    gs_tensor_release(*place);
    gs_call_fail(call, GS_RESOURCE_EXHAUSTED, "out of memory");
  }
  if (!call->failure) call->failure = status;
  return placeholder();
}

// After a failure nothing more is tried, which also keeps its message.
#define HOLD(call, made, attempt) gs_hold((call), (call)->failure ? (call)->failure : (attempt), &(made))

gs_tensor *gs_new(gs_call *call, gs_dtype dtype, const gs_shape *shape) {
  gs_tensor *made = NULL;
  return HOLD(call, made, gs_tensor_create(call->allocator, dtype, shape, &made, call->err));
}

gs_tensor *gs_as(gs_call *call, gs_tensor *tensor, gs_dtype dtype) {
  if (tensor->dtype == dtype) return tensor;
  gs_tensor *made = NULL;
  made = HOLD(call, made, gs_tensor_cast(call->allocator, tensor, dtype, &made, call->err));
  if (!call->recording) return made;
  bool is_exact = gs_dtype_is_float(tensor->dtype) && dtype == gs_working_dtype(tensor->dtype);
  return gs_record_inner(call, &(gs_node){.op = is_exact ? "Identity" : "Cast"}, &tensor, 1, made);
}

gs_tensor *gs_view(gs_call *call, gs_tensor *tensor, const gs_shape *shape) {
  gs_tensor *made = NULL;
  made = HOLD(call, made, gs_tensor_reshape(tensor, shape, &made, call->err));
  return call->recording ? gs_record_inner(call, &(gs_node){.op = "Reshape"}, &tensor, 1, made) : made;
}

gs_tensor *gs_full(gs_call *call, gs_dtype dtype, const gs_shape *shape, double value) {
  gs_tensor *tensor = gs_new(call, dtype, shape);
  uint64_t element = 0;
  gs_element_set(tensor->dtype, &element, 0, value);
  gs_fill(tensor->data, &element, gs_dtype_size(tensor->dtype), tensor->count);
  return tensor;
}

gs_tensor *gs_scalar(gs_call *call, gs_dtype dtype, double value) {
  return gs_full(call, dtype, GS_SCALAR, value);
}

gs_tensor *gs_copy_of(gs_call *call, gs_dtype dtype, const gs_shape *shape, const void *data) {
  gs_tensor *tensor = gs_new(call, dtype, shape);
  if (tensor->count) memcpy(tensor->data, data, gs_tensor_bytes(tensor));
  return tensor;
}

gs_tensor *gs_list(gs_call *call, const gs_shape *numbers) {
  return gs_copy_of(call, GS_INT64, GS_SHAPE((int64_t)numbers->rank), numbers->dims);
}

void *gs_scratch(gs_call *call, size_t count, size_t item_size) {
  int64_t words = (int64_t)((item_size + sizeof(uint64_t) - 1) / sizeof(uint64_t));
  return gs_full(call, GS_UINT64, GS_SHAPE((int64_t)count, words), 0)->data;
}

void gs_sweep(gs_call *call, size_t mark, gs_tensor *const *kept, size_t kept_count) {
  size_t remaining = mark;
  for (size_t i = mark; i < call->temporaries.count; i++) {
    gs_tensor *tensor = call->temporaries.items[i];
    size_t k = 0;
    while (k < kept_count && kept[k] != tensor) k++;
    if (k < kept_count) {
      call->temporaries.items[remaining++] = tensor;
      continue;
    }
    gs_record_sweep(call, tensor);
    gs_tensor_release(tensor);
  }
  call->temporaries.count = remaining;
}
