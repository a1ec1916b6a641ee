// exp, tanh and erf without branches or calls, so that loops over float32 vectorise. They are within a few
// units in the last place, and treat NaN and infinities as libm does. float64 goes to libm.
#ifndef GS_OPS_VECTOR_MATH_H
#define GS_OPS_VECTOR_MATH_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define gs_exp(x) _Generic((x), float : gs_exp_f32, default : exp)(x)
#define gs_tanh(x) _Generic((x), float : gs_tanh_f32, default : tanh)(x)
#define gs_erf(x) _Generic((x), float : gs_erf_f32, default : erf)(x)

// NaN passes through.
static inline float gs_clamp_f32(float x, float low, float high) {
  x = low > x ? low : x;
  return high < x ? high : x;
}

static inline float gs_power_of_two(int32_t exponent) {
  uint32_t bits = ((uint32_t)exponent + 127) << 23;
  float power;
  memcpy(&power, &bits, sizeof power);
  return power;
}

// Gives p and n such that exp(x) is (1 + p) * 2^n.
static inline float gs_exp_parts(float x, int32_t *out_n) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
  float shifted = x * (float)M_LOG2E + 0x1.8p23f, n = shifted - 0x1.8p23f;
  uint32_t bits;
  memcpy(&bits, &shifted, sizeof bits);
  *out_n = (int32_t)(bits - 0x4b400000);
  // ln 2 is split so that the first product is exact. Then comes Taylor's series.
  float r = x - n * 0x1.62e4p-1f - n * (float)(M_LN2 - 0x1.62e4p-1);
  float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
  return r + r * r * (1.f / 2 + r * (1.f / 6 + r * tail));
}

// Scaling in two steps overflows and goes subnormal where it should. Masked scores are common and underflow
// is slow, so what must be zero is made so without it.
static inline float gs_exp_f32(float x) {
  int32_t n;
  float p = gs_exp_parts(x < -104 ? 0 : x > 89 ? 89 : x, &n);
  float y = (1 + p) * gs_power_of_two(n >> 1) * gs_power_of_two(n - (n >> 1));
  return x < -104 ? 0 : y;
}

static inline float gs_tanh_f32(float x) {
  int32_t n;
  float p = gs_exp_parts(2 * gs_clamp_f32(fabsf(x), 0, 10), &n), scale = gs_power_of_two(n);
  float exp_minus_one = p * scale + (scale - 1);
  return copysignf(exp_minus_one / (exp_minus_one + 2), x);
}

// x P(x^2) / Q(x^2), fitted for the least relative error up to 3.92, beyond which erf rounds to 1.
static inline float gs_erf_f32(float x) {
  float t = gs_clamp_f32(x, -3.92f, 3.92f), s = t * t;
  float p = 1.12837915f +
            s * (0.190406061f +
                 s * (0.0527486726f + s * (0.00376559996f + s * (0.000284882407f + s * 2.05009146e-06f))));
  float q =
      1.0f + s * (0.502075719f +
                  s * (0.114108946f + s * (0.0149691832f + s * (0.00116253147f + s * 3.80917412e-05f))));
  return fabsf(x) >= 3.92f ? copysignf(1, x) : gs_clamp_f32(t * p / q, -1, 1);
}

#endif
