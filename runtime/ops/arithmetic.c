// Elementwise operators of several operands.
#include <tgmath.h>

#include "ops/broadcast.h"
#include "ops/table.h"

#define GS_TEMPLATE "ops/arithmetic.inc"
#include "ops/each_type.inc"

#define RULE(...) (&(const gs_elementwise){.formulas = __VA_ARGS__})

// Before opset 7, an attribute could align the second operand with any axis of the first, and PRelu's vector
// of slopes had one for each channel.
static gs_shape second_shape(gs_call *call) {
  gs_shape shape = call->inputs[1]->shape;
  size_t rank = call->inputs[0]->shape.rank, axis = rank;
  if (gs_attribute_find(call->node, "axis", GS_ATTRIBUTE_INTS)) axis = gs_argument_axis(call, 0, rank);
  if (shape.rank == 1 && strcmp(call->op->name, "PRelu") == 0) axis = 1;
  while (axis + shape.rank < rank) shape.dims[shape.rank++] = 1;
  return shape;
}

static gs_status apply_binary(gs_call *call, const gs_elementwise *rule) {
  if (call->node->opset >= 7) return gs_elementwise_apply(call, rule, call->inputs, 2);
  gs_shape shape = second_shape(call);
  return gs_elementwise_apply(call, rule,
                              (gs_tensor *[]){call->inputs[0], gs_view(call, call->inputs[1], &shape)}, 2);
}

static gs_status run_binary(gs_call *call) { return apply_binary(call, call->op->detail); }

static gs_status apply_division(gs_call *call, const gs_elementwise *rule) {
  const gs_tensor *divisor = call->inputs[1];
  if (!gs_dtype_is_float(divisor->dtype) && call->inputs[0]->count)
    for (size_t i = 0; i < divisor->count; i++)
      GS_REQUIRE(call, gs_element_get(divisor->dtype, divisor->data, i) != 0,
                 "integer division by zero, at element %zu of the divisor", i);
  return apply_binary(call, rule);
}

static gs_status run_div(gs_call *call) { return apply_division(call, call->op->detail); }

static gs_status run_mod(gs_call *call) {
  return apply_division(
      call, gs_flag(call, "fmod", false) ? RULE(GS_FOR_NUMBERS(remainder)) : RULE(GS_FOR_NUMBERS(modulus)));
}

static gs_status run_pow(gs_call *call) {
  gs_tensor *base = call->inputs[0], *exponent = call->inputs[1];
  if (!gs_dtype_is_float(base->dtype) && gs_dtype_is_float(exponent->dtype))
    return gs_give(call, 0,
                   gs_as(call, gs_do(call, "Pow", gs_as(call, base, GS_FLOAT64), exponent), base->dtype));
  if (gs_dtype_is_float(base->dtype) && exponent->count == 1 && exponent->shape.rank <= base->shape.rank) {
    double power = gs_element_get(exponent->dtype, exponent->data, 0);
    if (power == 2) return gs_elementwise_apply(call, RULE(GS_FOR_FLOATS(square)), &base, 1);
    if (power == 3) return gs_elementwise_apply(call, RULE(GS_FOR_FLOATS(cube)), &base, 1);
  }
  return run_binary(call);
}

static gs_status run_bit_shift(gs_call *call) {
  bool left = gs_argument_choice(call, "direction");
  return apply_binary(call, left ? RULE(GS_FOR_INTEGERS(shift_left)) : RULE(GS_FOR_INTEGERS(shift_right)));
}

static gs_tensor *fold(gs_call *call, const char *op) {
  gs_tensor *result = call->inputs[0];
  for (size_t i = 1, mark = call->temporaries.count; i < call->input_count; i++) {
    result = gs_do(call, op, result, call->inputs[i]);
    gs_sweep(call, mark, &result, 1);
  }
  return result;
}

static gs_status run_variadic(gs_call *call) {
  return call->input_count == 2 ? gs_elementwise_run(call) : gs_give(call, 0, fold(call, call->op->name));
}

static gs_status run_mean(gs_call *call) {
  return gs_give(call, 0, gs_do_number(call, "Div", fold(call, "Add"), (double)call->input_count));
}

static gs_tensor *clip_bound(gs_call *call, size_t input, const char *name) {
  const gs_attribute *attribute = gs_attribute_find(call->node, name, GS_ATTRIBUTE_FLOATS);
  if (attribute) return gs_scalar(call, call->inputs[0]->dtype, gs_attribute_float(call->node, name, 0));
  return gs_input(call, input) ? gs_view(call, call->inputs[input], GS_SCALAR) : NULL;
}

static gs_status run_clip(gs_call *call) {
  gs_tensor *x = call->inputs[0], *low = clip_bound(call, 1, "min"), *high = clip_bound(call, 2, "max");
  if (low && high) return gs_elementwise_apply(call, call->op->detail, (gs_tensor *[]){x, low, high}, 3);
  return gs_give(call, 0, low ? gs_do(call, "Max", x, low) : high ? gs_do(call, "Min", x, high) : x);
}

#define SELECT(name, T)                                                                                 \
  GS_CLONED static void name(size_t count, void *out, const void *const *in, const float *parameters) { \
    typedef T bits;                                                                                     \
    (void)parameters;                                                                                   \
    bits *restrict y = out;                                                                             \
    const uint8_t *condition = in[0];                                                                   \
    const bits *first = in[1], *second = in[2];                                                         \
    for (size_t i = 0; i < count; i++) {                                                                \
      bits a = first[i], b = second[i];                                                                 \
      y[i] = condition[i] ? a : b;                                                                      \
    }                                                                                                   \
  }
SELECT(select_1, uint8_t)
SELECT(select_2, uint16_t)
SELECT(select_4, uint32_t)
SELECT(select_8, uint64_t)

static gs_status run_where(gs_call *call) {
  static gs_formula *const by_size[] = {[1] = select_1, [2] = select_2, [4] = select_4, [8] = select_8};
  gs_tensor *const *in = call->inputs;
  gs_dtype dtype = in[1]->dtype;
  GS_REQUIRE(call, in[2]->dtype == dtype, "inputs differ in type: %s and %s", gs_dtype_name(dtype),
             gs_dtype_name(in[2]->dtype));
  gs_mapping mapping = {.formula = by_size[gs_dtype_size(dtype)],
                        .arity = 3,
                        .operands = {in[0], in[1], in[2]},
                        .reads = {GS_BOOL, dtype, dtype},
                        .writes = dtype};
  return gs_broadcast(call, &mapping, dtype);
}

static void from_both(gs_query *query) {
  gs_shape shape = query->call->node->opset < 7 ? second_shape(query->call) : query->call->inputs[1]->shape;
  gs_source_add_broadcast(query, 0, NULL);
  gs_source_add_broadcast(query, 1, &shape);
}

static void from_chosen(gs_query *query) {
  const gs_tensor *condition = query->call->inputs[0];
  query->sources->is_copy = true;
  gs_source_add_broadcast(query, *gs_at(condition, gs_broadcast_offset(query, &condition->shape)) ? 1 : 2,
                          NULL);
}

#define BOOLS GS_ONLY(GS_BOOL)
#define ALIGNING "broadcast<7:int axis<7:int"
#define BINARY(name, since, signature, dtypes, run, rule) \
  GS_OP(name, since, 2, 2, signature, dtypes, GS_OP_ONE_TYPE, run, rule, from_both)
#define COMPARISON(name, since, dtypes, formula) \
  BINARY(name, since, ALIGNING, dtypes, run_binary, RULE(GS_FOR_NUMBERS(formula), .gives_bool = true))

const gs_op gs_ops_arithmetic[] = {
    BINARY("Add", 1, ALIGNING, GS_NUMBERS, run_binary, RULE(GS_FOR_NUMBERS(add))),
    BINARY("Sub", 1, ALIGNING, GS_NUMBERS, run_binary, RULE(GS_FOR_NUMBERS(subtract))),
    BINARY("Mul", 1, ALIGNING, GS_NUMBERS, run_binary, RULE(GS_FOR_NUMBERS(multiply))),
    BINARY("Div", 1, ALIGNING, GS_NUMBERS, run_div, RULE(GS_FOR_NUMBERS(divide))),
    BINARY("Mod", 10, "fmod:int", GS_NUMBERS, run_mod, NULL),
    BINARY("PRelu", 1, "", GS_NUMBERS, run_binary, RULE(GS_FOR_NUMBERS(prelu))),
    BINARY("And", 1, ALIGNING, BOOLS, run_binary, RULE(GS_FOR_INTEGERS(bit_and))),
    BINARY("Or", 1, ALIGNING, BOOLS, run_binary, RULE(GS_FOR_INTEGERS(bit_or))),
    BINARY("Xor", 1, ALIGNING, BOOLS, run_binary, RULE(GS_FOR_INTEGERS(bit_xor))),
    BINARY("BitwiseAnd", 18, "", GS_INTEGERS, run_binary, RULE(GS_FOR_INTEGERS(bit_and))),
    BINARY("BitwiseOr", 18, "", GS_INTEGERS, run_binary, RULE(GS_FOR_INTEGERS(bit_or))),
    BINARY("BitwiseXor", 18, "", GS_INTEGERS, run_binary, RULE(GS_FOR_INTEGERS(bit_xor))),
    BINARY("BitShift", 11, "direction!:RIGHT|LEFT", GS_UNSIGNED, run_bit_shift, NULL),
    COMPARISON("Equal", 1, GS_NUMBERS | BOOLS, equal),
    COMPARISON("Less", 1, GS_NUMBERS, less),
    COMPARISON("LessOrEqual", 12, GS_NUMBERS, less_or_equal),
    COMPARISON("Greater", 1, GS_NUMBERS, greater),
    COMPARISON("GreaterOrEqual", 12, GS_NUMBERS, greater_or_equal),
    GS_OP("Pow", 1, 2, 2, ALIGNING, GS_NUMBERS, 0, run_pow, RULE(GS_FOR_NUMBERS(power)), from_both),
    GS_OP("Max", 1, 1, GS_VARIADIC, "", GS_NUMBERS, GS_OP_ONE_TYPE, run_variadic, RULE(GS_FOR_NUMBERS(max)),
          gs_from_operands),
    GS_OP("Min", 1, 1, GS_VARIADIC, "", GS_NUMBERS, GS_OP_ONE_TYPE, run_variadic, RULE(GS_FOR_NUMBERS(min)),
          gs_from_operands),
    GS_OP("Sum", 1, 1, GS_VARIADIC, "", GS_FLOATS, GS_OP_ONE_TYPE | GS_OP_WIDENS, run_variadic,
          RULE(GS_FOR_NUMBERS(add)), gs_from_operands),
    GS_OP("Mean", 1, 1, GS_VARIADIC, "", GS_FLOATS, GS_OP_ONE_TYPE | GS_OP_WIDENS, run_mean, NULL,
          gs_from_operands),
    GS_OP("Clip", 1, 1, 3, "min<11:float max<11:float min@11:in1 max@11:in2", GS_NUMBERS, GS_OP_ONE_TYPE,
          run_clip, RULE(GS_FOR_NUMBERS(clip)), gs_from_operands),
    GS_OP("Where", 9, 3, 3, "", BOOLS, GS_OP_COPIES, run_where, NULL, from_chosen),
    {0},
};
