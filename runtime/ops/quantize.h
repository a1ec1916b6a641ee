// The parts that quantised operators are composed of. They follow the rules of kernel.h.
#ifndef GS_OPS_QUANTIZE_H
#define GS_OPS_QUANTIZE_H

#include "ops/kernel.h"

#define GS_BYTES (GS_ONLY(GS_INT8) | GS_ONLY(GS_UINT8))

// It stands for (values - zero) * scale. `zero` may be NULL.
typedef struct gs_quantized {
  gs_tensor *values, *scale, *zero;
} gs_quantized;

static inline gs_quantized gs_quantized_input(gs_call *call, size_t values, size_t scale, size_t zero) {
  return (gs_quantized){gs_required_input(call, values), gs_required_input(call, scale),
                        gs_input(call, zero)};
}

static inline gs_tensor *gs_dequantized(gs_call *call, gs_quantized x) {
  return gs_do(call, "DequantizeLinear", x.values, x.scale, x.zero);
}

// To uint8, with the scale that just covers its range and zero.
gs_quantized gs_quantize_dynamically(gs_call *call, gs_tensor *x);

// The matrix product, summed in integers and given in the scales' working type. `b` may have a scale and a
// zero for each column.
gs_tensor *gs_dequantized_product(gs_call *call, gs_quantized a, gs_quantized b);

#endif
