#include "tensor/scan.h"

#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "base/status.h"
#include "tensor/convert.h"
#include "tensor/minifloat.h"

#ifdef GS_AVX2
#include <immintrin.h>
#endif

enum { PREFETCH_BYTES = 2048 };

// Adding one to an exponent of all ones carries into the sign bit, and no further. So 64-bit words serve
// for every width, with the masks repeated in each element.
typedef struct exponent_masks {
  uint64_t exponents, ones, signs;
} exponent_masks;

static inline __attribute__((always_inline)) bool no_exponent_is_full(const char *bytes, size_t size,
                                                                      exponent_masks masks) {
  uint64_t carries = 0, word = 0;
  memcpy(&word, bytes + size - size % 8, size % 8);
  carries |= (word & masks.exponents) + masks.ones;
#pragma GCC unroll 4
  for (size_t i = 0; i < size / 8; i++) {
    memcpy(&word, bytes + 8 * i, 8);
    carries |= (word & masks.exponents) + masks.ones;
  }
  return !(carries & masks.signs);
}

// Sixteen bytes, which SSE2 and NEON both have.
#define TARGET
#define VECTOR_BYTES 16

#define NAME sum_floats
#define T float
#define MASK int32_t
#ifdef GS_AVX2
#define LEAST _mm_min_ps
#define GREATEST _mm_max_ps
#endif
#include "tensor/scan_sums.inc"

#define NAME sum_doubles
#define T double
#define MASK int64_t
#ifdef GS_AVX2
#define LEAST _mm_min_pd
#define GREATEST _mm_max_pd
#endif
#include "tensor/scan_sums.inc"

#ifdef GS_AVX2
#undef TARGET
#undef VECTOR_BYTES
#define TARGET GS_AVX2
#define VECTOR_BYTES 32

#define NAME sum_floats_about
#define T float
#define MASK int32_t
#define LEAST _mm256_min_ps
#define GREATEST _mm256_max_ps
#define ADD_SQUARE(total, x) _mm256_fmadd_ps(x, x, total)
#include "tensor/scan_sums.inc"

#define NAME sum_float16s_about
#define T float
#define MASK int32_t
#define STORED uint16_t
#define LOAD(at) _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(at)))
#define WIDEN _cvtsh_ss
#define LEAST _mm256_min_ps
#define GREATEST _mm256_max_ps
#define ADD_SQUARE(total, x) _mm256_fmadd_ps(x, x, total)
#include "tensor/scan_sums.inc"

#define NAME sum_doubles_avx2
#define T double
#define MASK int64_t
#define LEAST _mm256_min_pd
#define GREATEST _mm256_max_pd
#define ADD_SQUARE(total, x) _mm256_fmadd_pd(x, x, total)
#include "tensor/scan_sums.inc"

GS_AVX2 static gs_sums sum_floats_avx2(const float *x, size_t count) { return sum_floats_about(x, count, 0); }
GS_AVX2 static gs_sums sum_float16s_avx2(const uint16_t *x, size_t count) {
  return sum_float16s_about(x, count, 0);
}

GS_AVX2 static bool no_exponent_is_full_avx2(const char *bytes, size_t size, exponent_masks masks) {
  return no_exponent_is_full(bytes, size, masks);
}

#endif

gs_sums gs_scan_floats(gs_dtype dtype, const void *data, size_t count) {
#ifdef GS_AVX2
  if (dtype == GS_FLOAT16 && gs_cpu_has_avx2()) return sum_float16s_avx2(data, count);
#endif
  float block[GS_SCAN_BLOCK];
  const float *x = dtype == GS_FLOAT32 ? data : block;
  if (dtype != GS_FLOAT32) gs_convert(GS_FLOAT32, block, dtype, data, count);
#ifdef GS_AVX2
  if (gs_cpu_has_avx2()) return sum_floats_avx2(x, count);
#endif
  return sum_floats(x, count, 0);
}

gs_sums gs_scan_doubles(const double *x, size_t count, double pivot) {
#ifdef GS_AVX2
  if (gs_cpu_has_avx2()) return sum_doubles_avx2(x, count, pivot);
#endif
  return sum_doubles(x, count, pivot);
}

bool gs_scan_is_finite(gs_dtype dtype, const void *data, size_t count) {
  static const exponent_masks masks[GS_DTYPE_LIMIT] = {
      [GS_FLOAT16] = {0x7c007c007c007c00, 0x0400040004000400, 0x8000800080008000},
      [GS_BFLOAT16] = {0x7f807f807f807f80, 0x0080008000800080, 0x8000800080008000},
      [GS_FLOAT32] = {0x7f8000007f800000, 0x0080000000800000, 0x8000000080000000},
      [GS_FLOAT64] = {0x7ff0000000000000, 0x0010000000000000, 0x8000000000000000},
  };
  if (gs_dtype_in(dtype, GS_TINY_FLOATS))
    for (size_t i = 0; i < count; i++)
      if (!isfinite(gs_minifloat_decode(dtype, ((const uint8_t *)data)[i]))) return false;
  if (!gs_dtype_in(dtype, GS_FLOATS)) return true;
#ifdef GS_AVX2
  if (gs_cpu_has_avx2()) return no_exponent_is_full_avx2(data, count * gs_dtype_size(dtype), masks[dtype]);
#endif
  return no_exponent_is_full(data, count * gs_dtype_size(dtype), masks[dtype]);
}
