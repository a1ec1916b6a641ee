// Linear quantisation. Products of quantised tensors are exact, in int32.
#include "ops/quantize.h"

#include "ops/table.h"
#include "ops/window.h"

// Shapes a scale or zero point so that it broadcasts along one axis of a tensor of `rank`.
static gs_tensor *along(gs_call *call, gs_tensor *parameter, int64_t axis, size_t rank) {
  if (!parameter || parameter->shape.rank > 1) return parameter;
  if (parameter->count == 1) return gs_view(call, parameter, GS_SCALAR);
  gs_shape shape = parameter->shape;
  for (size_t next = gs_axis(call, axis, rank) + 1; next < rank; next++) shape.dims[shape.rank++] = 1;
  return gs_view(call, parameter, &shape);
}

// The same, for one that may be given for each block.
static gs_tensor *spread(gs_call *call, gs_tensor *parameter, const gs_tensor *x) {
  int64_t axis = gs_attribute_int(call->node, "axis", 1);
  if (!parameter || !gs_attribute_int(call->node, "block_size", 0))
    return along(call, parameter, axis, x->shape.rank);
  int64_t size = x->shape.dims[gs_axis(call, axis, x->shape.rank)];
  gs_tensor *places = gs_count_from(call, 0, size);
  gs_tensor *blocks =
      gs_do(call, "Div", places, GS_LIST(call, gs_argument_size(call, GS_NO_INPUT, "block_size", 0)));
  return gs_do_with(call, "Gather", GS_WITH(GS_INT("axis", axis)), parameter, blocks);
}

static gs_tensor *centred(gs_call *call, gs_tensor *x, gs_tensor *zero, gs_dtype dtype) {
  x = gs_as(call, x, dtype);
  bool is_centred = !zero || (zero->count == 1 && gs_element_get(zero->dtype, zero->data, 0) == 0);
  return is_centred ? x : gs_do(call, "Sub", x, gs_as(call, zero, dtype));
}

// `steps` has been divided by the scale.
static gs_tensor *quantized(gs_call *call, gs_tensor *steps, gs_tensor *zero, gs_dtype dtype) {
  bool to_integers = !gs_dtype_is_float(dtype);
  if (to_integers) steps = gs_do(call, "Round", steps);
  if (dtype == GS_INT32) steps = gs_as(call, steps, GS_FLOAT64);
  if (zero) steps = gs_do(call, "Add", steps, gs_as(call, zero, steps->dtype));
  if (to_integers)
    steps = gs_do(call, "Clip", steps, gs_scalar(call, steps->dtype, gs_dtype_table[dtype].lowest),
                  gs_scalar(call, steps->dtype, gs_dtype_table[dtype].highest));
  return gs_do_with(call, "Cast",
                    GS_WITH(GS_INT("to", dtype), GS_INT("saturate", gs_flag(call, "saturate", true))), steps);
}

static gs_status run_quantize(gs_call *call) {
  gs_tensor *x = call->inputs[0], *zero = spread(call, gs_input(call, 2), x);
  gs_dtype dtype = gs_argument_dtype(call, "output_dtype", zero ? zero->dtype : GS_UINT8, GS_ELEMENTS);
  gs_dtype precision = gs_argument_dtype(call, "precision", GS_FLOAT32, GS_FLOATS);
  gs_tensor *steps =
      gs_do(call, "Div", gs_as(call, x, precision), gs_as(call, spread(call, call->inputs[1], x), precision));
  return gs_give(call, 0, quantized(call, gs_as(call, steps, gs_working_dtype(precision)), zero, dtype));
}

static gs_status run_dequantize(gs_call *call) {
  gs_tensor *x = call->inputs[0], *scale = spread(call, call->inputs[1], x);
  call->results[0] = gs_argument_dtype(
      call, "output_dtype", gs_dtype_in(scale->dtype, GS_FLOATS) ? scale->dtype : GS_FLOAT32, GS_FLOATS);
  return gs_give(call, 0,
                 gs_do(call, "Mul", centred(call, x, spread(call, gs_input(call, 2), x), GS_FLOAT32),
                       gs_as(call, scale, GS_FLOAT32)));
}

gs_quantized gs_quantize_dynamically(gs_call *call, gs_tensor *x) {
  gs_stage(call, "dynamic quantisation");
  const gs_attribute *to_scalar = GS_WITH(GS_INT("keepdims", 0));
  gs_tensor *low = gs_do_number(call, "Min", gs_do_with(call, "ReduceMin", to_scalar, x), 0);
  gs_tensor *high = gs_do_number(call, "Max", gs_do_with(call, "ReduceMax", to_scalar, x), 0);
  gs_tensor *scale = gs_do_number(call, "Div", gs_do(call, "Sub", high, low), 255);
  scale = gs_do(call, "Add", scale, gs_as(call, gs_do(call, "Equal", high, low), x->dtype));  // 1 for zeros
  gs_tensor *zero = quantized(call, gs_do(call, "Div", gs_do(call, "Neg", low), scale), NULL, GS_UINT8);
  return (gs_quantized){quantized(call, gs_do(call, "Div", x, scale), zero, GS_UINT8), scale, zero};
}

static gs_status run_dynamic_quantize(gs_call *call) {
  gs_quantized y = gs_quantize_dynamically(call, call->inputs[0]);
  GS_TRY(gs_give(call, 0, y.values));
  GS_TRY(gs_give(call, 1, y.scale));
  return gs_give(call, 2, y.zero);
}

// The axes along which the parameters of each operand may vary.
typedef struct product {
  const char *op;
  int64_t left_axis, right_axis, right_axis_in_result;
} product;

static const product matmul = {"MatMul", -2, -1, -1}, conv = {"Conv", 1, 0, 1};

// This many products of centred bytes add up exactly in float32, which has the fast kernels.
enum { EXACT_TERMS = (1 << 24) / (255 * 255) };

static gs_tensor *multiply_in_floats(gs_call *call, gs_tensor *a, gs_tensor *a_zero, gs_tensor *b,
                                     gs_tensor *b_zero) {
  gs_tensor *sums = NULL;
  int64_t depth = GS_MAX(a->shape.dims[a->shape.rank - 1], b->shape.dims[b->shape.rank - 2]);
  size_t mark = call->temporaries.count;
  for (int64_t first = 0; !sums || (first < depth && !call->failure); first += EXACT_TERMS) {
    gs_tensor *left = centred(call, gs_part(call, a, -1, first, first + EXACT_TERMS), a_zero, GS_FLOAT32);
    gs_tensor *right = centred(call, gs_part(call, b, -2, first, first + EXACT_TERMS), b_zero, GS_FLOAT32);
    gs_tensor *part = gs_as(call, gs_do(call, "MatMul", left, right), GS_INT32);
    sums = sums ? gs_do(call, "Add", sums, part) : part;
    gs_sweep(call, mark, &sums, 1);
  }
  return sums;
}

static gs_tensor *integer_product(gs_call *call, const product *kind, gs_tensor *a, gs_tensor *a_zero,
                                  gs_tensor *b, gs_tensor *b_zero, gs_tensor *bias) {
  gs_dtype dtype = gs_dtype_is_float(a->dtype) ? GS_FLOAT32 : GS_INT32;
  a_zero = along(call, a_zero, kind->left_axis, a->shape.rank);
  b_zero = along(call, b_zero, kind->right_axis, b->shape.rank);
  if (kind == &matmul && dtype == GS_INT32 && a->shape.rank > 1 && b->shape.rank > 1)
    return multiply_in_floats(call, a, a_zero, b, b_zero);
  return gs_delegate(
      call, kind->op,
      (gs_tensor *[GS_MAX_OPERANDS]){centred(call, a, a_zero, dtype), centred(call, b, b_zero, dtype), bias});
}

static gs_status run_integer_product(gs_call *call) {
  return gs_give(call, 0,
                 integer_product(call, call->op->detail, call->inputs[0], gs_input(call, 2), call->inputs[1],
                                 gs_input(call, 3), NULL));
}

gs_tensor *gs_dequantized_product(gs_call *call, gs_quantized a, gs_quantized b) {
  gs_tensor *sums = gs_do(call, "MatMulInteger", a.values, b.values, a.zero, b.zero);
  gs_tensor *scale = gs_do(call, "Mul", gs_widened(call, a.scale), gs_widened(call, b.scale));
  return gs_do(call, "Mul", gs_as(call, sums, scale->dtype), scale);
}

static gs_tensor *quantized_product(gs_call *call, const product *kind, gs_tensor *a) {
  enum { A_SCALE = 1, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };
  gs_tensor *const *in = call->inputs, *sums = integer_product(call, kind, a, in[A_ZERO], in[B], in[B_ZERO],
                                                               gs_input(call, BIAS));
  size_t rank = sums->shape.rank;
  gs_tensor *scale = gs_do(call, "Mul", along(call, in[A_SCALE], kind->left_axis, rank),
                           along(call, in[B_SCALE], kind->right_axis_in_result, rank));
  scale = gs_do(call, "Div", scale, along(call, in[Y_SCALE], kind->left_axis, rank));
  gs_tensor *steps = gs_do(call, "Mul", gs_as(call, sums, scale->dtype), scale);
  return quantized(call, steps, along(call, in[Y_ZERO], kind->left_axis, rank), in[Y_ZERO]->dtype);
}

static gs_status run_quantized_product(gs_call *call) {
  bool is_last = gs_flag(call, "channels_last", false);
  gs_tensor *y = quantized_product(call, call->op->detail, gs_channels_first(call, call->inputs[0], is_last));
  return gs_give(call, 0, gs_channels_last(call, y, is_last));
}

static void from_scaled(gs_query *query) {
  gs_call *call = query->call;
  const gs_tensor *scale = call->inputs[1];
  gs_tensor *offsets = gs_count_from(call, 0, (int64_t)scale->count);
  offsets = spread(call, gs_view(call, offsets, &scale->shape), call->inputs[0]);
  if (call->failure) return;
  gs_source_add(query, 0, query->offset);
  for (size_t i = 1; i <= 2; i++)
    gs_source_add(query, i, ((const size_t *)offsets->data)[gs_broadcast_offset(query, &offsets->shape)]);
}

const gs_op gs_ops_quantize[] = {
    GS_OP("QuantizeLinear", 10, 2, 3,
          "axis@13:int saturate@19:int block_size@21:int output_dtype@21:int precision@23:int",
          GS_FLOATS | GS_ONLY(GS_INT32), 0, run_quantize, NULL, from_scaled),
    GS_OP("DequantizeLinear", 10, 2, 3, "axis@13:int block_size@21:int output_dtype@23:int",
          GS_INTEGERS | GS_TINY_INTEGERS | GS_TINY_FLOATS, 0, run_dequantize, NULL, from_scaled),
    GS_OP("DynamicQuantizeLinear", 11, 1, 1, "", GS_ONLY(GS_FLOAT32), GS_OP_COMPOSED, run_dynamic_quantize,
          NULL),
    GS_OP("MatMulInteger", 10, 2, 4, "", GS_BYTES, 0, run_integer_product, &matmul),
    GS_OP("ConvInteger", 10, 2, 4, GS_CONV_SIGNATURE, GS_BYTES, 0, run_integer_product, &conv),
    GS_OP("QLinearMatMul", 10, 8, 8, "", GS_BYTES | GS_TINY_FLOATS, GS_OP_WIDENS | GS_OP_COMPOSED,
          run_quantized_product, &matmul),
    GS_OP("QLinearConv", 10, 8, 9, GS_CONV_SIGNATURE, GS_BYTES, GS_OP_WIDENS | GS_OP_COMPOSED,
          run_quantized_product, &conv),
    GS_MICROSOFT_OP("QLinearConv", 8, 9, GS_CONV_SIGNATURE " channels_last:int", GS_BYTES,
                    GS_OP_WIDENS | GS_OP_COMPOSED, run_quantized_product, &conv),
    GS_MICROSOFT_OP("QuantizeLinear", 2, 3, "axis:int", GS_FLOATS, 0, run_quantize, NULL, from_scaled),
    GS_MICROSOFT_OP("DequantizeLinear", 2, 3, "axis:int", GS_INTEGERS | GS_TINY_INTEGERS, 0, run_dequantize,
                    NULL, from_scaled),
    {0},
};
