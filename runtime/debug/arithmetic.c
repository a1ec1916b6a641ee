#include "debug/arithmetic.h"

#include <math.h>

gs_explanation gs_explain_arithmetic(const gs_node *node, const gs_arithmetic *f) {
  static const char guard_divisor[] =
      "Add an epsilon that this type can hold to the divisor, or clamp it away from zero.";
  static const char use_where[] =
      "Apply the mask with Where, not by multiplying, or use a large finite value in place of infinity.";
  bool is_nan = isnan(f->result);
  if (gs_node_is(node, "Log ReduceLogSum") && f->a == 0)
    return (gs_explanation){
        "the logarithm of zero is -inf",
        "Compute the loss from the logits (LogSoftmax, or Softplus for a sigmoid), or clamp "
        "the probability above zero."};
  if (gs_node_is(node, "Log Sqrt") && f->a < 0)
    return (gs_explanation){gs_node_is(node, "Log") ? "a negative number has no logarithm"
                                                    : "a negative number has no square root",
                            "Clamp the operand at zero if it is negative only by rounding; otherwise look at "
                            "where it came from."};
  if (gs_node_is(node, "Div Mod") && f->b == 0)
    return (gs_explanation){is_nan && f->a == 0 ? "zero over zero has no value" : "it divides by zero",
                            guard_divisor};
  if (gs_node_is(node, "Reciprocal Pow") && f->a == 0)
    return (gs_explanation){"it divides by zero", guard_divisor};
  if (gs_node_is(node, "Pow") && is_nan && f->a < 0)
    return (gs_explanation){"a negative number has no fractional power",
                            "Take the absolute value first, or clamp the base at zero."};
  if (gs_node_is(node, "Asin Acos Acosh Atanh"))
    return (gs_explanation){"the operand is outside the function's domain",
                            "Clamp the operand to just inside the domain."};
  if (gs_node_is(node, "Softmax LogSoftmax") && f->count && f->minus_infinite == f->count)
    return (gs_explanation){
        "every operand is -inf, so the row is fully masked and there is nothing to normalise",
        "Leave one place in each row unmasked, mask with a large finite value, or replace such rows with "
        "Where."};
  if (is_nan && f->infinite && f->zeros && (gs_node_is(node, "Mul") || gs_sums_products(node)))
    return (gs_explanation){"zero times infinity has no value", use_where};
  if (is_nan && f->infinite) return (gs_explanation){"arithmetic on infinities has no value here", use_where};
  if (is_nan && !f->count)
    return (gs_explanation){"it has no elements to work on", "Guard against an empty input."};
  if (is_nan && gs_node_is(node,
                           "LayerNormalization RMSNormalization InstanceNormalization BatchNormalization "
                           "GroupNormalization LpNormalization"))
    return (gs_explanation){"its variance is zero or negative, or overflowed",
                            "Check its epsilon and any stored variance, and the size of its input."};
  return (gs_explanation){is_nan ? "a step inside the operator overflowed, or had no value" : NULL, ""};
}
