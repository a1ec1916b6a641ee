// Operators that make a tensor from a description.
#include "ops/kernel.h"
#include "ops/table.h"

static gs_status run_constant(gs_call *call) {
  GS_REQUIRE(call, call->node->attributes.count == 1, "it must have one attribute, its value");
  const gs_attribute *value = call->node->attributes.items;
  const gs_shape *shape = value->is_list || value->count != 1 ? GS_SHAPE((int64_t)value->count) : GS_SCALAR;
  switch (value->type) {
  case GS_ATTRIBUTE_TENSOR: return gs_give(call, 0, value->tensor);
  case GS_ATTRIBUTE_INTS: return gs_give(call, 0, gs_copy_of(call, GS_INT64, shape, value->ints));
  case GS_ATTRIBUTE_FLOATS: return gs_give(call, 0, gs_copy_of(call, GS_FLOAT32, shape, value->floats));
  default: return gs_lack(call, "a constant given as '%s' is not supported", value->name);
  }
}

static gs_status run_constant_of_shape(gs_call *call) {
  const gs_attribute *given = gs_attribute_find(call->node, "value", GS_ATTRIBUTE_TENSOR);
  const gs_tensor *value = given ? given->tensor : gs_scalar(call, GS_FLOAT32, 0);
  gs_shape shape = gs_argument_shape(call, 0, NULL);
  GS_REQUIRE_SHAPE(call, value, value->count == 1, "the value", "be one number");
  GS_TRY(gs_output(call, value->dtype, &shape));
  gs_fill(call->outputs[0]->data, value->data, gs_dtype_size(value->dtype), call->outputs[0]->count);
  return GS_OK;
}

static gs_status integer_range(gs_call *call) {
  int64_t start = gs_argument_integer(call, 0, NULL, 0), limit = gs_argument_integer(call, 1, NULL, 0);
  int64_t delta = gs_argument_integer(call, 2, NULL, 0);
  GS_REQUIRE(call, delta != 0, "delta is 0");
  uint64_t span = delta > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
  uint64_t stride = delta > 0 ? (uint64_t)delta : -(uint64_t)delta;
  uint64_t count = (delta > 0 ? limit > start : limit < start) ? (span - 1) / stride + 1 : 0;
  GS_TRY(gs_output_in(call, GS_INT64, GS_SHAPE(gs_whole(call, (double)count))));
  for (uint64_t i = 0; i < count; i++)
    ((uint64_t *)call->outputs[0]->data)[i] = (uint64_t)start + i * (uint64_t)delta;
  return GS_OK;
}

static gs_status run_range(gs_call *call) {
  if (!gs_dtype_is_float(call->inputs[0]->dtype)) return integer_range(call);
  double start = gs_argument_number(call, 0, NULL, 0), limit = gs_argument_number(call, 1, NULL, 0);
  double delta = gs_argument_number(call, 2, NULL, 0);
  GS_REQUIRE(call, delta != 0, "delta is 0");
  int64_t count = gs_whole(call, ceil((limit - start) / delta));
  GS_TRY(gs_output_in(call, GS_FLOAT64, GS_SHAPE(GS_MAX(count, 0))));
  for (int64_t i = 0; i < count; i++) ((double *)call->outputs[0]->data)[i] = start + (double)i * delta;
  return GS_OK;
}

static gs_status run_eye_like(gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  GS_REQUIRE_SHAPE(call, x, x->shape.rank == 2, "the input", "be a matrix");
  gs_tensor *y = gs_full(call, gs_argument_dtype(call, "dtype", x->dtype, GS_ELEMENTS), &x->shape, 0);
  int64_t columns = x->shape.dims[1], diagonal = gs_attribute_int(call->node, "k", 0);
  for (int64_t row = 0; y->count && row < x->shape.dims[0]; row++)
    if (diagonal >= -row && diagonal < columns - row)
      gs_element_set(y->dtype, y->data, (size_t)(row * columns + row + diagonal), 1);
  return gs_give(call, 0, y);
}

static gs_status run_one_hot(gs_call *call) {
  const gs_tensor *indices = gs_as(call, call->inputs[0], GS_INT64), *values = call->inputs[2];
  int64_t depth = gs_argument_size(call, 1, "depth", 0);
  size_t axis = gs_argument_axis(call, -1, indices->shape.rank + 1), size = gs_dtype_size(values->dtype);
  GS_REQUIRE_SHAPE(call, values, values->count == 2, "values", "be two numbers, for off and on");
  gs_shape shape = gs_shape_with_axis(call, &indices->shape, axis, depth);
  GS_TRY(gs_output(call, values->dtype, &shape));
  const gs_tensor *y = call->outputs[0];
  size_t inner = gs_shape_span(&shape, axis + 1, shape.rank);
  gs_fill(y->data, values->data, size, y->count);
  for (size_t i = 0; i < indices->count; i++) {
    int64_t hot = ((const int64_t *)indices->data)[i];
    if (hot < -depth || hot >= depth) continue;
    memcpy(gs_at(y, (i / inner * (size_t)depth + gs_index(call, hot, depth)) * inner + i % inner),
           gs_at(values, 1), size);
  }
  return GS_OK;
}

static void from_start_and_delta(gs_query *query) {
  gs_source_add(query, 0, 0);
  gs_source_add(query, 2, 0);
}

static void from_off_or_on(gs_query *query) { gs_source_trace(query, 1u << 2); }

const gs_op gs_ops_create[] = {
    GS_OP("Constant", 1, 0, 0,
          "value<11!:tensor value@11:tensor sparse_value@11:tensor value_int@12:int value_ints@12:ints "
          "value_float@12:float value_floats@12:floats value_string@12:string value_strings@12:strings",
          0, 0, run_constant, NULL, gs_from_nothing),
    GS_OP("ConstantOfShape", 9, 1, 1, "value:tensor", GS_INTEGERS, 0, run_constant_of_shape, NULL,
          gs_from_nothing),
    GS_OP("Range", 11, 3, 3, "stash_type@27:int", GS_FLOATS | GS_SIGNED, GS_OP_ONE_TYPE, run_range, NULL,
          from_start_and_delta),
    GS_OP("EyeLike", 9, 1, 1, "dtype:int k:int", GS_ELEMENTS, 0, run_eye_like, NULL, gs_from_nothing),
    GS_OP("OneHot", 9, 3, 3, "axis:int", GS_NUMBERS, 0, run_one_hot, NULL, from_off_or_on),
    {0},
};
