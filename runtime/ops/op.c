#include "ops/kernel.h"

static gs_status check_input(const gs_call *call, size_t index) {
  const gs_op *op = call->op;
  const gs_tensor *input = call->inputs[index], *first = call->inputs[0];
  if (!input) {
    bool required =
        index < (size_t)op->inputs.min || (op->inputs.max == GS_VARIADIC && !(op->flags & GS_OP_BODIES));
    return required ? gs_fail(call->err, GS_INVALID_ARGUMENT, "input %zu is missing", index) : GS_OK;
  }
  if (!gs_dtype_in(input->dtype, index == 0 ? op->dtypes : op->dtypes | GS_ELEMENTS))
    return gs_fail(call->err, GS_INVALID_ARGUMENT, "input %zu cannot be %s", index,
                   gs_dtype_name(input->dtype));
  if (op->flags & GS_OP_ONE_TYPE && first && input->dtype != first->dtype)
    return gs_fail(call->err, GS_INVALID_ARGUMENT, "inputs differ in type: %s and %s",
                   gs_dtype_name(first->dtype), gs_dtype_name(input->dtype));
  return GS_OK;
}

gs_status gs_op_check_input_count(const gs_op *op, size_t count, gs_error *err) {
  size_t min = (size_t)op->inputs.min, max = (size_t)op->inputs.max;
  if (count >= min && count <= max) return GS_OK;
  return gs_fail(err, GS_INVALID_ARGUMENT, "it has %zu inputs, and takes at %s %zu", count,
                 count < min ? "least" : "most", count < min ? min : max);
}

static gs_status check_call(const gs_call *call) {
  GS_TRY(gs_op_check_input_count(call->op, call->input_count, call->err));
  if (call->output_count == 0) return gs_fail(call->err, GS_INVALID_ARGUMENT, "it has no outputs");
  for (size_t i = 0; i < call->input_count; i++) GS_TRY(check_input(call, i));
  return GS_OK;
}

static bool is_half(const gs_tensor *tensor) { return tensor && gs_dtype_in(tensor->dtype, GS_HALVES); }

static void widen_inputs(gs_call *call) {
  gs_tensor **widened = NULL;
  for (size_t i = 0; i < call->input_count; i++) {
    if (!is_half(call->stored[i])) continue;
    if (!widened) {
      widened = gs_scratch(call, call->input_count, sizeof *widened);
      if (call->failure) return;
      call->inputs = memcpy(widened, call->stored, call->input_count * sizeof *widened);
    }
    widened[i] = gs_as(call, call->stored[i], GS_FLOAT32);
  }
}

static gs_status finish_output(gs_call *call, size_t index) {
  gs_tensor *output = call->outputs[index];
  if (!output)
    return gs_wants(call, index) ? gs_fail(call->err, GS_INVALID_ARGUMENT, "it cannot give output %zu", index)
                                 : GS_OK;
  gs_dtype dtype = index < GS_COUNT(call->results) ? call->results[index] : GS_UNTYPED;
  if (!dtype && call->inputs != call->stored && output->dtype == GS_FLOAT32 && is_half(call->stored[0]))
    dtype = call->stored[0]->dtype;
  return !dtype || dtype == output->dtype ? GS_OK : gs_give(call, index, gs_as(call, output, dtype));
}

gs_status gs_op_apply(gs_call *call, gs_status (*compute)(void *context, gs_call *call), void *context) {
  GS_TRY(check_call(call));
  call->failure = GS_OK;
  call->settled = false;
  call->stored = call->inputs;
  memset(call->results, 0, sizeof call->results);
  memset(&call->temporaries, 0, sizeof call->temporaries);
  if (call->op->flags & GS_OP_WIDENS) widen_inputs(call);

  gs_status status = call->failure;
  if (status == GS_OK) status = compute ? compute(context, call) : call->op->run(call);
  if (status == GS_ABORTED && (call->settled || call->shapes_only)) status = GS_OK;
  if (status == GS_OK) status = call->failure;
  for (size_t i = 0; status == GS_OK && i < call->output_count; i++) status = finish_output(call, i);

  call->inputs = call->stored;
  if (call->temporaries.items) {
    GS_EACH (temporary, call->temporaries) gs_tensor_release(*temporary);
    gs_vector_free(&call->temporaries);
  }
  return status;
}

// Large blocks from calloc are untouched pages, so these cost neither time nor memory.
static gs_status create_zeros(gs_dtype dtype, const gs_shape *shape, gs_tensor **out_tensor, gs_error *err) {
  size_t count;
  GS_TRY(gs_shape_count(shape, &count, err));
  void *zeros = calloc(count + 1, gs_dtype_size(dtype));
  if (!zeros) return gs_out_of_memory(err);
  gs_status status = gs_tensor_wrap(dtype, shape, zeros, free, zeros, out_tensor, err);
  if (status != GS_OK) free(zeros);
  return status;
}

gs_status gs_call_output(gs_call *call, size_t index, gs_dtype dtype, const gs_shape *shape) {
  GS_TRY(call->failure);
  if (index >= call->output_count) return gs_refuse(call, "it has no output %zu", index);
  if (!call->shapes_only || !gs_dtype_in(dtype, GS_ELEMENTS))
    return gs_tensor_create(call->allocator, dtype, shape, &call->outputs[index], call->err);

  GS_TRY(create_zeros(dtype, shape, &call->outputs[index], call->err));
  bool all_tiny = true;
  for (size_t i = 0; i < call->output_count; i++) {
    if (!call->outputs[i] && gs_wants(call, i)) return GS_OK;
    if (call->outputs[i] && call->outputs[i]->count > GS_TINY) all_tiny = false;
  }
  return all_tiny ? GS_OK : GS_ABORTED;
}
