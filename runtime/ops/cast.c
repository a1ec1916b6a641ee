// Conversions between types.
#include "ops/kernel.h"
#include "ops/table.h"

// The type holds only powers of two, and ONNX lets a cast choose how to reach one.
static double to_power_of_two(double value, int mode, bool saturate) {
  enum { UP, DOWN, NEAREST };
  if (isnan(value)) return value;
  const gs_dtype_traits *traits = &gs_dtype_table[GS_FLOAT8_E8M0];
  int exponent = 0;
  double fraction = frexp(fabs(value), &exponent), power = fabs(value);
  if (isfinite(value) && value != 0)
    power = ldexp(mode == UP                            ? (fraction > 0.5 ? 1 : 0.5)
                  : mode == NEAREST && fraction >= 0.75 ? 1
                                                        : 0.5,
                  exponent);
  double kept = fmin(fmax(power, 0x1p-127), traits->highest);
  return saturate || kept == power ? kept : NAN;
}

static gs_status cast_to(gs_call *call, gs_dtype dtype) {
  gs_tensor *x = call->inputs[0];
  GS_TRY(call->failure);
  if (dtype == x->dtype) return gs_give(call, 0, x);
  bool saturate = gs_flag(call, "saturate", true);
  if (dtype == GS_FLOAT8_E8M0) {
    int mode = gs_argument_choice(call, "round_mode");
    GS_TRY(gs_output(call, dtype, &x->shape));
    for (size_t i = 0; i < x->count; i++)
      gs_element_set(dtype, call->outputs[0]->data, i,
                     to_power_of_two(gs_element_get(x->dtype, x->data, i), mode, saturate));
    return GS_OK;
  }
  if (saturate && gs_dtype_in(dtype, GS_TINY_FLOATS)) {
    double highest = gs_dtype_table[dtype].highest;
    x = gs_do(call, "Clip", gs_as(call, x, GS_FLOAT64), gs_scalar(call, GS_FLOAT64, -highest),
              gs_scalar(call, GS_FLOAT64, highest));
  }
  GS_TRY(gs_output(call, dtype, &x->shape));
  gs_convert(dtype, call->outputs[0]->data, x->dtype, x->data, x->count);
  return GS_OK;
}

static gs_status run_cast(gs_call *call) {
  return cast_to(call, gs_argument_dtype(call, "to", GS_UNTYPED, GS_ELEMENTS));
}

static gs_status run_cast_like(gs_call *call) { return cast_to(call, call->inputs[1]->dtype); }

static gs_status run_bit_cast(gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  gs_dtype dtype = gs_argument_dtype(call, "to", GS_UNTYPED, GS_ELEMENTS);
  unsigned bits = gs_dtype_table[dtype].bits;
  GS_REQUIRE(call, bits == gs_dtype_table[x->dtype].bits, "%s and %s differ in width",
             gs_dtype_name(x->dtype), gs_dtype_name(dtype));
  GS_TRY(gs_output(call, dtype, &x->shape));
  uint8_t *y = memcpy(call->outputs[0]->data, x->data, gs_tensor_bytes(x));
  // Narrow types fill a whole byte in memory, each in its own way.
  uint8_t sign = dtype == GS_INT4 || dtype == GS_INT2 ? (uint8_t)(1u << (bits - 1)) : 0;
  for (size_t i = 0; (bits < 8 || dtype == GS_BOOL) && i < x->count; i++)
    y[i] = dtype == GS_BOOL ? y[i] != 0 : (uint8_t)(((y[i] & ((1u << bits) - 1)) ^ sign) - sign);
  return GS_OK;
}

static void from_converted(gs_query *query) {
  gs_source_add(query, 0, query->offset);
  query->sources->is_copy = query->call->inputs[0]->dtype == query->call->outputs[0]->dtype;
}

#define ROUNDING "saturate@19:int round_mode@24:up|down|nearest"

const gs_op gs_ops_cast[] = {
    GS_OP("Cast", 6, 1, 1, "to!:int " ROUNDING, GS_ELEMENTS, 0, run_cast, NULL, from_converted),
    GS_OP("CastLike", 15, 2, 2, ROUNDING, GS_ELEMENTS, 0, run_cast_like, NULL, from_converted),
    GS_OP("BitCast", 26, 1, 1, "to!:int", GS_ELEMENTS, 0, run_bit_cast, NULL, from_converted),
    {0},
};
