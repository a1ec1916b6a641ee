// Elementwise operators of one operand.
#include <tgmath.h>

#include "ops/broadcast.h"
#include "ops/table.h"
#include "ops/vector_math.h"

#define GS_TEMPLATE "ops/unary.inc"
#include "ops/each_type.inc"

#define RULE(...) (&(const gs_elementwise){.formulas = __VA_ARGS__})

static gs_status run_gelu(gs_call *call) {
  bool by_tanh = gs_argument_choice(call, "approximate");
  return gs_elementwise_apply(call, by_tanh ? RULE(GS_FOR_FLOATS(gelu_tanh)) : RULE(GS_FOR_FLOATS(gelu)),
                              call->inputs, 1);
}

// For the float functions that ONNX also allows on integers.
static gs_status run_through_floats(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  call->results[0] = x->dtype;
  if (!gs_dtype_is_float(x->dtype)) x = gs_as(call, x, GS_FLOAT64);
  return gs_elementwise_apply(call, call->op->detail, &x, 1);
}

#define UNARY_OF(name, since, signature, dtypes, rule) \
  GS_OP(name, since, 1, 1, signature, dtypes, 0, gs_elementwise_run, rule, gs_from_operands)
#define UNARY(name, since, dtypes, rule) UNARY_OF(name, since, "", dtypes, rule)
#define FUNCTION(name, since, formula) UNARY(name, since, GS_FLOATS, RULE(GS_FOR_FLOATS(formula)))
#define FUNCTION_OF(name, since, formula, signature, ...) \
  UNARY_OF(name, since, signature, GS_FLOATS, RULE(GS_FOR_FLOATS(formula), .parameters = {__VA_ARGS__}))

const gs_op gs_ops_unary[] = {
    UNARY("Abs", 1, GS_NUMBERS, RULE(GS_FOR_NUMBERS(absolute))),
    UNARY("Neg", 1, GS_NUMBERS, RULE(GS_FOR_NUMBERS(negate))),
    UNARY("Sign", 9, GS_NUMBERS, RULE(GS_FOR_NUMBERS(sign))),
    UNARY("Relu", 1, GS_NUMBERS, RULE(GS_FOR_NUMBERS(relu))),
    UNARY("BitwiseNot", 18, GS_INTEGERS, RULE(GS_FOR_INTEGERS(bit_not))),
    UNARY("Not", 1, GS_ONLY(GS_BOOL), RULE(GS_FOR_INTEGERS(is_zero), .gives_bool = true)),
    UNARY("IsNaN", 9, GS_FLOATS | GS_TINY_FLOATS, RULE(GS_FOR_FLOATS(is_nan), .gives_bool = true)),
    UNARY_OF("IsInf", 10, "detect_positive:int detect_negative:int", GS_FLOATS | GS_TINY_FLOATS,
             RULE(GS_FOR_FLOATS(is_inf), .gives_bool = true,
                  .parameters = {{"detect_positive", 1}, {"detect_negative", 1}})),
    FUNCTION("Reciprocal", 1, reciprocal),
    FUNCTION("Floor", 1, floor),
    FUNCTION("Ceil", 1, ceil),
    FUNCTION("Round", 11, round),
    FUNCTION("Sqrt", 1, sqrt),
    FUNCTION("Exp", 1, exp),
    FUNCTION("Log", 1, log),
    FUNCTION("Sin", 7, sin),
    FUNCTION("Cos", 7, cos),
    FUNCTION("Tan", 7, tan),
    FUNCTION("Asin", 7, asin),
    FUNCTION("Acos", 7, acos),
    FUNCTION("Atan", 7, atan),
    FUNCTION("Sinh", 9, sinh),
    FUNCTION("Cosh", 9, cosh),
    FUNCTION("Tanh", 1, tanh),
    FUNCTION("Asinh", 9, asinh),
    FUNCTION("Acosh", 9, acosh),
    FUNCTION("Atanh", 9, atanh),
    FUNCTION("Sigmoid", 1, sigmoid),
    FUNCTION("HardSwish", 14, hard_swish),
    FUNCTION("Softplus", 1, softplus),
    FUNCTION("Softsign", 1, softsign),
    FUNCTION("Mish", 18, mish),
    FUNCTION_OF("Swish", 24, swish, "alpha:float", {"alpha", 1}),
    FUNCTION_OF("HardSigmoid", 1, hard_sigmoid, "alpha:float beta:float", {"alpha", 0.2f}, {"beta", 0.5f}),
    FUNCTION_OF("LeakyRelu", 1, leaky_relu, "alpha:float", {"alpha", 0.01f}),
    FUNCTION_OF("ThresholdedRelu", 10, thresholded_relu, "alpha:float", {"alpha", 1}),
    FUNCTION_OF("Elu", 1, elu, "alpha:float", {"alpha", 1}),
    FUNCTION_OF("Selu", 1, selu, "alpha:float gamma:float", {"alpha", 1.67326319f}, {"gamma", 1.05070102f}),
    FUNCTION_OF("Celu", 12, celu, "alpha:float", {"alpha", 1}),
    GS_OP("Gelu", 20, 1, 1, "approximate:none|tanh", GS_FLOATS, 0, run_gelu, NULL, gs_from_operands),
    GS_OP("Erf", 9, 1, 1, "", GS_NUMBERS, 0, run_through_floats, RULE(GS_FOR_FLOATS(erf)), gs_from_operands),
    GS_OP("Shrink", 9, 1, 1, "lambd:float bias:float", GS_NUMBERS, 0, run_through_floats,
          RULE(GS_FOR_FLOATS(shrink), .parameters = {{"lambd", 0.5f}, {"bias", 0}}), gs_from_operands),
    {0},
};
