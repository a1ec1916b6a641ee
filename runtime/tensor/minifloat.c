#include "tensor/minifloat.h"

#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "base/status.h"

#ifdef GS_AVX2
#include <immintrin.h>
#endif

// Codes are given without the sign bit. Where NaN takes the code of -0, it is given as that.
static const struct layout {
  int mantissa_bits, bias;
  unsigned sign, highest, overflow, nan;
} layouts[GS_DTYPE_LIMIT] = {
    [GS_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [GS_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [GS_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0x7f, 0x7f},
    [GS_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0x80, 0x80},
    [GS_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [GS_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0x80, 0x80},
    [GS_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, 0x7, 0x8},  // has no NaN, and rounds one to -0
};

double gs_minifloat_decode(gs_dtype dtype, unsigned code) {
  if (dtype == GS_FLOAT8_E8M0) return code == 0xff ? NAN : ldexp(1, (int)code - 127);
  const struct layout *layout = &layouts[dtype];
  if (code == layout->overflow && code == layout->sign) return NAN;
  unsigned magnitude = code & (layout->sign - 1), unit = 1u << layout->mantissa_bits;
  double value;
  if (magnitude > layout->highest) {
    value = magnitude == layout->overflow && magnitude != layout->nan ? INFINITY : NAN;
  } else {
    int exponent = (int)(magnitude / unit);
    value = ldexp(magnitude % unit + (exponent ? unit : 0),
                  GS_MAX(exponent, 1) - layout->bias - layout->mantissa_bits);
  }
  return code & layout->sign ? -value : value;
}

// Powers of two only, with no sign and no zero.
static unsigned encode_exponent(double value) {
  if (!(value > 0) || isinf(value)) return 0xff;
  int exponent = ilogb(value) + (ldexp(value, -ilogb(value)) >= 1.5);
  return (unsigned)GS_MIN(GS_MAX(exponent + 127, 0), 0xff);
}

unsigned gs_minifloat_encode(gs_dtype dtype, double value) {
  if (dtype == GS_FLOAT8_E8M0) return encode_exponent(value);
  const struct layout *layout = &layouts[dtype];
  unsigned sign = signbit(value) ? layout->sign : 0;
  if (isnan(value)) return sign | layout->nan;
  if (isinf(value)) return sign | layout->overflow;
  // A mantissa that rounds up to the next power of two carries into the exponent by itself.
  int lowest_exponent = 1 - layout->bias,
      exponent = value ? GS_MAX(ilogb(value), lowest_exponent) : lowest_exponent;
  unsigned code = ((unsigned)(exponent - lowest_exponent) << layout->mantissa_bits) +
                  (unsigned)rint(ldexp(fabs(value), layout->mantissa_bits - exponent));
  if (code > layout->highest) return sign | layout->overflow;
  return !code && layout->overflow == layout->sign ? 0 : sign | code;
}

static inline float float_of(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline uint32_t bits_of(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

// Subnormals are scaled from their integer value, as multiplying subnormal floats is slow.
static inline float widen_float16(uint32_t code) {
  uint32_t magnitude = code & 0x7fff, sign = (code & 0x8000) << 16;
  uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
  uint32_t subnormal = bits_of((float)(int32_t)magnitude * 0x1p-24f),
           is_subnormal = -(uint32_t)(magnitude < 0x400);
  return float_of(sign | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

static inline uint16_t round_to_bfloat16(uint32_t bits) {
  bool nan = (bits & 0x7fffffff) > 0x7f800000;
  return (uint16_t)(nan ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#ifdef GS_AVX2
// Both say how many they did.
GS_AVX2 static size_t widen_float16_avx2(float *out, const uint16_t *in, size_t count) {
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(in + i))));
  return i;
}

GS_AVX2 static size_t round_to_float16_avx2(uint16_t *out, const float *in, size_t count) {
  size_t i = 0;
  for (; i + 8 <= count; i += 8)
    _mm_storeu_si128((void *)(out + i), _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT));
  return i;
}
#endif

void gs_halves_widen(gs_dtype dtype, float *out, const uint16_t *in, size_t count) {
  size_t i = 0;
  if (dtype == GS_BFLOAT16) {
    for (; i < count; i++) out[i] = float_of((uint32_t)in[i] << 16);
    return;
  }
#ifdef GS_AVX2
  if (gs_cpu_has_avx2()) i = widen_float16_avx2(out, in, count);
#endif
  for (; i < count; i++) out[i] = widen_float16(in[i]);
}

void gs_halves_round(gs_dtype dtype, uint16_t *out, const float *in, size_t count) {
  size_t i = 0;
  if (dtype == GS_BFLOAT16) {
    for (; i < count; i++) out[i] = round_to_bfloat16(bits_of(in[i]));
    return;
  }
#ifdef GS_AVX2
  if (gs_cpu_has_avx2()) i = round_to_float16_avx2(out, in, count);
#endif
  for (; i < count; i++) out[i] = (uint16_t)gs_minifloat_encode(GS_FLOAT16, in[i]);
}
