#include "ops/sources.h"

#include "ops/broadcast.h"

void gs_source_add(gs_query *query, size_t input, size_t offset) {
  const gs_tensor *tensor = gs_input(query->call, input);
  if (tensor && offset < tensor->count &&
      !gs_vector_push(&query->sources->elements, (gs_source_element){input, offset}))
    gs_call_fail(query->call, GS_RESOURCE_EXHAUSTED, "out of memory");
}

void gs_source_add_at(gs_query *query, size_t input, const int64_t *index) {
  const gs_shape *shape = &query->call->inputs[input]->shape;
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape->rank; axis++) offset = offset * shape->dims[axis] + index[axis];
  gs_source_add(query, input, (size_t)offset);
}

void gs_source_add_channel(gs_query *query, size_t input) {
  gs_source_add(query, input, query->shape->rank > 1 ? (size_t)query->index[1] : 0);
}

size_t gs_broadcast_offset(const gs_query *query, const gs_shape *shape) {
  int64_t strides[GS_MAX_RANK], offset = 0;
  gs_broadcast_strides(shape, query->shape, strides);
  for (size_t axis = 0; axis < query->shape->rank; axis++) offset += query->index[axis] * strides[axis];
  return (size_t)offset;
}

void gs_source_add_broadcast(gs_query *query, size_t input, const gs_shape *shape) {
  const gs_tensor *tensor = gs_input(query->call, input);
  if (tensor)
    gs_source_add(query, input,
                  tensor->count == 1 ? 0 : gs_broadcast_offset(query, shape ? shape : &tensor->shape));
}

void gs_source_add_group(gs_query *query, const gs_shape *shape, gs_axes axes, size_t offset) {
  if (query->call->inputs[0]->count == 0) return;
  int64_t index[GS_MAX_RANK], strides[GS_MAX_RANK];
  gs_shape_unravel(shape, offset, index);
  gs_shape_strides(shape, strides);
  gs_shape group = *shape;
  for (size_t axis = 0; axis < shape->rank; axis++) {
    if (axes >> axis & 1)
      offset -= (size_t)(index[axis] * strides[axis]);
    else
      group.dims[axis] = 1;
  }
  for (size_t i = 0, count = gs_shape_span(&group, 0, group.rank); i < count; i++) {
    size_t member = offset;
    gs_shape_unravel(&group, i, index);
    for (size_t axis = 0; axis < shape->rank; axis++) member += (size_t)(index[axis] * strides[axis]);
    gs_source_add(query, 0, member);
  }
}

void gs_source_add_reduced(gs_query *query, gs_axes axes) {
  const gs_shape *shape = &query->call->inputs[0]->shape;
  size_t offset = 0, rest = query->offset, stride = 1;
  for (size_t axis = shape->rank; axis--; stride *= (size_t)shape->dims[axis]) {
    if (axes >> axis & 1) continue;
    offset += rest % (size_t)shape->dims[axis] * stride;
    rest /= (size_t)shape->dims[axis];
  }
  gs_source_add_group(query, shape, axes, offset);
}

// No float32 attribute, such as a value to pad with, lies among the tags unless there are 2^29 of them.
static const double FIRST_TAG = 0x1p52 + 1;

static bool is_moved(const gs_call *call, unsigned moved, size_t input) {
  return call->inputs[input] && moved >> GS_MIN(input, 31) & 1;
}

void gs_source_trace(gs_query *query, unsigned moved) {
  gs_call *call = query->call, again = *call;
  gs_tensor **inputs = gs_scratch(call, call->input_count, sizeof *inputs);
  double tag = FIRST_TAG;
  for (size_t i = 0; i < call->input_count && !call->failure; i++) {
    inputs[i] =
        is_moved(call, moved, i) ? gs_new(call, GS_FLOAT64, &call->inputs[i]->shape) : call->inputs[i];
    for (size_t k = 0; is_moved(call, moved, i) && k < inputs[i]->count; k++)
      ((double *)inputs[i]->data)[k] = tag++;
  }
  again.inputs = inputs;
  again.outputs = gs_items(gs_new(call, GS_SEQUENCE, GS_SHAPE((int64_t)call->output_count)));
  if (call->failure || (call->failure = gs_op_apply(&again, NULL, NULL))) return;

  query->sources->is_copy = true;
  double place = ((const double *)again.outputs[query->output]->data)[query->offset] - FIRST_TAG;
  for (size_t i = 0; i < call->input_count && place >= 0; i++) {
    if (!is_moved(call, moved, i)) continue;
    if (place < (double)inputs[i]->count) gs_source_add(query, i, (size_t)place);
    place -= (double)inputs[i]->count;
  }
}

void gs_from_nothing(gs_query *query) { query->sources->is_copy = true; }

void gs_from_same_place(gs_query *query) {
  query->sources->is_copy = true;
  gs_source_add(query, 0, query->offset);
}

void gs_from_operands(gs_query *query) {
  for (size_t i = 0; i < query->call->input_count; i++) gs_source_add_broadcast(query, i, NULL);
}

void gs_from_first_moved(gs_query *query) { gs_source_trace(query, 1); }
void gs_from_all_moved(gs_query *query) { gs_source_trace(query, ~0u); }

gs_status gs_op_sources(const gs_call *done, size_t output, size_t offset, gs_sources *out_sources) {
  const gs_tensor *result = output < done->output_count ? done->outputs[output] : NULL;
  *out_sources =
      (gs_sources){.approximate = !done->op->sources || !result || !gs_tensor_has_elements(result)};
  if (!result || out_sources->approximate) return GS_OK;
  if (offset >= result->count)
    return gs_fail(done->err, GS_OUT_OF_RANGE, "output %zu has no element %zu", output, offset);
  gs_call call = {.op = done->op,
                  .node = done->node,
                  .inputs = done->inputs,
                  .input_count = done->input_count,
                  .outputs = done->outputs,
                  .output_count = done->output_count,
                  .pool = done->pool,
                  .err = done->err,
                  .stored = done->inputs};
  gs_query query = {
      .call = &call, .output = output, .offset = offset, .shape = &result->shape, .sources = out_sources};
  gs_shape_unravel(query.shape, offset, query.index);
  call.op->sources(&query);
  gs_sweep(&call, 0, NULL, 0);
  gs_vector_free(&call.temporaries);
  if (call.failure) gs_vector_free(&out_sources->elements);
  return call.failure;
}
