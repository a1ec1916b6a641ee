// What onnxruntime's 8-bit quantisers write. A QLinear operator is its float namesake, between a
// DequantizeLinear for each operand and a QuantizeLinear. Products are summed in integers instead.
#include "ops/quantize.h"
#include "ops/table.h"
#include "ops/window.h"

// Its scale and zero point come next.
static gs_tensor *operand_at(gs_call *call, size_t input) {
  gs_stage(call, "dequantisation");
  gs_tensor *x = gs_dequantized(call, gs_quantized_input(call, input, input + 1, input + 2));
  gs_stage(call, "result in floats");
  return x;
}

// The zero point comes after the scale. Without one, the type is that of input 0.
static gs_tensor *requantized(gs_call *call, gs_tensor *y, size_t scale) {
  gs_tensor *zero = gs_input(call, scale + 1);
  gs_stage(call, "quantisation");
  return gs_do(call, "QuantizeLinear", y, gs_required_input(call, scale),
               zero ? zero : gs_scalar(call, call->inputs[0]->dtype, 0));
}

static gs_status run_unary(gs_call *call) {
  bool is_last = gs_flag(call, "channels_last", false);
  gs_tensor *operands[GS_MAX_OPERANDS] = {gs_channels_first(call, operand_at(call, 0), is_last)};
  return gs_give(
      call, 0,
      requantized(call, gs_channels_last(call, gs_delegate(call, call->op->detail, operands), is_last), 3));
}

static gs_tensor *as_float(gs_call *call, gs_tensor *x, gs_dtype dtype) {
  return x ? gs_as(call, x, dtype) : gs_scalar(call, dtype, 0);
}

// Rounded once, to the type of `addend`.
static gs_tensor *multiply_add(gs_call *call, gs_tensor *x, gs_tensor *factor, gs_tensor *addend) {
  gs_tensor *product = gs_do(call, "Mul", as_float(call, x, GS_FLOAT64), gs_as(call, factor, GS_FLOAT64));
  return gs_as(call, gs_do(call, "Add", product, gs_as(call, addend, GS_FLOAT64)), addend->dtype);
}

// Calibration often puts every other sum halfway between two steps, as in 1 + Erf(x). The last bit then
// decides, so this is onnxruntime's own order of work.
static gs_status run_add(gs_call *call) {
  bool swaps = call->inputs[0]->count == 1;
  size_t first = swaps ? 3 : 0, second = 3 - first;
  gs_quantized a = gs_quantized_input(call, first, first + 1, first + 2),
               b = gs_quantized_input(call, second, second + 1, second + 2);
  gs_stage(call, "sum");
  gs_tensor *scale = gs_widened(call, gs_required_input(call, 6));
  a.scale = gs_view(call, gs_do(call, "Div", gs_widened(call, a.scale), scale), GS_SCALAR);
  b.scale = gs_view(call, gs_do(call, "Div", gs_widened(call, b.scale), scale), GS_SCALAR);
  gs_tensor *offset =
      multiply_add(call, a.zero, a.scale, gs_do(call, "Mul", as_float(call, b.zero, scale->dtype), b.scale));
  offset =
      gs_view(call, gs_do(call, "Sub", as_float(call, gs_input(call, 7), scale->dtype), offset), GS_SCALAR);
  gs_tensor *steps = multiply_add(call, a.values, a.scale, multiply_add(call, b.values, b.scale, offset));
  return gs_give(call, 0,
                 gs_do(call, "QuantizeLinear", steps, gs_scalar(call, steps->dtype, 1),
                       gs_scalar(call, a.values->dtype, 0)));
}

static gs_status run_mul(gs_call *call) {
  return gs_give(call, 0, requantized(call, gs_do(call, "Mul", operand_at(call, 0), operand_at(call, 3)), 6));
}

static gs_status run_where(gs_call *call) {
  gs_tensor *y = gs_do(call, "Where", call->inputs[0], operand_at(call, 1), operand_at(call, 4));
  return gs_give(call, 0, requantized(call, y, 7));
}

// onnxruntime multiplies by the whole part of the scale's reciprocal.
static gs_status run_softmax(gs_call *call) {
  gs_tensor *x = operand_at(call, 0), *y;
  const gs_attribute *axis = GS_WITH(GS_INT("axis", gs_attribute_int(call->node, "axis", -1)));
  if (gs_attribute_int(call->node, "opset", 0) >= 13)
    y = gs_do_with(call, "Softmax", axis, x);
  else
    y = gs_view(call, gs_do(call, "Softmax", gs_do_with(call, "Flatten", axis, x)), &x->shape);
  gs_tensor *scale = gs_required_input(call, 3),
            *levels = gs_do(call, "Floor", gs_do(call, "Reciprocal", scale));
  return gs_give(call, 0,
                 gs_do(call, "QuantizeLinear", gs_do(call, "Mul", y, levels), gs_scalar(call, y->dtype, 1),
                       gs_required_input(call, 4)));
}

static gs_status run_concat(gs_call *call) {
  size_t count = call->input_count / 3;
  gs_tensor **parts = gs_scratch(call, count, sizeof *parts);
  GS_REQUIRE(call, call->input_count % 3 == 2, "each operand must have a scale and a zero point");
  for (size_t i = 0; i < count; i++) parts[i] = operand_at(call, 2 + 3 * i);
  return gs_give(
      call, 0,
      requantized(call, gs_join(call, parts, count, gs_attribute_int(call->node, "axis", 0), false), 0));
}

static gs_status run_max_pool(gs_call *call) {
  gs_tensor *operands[GS_MAX_OPERANDS] = {gs_channels_first(call, call->inputs[0], true)};
  return gs_give(call, 0, gs_channels_last(call, gs_delegate(call, "MaxPool", operands), true));
}

// ---- Products

static gs_status run_gemm(gs_call *call) {
  enum { A, B = 3, C = 6, Y_SCALE };
  gs_quantized a = gs_quantized_input(call, A, A + 1, A + 2), b = gs_quantized_input(call, B, B + 1, B + 2);
  GS_REQUIRE(call, a.values->shape.rank == 2 && b.values->shape.rank == 2, "A and B must be matrices");
  gs_stage(call, "product");
  if (gs_flag(call, "transA", false)) a.values = gs_do(call, "Transpose", a.values);
  if (gs_flag(call, "transB", false)) b.values = gs_do(call, "Transpose", b.values);
  gs_tensor *sums =
      gs_add_bias(call, gs_do(call, "MatMulInteger", a.values, b.values, a.zero, b.zero), gs_input(call, C));
  gs_tensor *scale = gs_do_number(call, "Mul", a.scale, gs_attribute_float(call->node, "alpha", 1));
  scale = gs_widened(call, gs_do(call, "Mul", scale, b.scale));
  if (gs_input(call, Y_SCALE)) scale = gs_do(call, "Div", scale, gs_widened(call, call->inputs[Y_SCALE]));
  gs_tensor *y = gs_do(call, "Mul", gs_as(call, sums, scale->dtype), scale);
  if (!gs_input(call, Y_SCALE)) return gs_give(call, 0, gs_as(call, y, a.scale->dtype));
  return gs_give(
      call, 0,
      gs_do(call, "QuantizeLinear", y, gs_scalar(call, y->dtype, 1), gs_required_input(call, Y_SCALE + 1)));
}

static gs_status give_product(gs_call *call, gs_quantized a, gs_quantized b, gs_tensor *bias) {
  gs_stage(call, "product");
  call->results[0] = b.scale->dtype;
  return gs_give(call, 0,
                 gs_add_bias(call, gs_dequantized_product(call, a, b), bias ? gs_widened(call, bias) : NULL));
}

static gs_status run_integers_to_floats(gs_call *call) {
  return give_product(call, gs_quantized_input(call, 0, 2, 4), gs_quantized_input(call, 1, 3, 5),
                      gs_input(call, 6));
}

static gs_status run_dynamic_product(gs_call *call) {
  return give_product(call, gs_quantize_dynamically(call, gs_widened(call, call->inputs[0])),
                      gs_quantized_input(call, 1, 2, 3), gs_input(call, 4));
}

#define OF_BYTES(name, min_inputs, max_inputs, signature, ...) \
  GS_MICROSOFT_OP(name, min_inputs, max_inputs, signature, GS_BYTES, GS_OP_COMPOSED, __VA_ARGS__)
#define UNARY(op, signature) OF_BYTES("QLinear" op, 2, 5, "Y_scale!:in3" signature, run_unary, op)
#define BINARY(op, run) OF_BYTES("QLinear" op, 2, 8, "B!:in3 B_scale!:in4 C_scale!:in6", run, NULL)
#define POOLING GS_WINDOW_SIGNATURE " kernel_shape!:ints ceil_mode:int"

const gs_op gs_ops_qlinear[] = {
    BINARY("Add", run_add),
    BINARY("Mul", run_mul),
    UNARY("Sigmoid", ""),
    UNARY("LeakyRelu", " alpha:float"),
    UNARY("AveragePool", " channels_last:int count_include_pad:int " POOLING),
    OF_BYTES("QLinearGlobalAveragePool", 5, 5, "channels_last:int", run_unary, "GlobalAveragePool"),
    OF_BYTES("QLinearSoftmax", 2, 5, "opset!:int axis:int y_scale!:in3 y_zero_point!:in4", run_softmax, NULL),
    GS_MICROSOFT_OP("QLinearConcat", 3, GS_VARIADIC, "axis!:int", GS_FLOATS, GS_OP_COMPOSED, run_concat,
                    NULL),
    GS_MICROSOFT_OP("QLinearWhere", 9, 9, "", GS_ONLY(GS_BOOL), GS_OP_COMPOSED, run_where, NULL),
    OF_BYTES("NhwcMaxPool", 1, 1, POOLING " dilations:ints", run_max_pool, NULL),
    OF_BYTES("QGemm", 6, 9, "alpha:float transA:int transB:int", run_gemm, NULL),
    OF_BYTES("MatMulIntegerToFloat", 4, 7, "", run_integers_to_floats, NULL),
    GS_MICROSOFT_OP("DynamicQuantizeMatMul", 3, 5, "", GS_FLOATS, GS_OP_COMPOSED, run_dynamic_product, NULL),
    {0},
};
