#include <assert.h>

#include "ops/kernel.h"

static gs_tensor *run_nested(gs_call *call, const char *op, const gs_attribute *attributes,
                             size_t attribute_count, gs_tensor *const operands[GS_MAX_OPERANDS]) {
  gs_tensor *output = NULL;
  if (call->failure) return gs_hold(call, call->failure, &output);
  gs_node node = {.name = call->node->name,
                  .op = op,
                  .domain = "",
                  .scope = call->node->scope,
                  .opset = GS_NEWEST_OPSET,
                  .attributes = {attributes, attribute_count},
                  .id = GS_NONE};
  gs_call nested = {.op = gs_op_find(&node),
                    .node = &node,
                    .inputs = operands,
                    .input_count = GS_MAX_OPERANDS,
                    .outputs = &output,
                    .output_count = 1,
                    .random_key = call->random_key,
                    .shapes_only = call->shapes_only,
                    .pool = call->pool,
                    .allocator = call->allocator,
                    .services = call->services,
                    .executor = call->executor,
                    .err = call->err};
  assert(nested.op);
  if (nested.op->flags & GS_OP_COMPOSED) nested.recording = call->recording;
  while (nested.input_count && !operands[nested.input_count - 1]) nested.input_count--;
  gs_status status = call->services ? call->services->run_nested(&nested) : gs_op_apply(&nested, NULL, NULL);
  if (status != GS_OK) gs_tensor_release(output);
  return gs_record_inner(call, &node, operands, nested.input_count, gs_hold(call, status, &output));
}

gs_tensor *gs_compose(gs_call *call, const char *op, const gs_attribute *attributes,
                      gs_tensor *const operands[GS_MAX_OPERANDS]) {
  size_t count = 0;
  while (attributes && attributes[count].name) count++;
  return run_nested(call, op, attributes, count, operands);
}

gs_tensor *gs_delegate(gs_call *call, const char *op, gs_tensor *const operands[GS_MAX_OPERANDS]) {
  return run_nested(call, op, call->node->attributes.items, call->node->attributes.count, operands);
}

gs_tensor *gs_do_number(gs_call *call, const char *op, gs_tensor *tensor, double number) {
  return gs_do(call, op, tensor, gs_scalar(call, tensor->dtype, number));
}

gs_tensor *gs_add_bias(gs_call *call, gs_tensor *tensor, gs_tensor *bias) {
  if (!bias) return tensor;
  gs_tensor *sum = gs_do(call, "Add", tensor, bias);
  if (!gs_shape_equal(&sum->shape, &tensor->shape))
    (void)gs_refuse(call, "shape %s does not broadcast to %s", GS_SHAPE_OF(bias), GS_SHAPE_OF(tensor));
  return sum;
}

gs_tensor *gs_count_from(gs_call *call, int64_t first, int64_t count) {
  return gs_do(call, "Range", GS_LIST(call, first), GS_LIST(call, gs_plus(call, first, count)),
               GS_LIST(call, 1));
}

gs_tensor *gs_rows_at(gs_call *call, gs_tensor *table, gs_tensor *indices) {
  gs_tensor *wide = gs_as(call, indices, GS_INT64);
  for (const int64_t *index = wide->data, *end = index + wide->count; index < end; index++)
    if (*index < 0) (void)gs_refuse(call, "index %" PRId64 " is negative", *index);
  return gs_do(call, "Gather", table, indices);
}

gs_tensor *gs_permute(gs_call *call, gs_tensor *tensor, const gs_shape *order) {
  return gs_do_with(call, "Transpose", GS_WITH(GS_INTS("perm", order->dims, order->rank)), tensor);
}

gs_tensor *gs_part(gs_call *call, gs_tensor *tensor, int64_t axis, int64_t first, int64_t end) {
  return gs_do_with(
      call, "Slice",
      GS_WITH(GS_INTS("starts", &first, 1), GS_INTS("ends", &end, 1), GS_INTS("axes", &axis, 1)), tensor);
}

gs_tensor *gs_expand(gs_call *call, gs_tensor *tensor, const gs_shape *shape) {
  gs_tensor *expanded = gs_do(call, "Expand", tensor, gs_list(call, shape));
  if (!gs_shape_equal(&expanded->shape, shape))
    (void)gs_refuse(call, "shape %s does not broadcast to %s", GS_SHAPE_OF(tensor),
                    gs_shape_format(shape).text);
  return expanded;
}
