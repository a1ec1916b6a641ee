// The floating-point types narrower than float32. Private to runtime/tensor; any thread may call these.
#ifndef GS_TENSOR_MINIFLOAT_H
#define GS_TENSOR_MINIFLOAT_H

#include "tensor/dtype.h"

// One element at a time, for GS_HALVES and GS_TINY_FLOATS.
double gs_minifloat_decode(gs_dtype dtype, unsigned code);
unsigned gs_minifloat_encode(gs_dtype dtype, double value);

// Vectorised, for GS_HALVES.
void gs_halves_widen(gs_dtype dtype, float *out, const uint16_t *in, size_t count);
void gs_halves_round(gs_dtype dtype, uint16_t *out, const float *in, size_t count);

#endif
