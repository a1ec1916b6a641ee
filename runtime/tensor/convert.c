// Elements pass in blocks through float32, float64 or int64, whichever holds the source exactly.
#include "tensor/convert.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "tensor/minifloat.h"

enum { BLOCK = 512 };

#define EXACT_IN_FLOAT32                                                                       \
  (GS_HALVES | GS_ONLY(GS_FLOAT32) | GS_ONLY(GS_BOOL) | GS_ONLY(GS_INT8) | GS_ONLY(GS_UINT8) | \
   GS_ONLY(GS_INT16) | GS_ONLY(GS_UINT16) | GS_TINY_INTEGERS)

// Sets each of `count` outputs to `expression` of the input, which it knows as `x`.
#define MAP(Out, In, expression)         \
  for (size_t i = 0; i < count; i++) {   \
    In x = ((const In *)in)[i];          \
    ((Out *)out)[i] = (Out)(expression); \
  }

// clang-format off
#define CASES_FROM_INTEGERS(Out)                                                          \
  case GS_BOOL: case GS_UINT2: case GS_UINT4: case GS_UINT8: MAP(Out, uint8_t, x) break; \
  case GS_INT2: case GS_INT4: case GS_INT8: MAP(Out, int8_t, x) break;                   \
  case GS_UINT16: MAP(Out, uint16_t, x) break;                                           \
  case GS_INT16: MAP(Out, int16_t, x) break;                                             \
  case GS_UINT32: MAP(Out, uint32_t, x) break;                                           \
  case GS_INT32: MAP(Out, int32_t, x) break;                                             \
  case GS_UINT64: MAP(Out, uint64_t, x) break;                                           \
  case GS_INT64: MAP(Out, int64_t, x) break;
// clang-format on

// NOLINTBEGIN(bugprone-signed-char-misuse): an int8 is a number
static void to_float32(void *restrict out, gs_dtype from, const void *restrict in, size_t count) {
  switch (from) {
    CASES_FROM_INTEGERS(float)
  case GS_FLOAT32: MAP(float, float, x) break;
  case GS_FLOAT64: MAP(float, double, x) break;
  case GS_FLOAT16:
  case GS_BFLOAT16: gs_halves_widen(from, out, in, count); break;
  default: MAP(float, uint8_t, gs_minifloat_decode(from, x))
  }
}

// At most a block.
static void to_float64(void *restrict out, gs_dtype from, const void *restrict in, size_t count) {
  float widened[BLOCK];
  switch (from) {
    CASES_FROM_INTEGERS(double)
  case GS_FLOAT64: MAP(double, double, x) break;
  case GS_FLOAT32: MAP(double, float, x) break;
  default:
    to_float32(widened, from, in, count);
    for (size_t i = 0; i < count; i++) ((double *)out)[i] = widened[i];
  }
}

static void integers_to_int64(void *restrict out, gs_dtype from, const void *restrict in, size_t count) {
  switch (from) {
    CASES_FROM_INTEGERS(int64_t)
  default: __builtin_unreachable();
  }
}
// NOLINTEND(bugprone-signed-char-misuse)

static void from_int64(gs_dtype to, void *restrict out, const void *restrict in, size_t count) {
  switch (to) {
  case GS_UINT2: MAP(uint8_t, uint64_t, x & 3) break;
  case GS_UINT4: MAP(uint8_t, uint64_t, x & 15) break;
  case GS_INT2: MAP(uint8_t, uint64_t, ((x & 3) ^ 2) - 2) break;
  case GS_INT4: MAP(uint8_t, uint64_t, ((x & 15) ^ 8) - 8) break;
  case GS_BOOL: MAP(uint8_t, uint64_t, x != 0) break;
  case GS_INT8:
  case GS_UINT8: MAP(uint8_t, uint64_t, x) break;
  case GS_INT16:
  case GS_UINT16: MAP(uint16_t, uint64_t, x) break;
  case GS_INT32:
  case GS_UINT32: MAP(uint32_t, uint64_t, x) break;
  default: MAP(uint64_t, uint64_t, x)
  }
}

static inline int64_t truncated(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }

// At most a block.
static void from_float64(gs_dtype to, void *restrict out, const void *restrict in, size_t count) {
  int64_t whole[BLOCK];
  if (gs_dtype_in(to, GS_HALVES)) {
    MAP(uint16_t, double, gs_minifloat_encode(to, x))
  } else if (gs_dtype_in(to, GS_TINY_FLOATS)) {
    MAP(uint8_t, double, gs_minifloat_encode(to, x))
  } else if (to == GS_BOOL) {
    MAP(uint8_t, double, x != 0)
  } else if (to == GS_INT32) {
    MAP(int32_t, double, fabs(x) < 0x1p31 ? x : -0x1p31)
  } else if (to == GS_UINT64) {
    MAP(uint64_t, double, x >= 0x1p63 && x < 0x1p64 ? (uint64_t)x : (uint64_t)truncated(x))
  } else {
    for (size_t i = 0; i < count; i++) whole[i] = truncated(((const double *)in)[i]);
    from_int64(to, out, whole, count);
  }
}

static void convert_block(gs_dtype to, void *out, gs_dtype from, const void *in, size_t count) {
  if (to == GS_FLOAT64) {
    to_float64(out, from, in, count);
  } else if (gs_dtype_in(to, GS_HALVES) && gs_dtype_in(from, EXACT_IN_FLOAT32)) {
    float block[BLOCK];
    to_float32(block, from, in, count);
    gs_halves_round(to, out, block, count);
  } else if (!gs_dtype_is_float(to) && !gs_dtype_is_float(from)) {
    int64_t block[BLOCK];
    integers_to_int64(block, from, in, count);
    from_int64(to, out, block, count);
  } else {
    double block[BLOCK];
    to_float64(block, from, in, count);
    from_float64(to, out, block, count);
  }
}

void gs_convert(gs_dtype to, void *out, gs_dtype from, const void *in, size_t count) {
  if (to == from) {
    if (count) memcpy(out, in, count * gs_dtype_size(to));
  } else if (to == GS_FLOAT32) {
    to_float32(out, from, in, count);
  } else if (from == GS_FLOAT32 && gs_dtype_in(to, GS_HALVES)) {
    gs_halves_round(to, out, in, count);
  } else {
    for (size_t done = 0; done < count; done += BLOCK)
      convert_block(to, (char *)out + done * gs_dtype_size(to), from,
                    (const char *)in + done * gs_dtype_size(from), GS_MIN(count - done, BLOCK));
  }
}

void gs_unpack(gs_dtype dtype, void *out, const void *in, size_t count) {
  unsigned bits = gs_dtype_table[dtype].bits;
  unsigned sign = gs_dtype_in(dtype, GS_ONLY(GS_INT2) | GS_ONLY(GS_INT4)) ? 1u << (bits - 1) : 0;
  for (size_t i = count; i--;) {
    unsigned element = ((const uint8_t *)in)[i * bits / 8] >> i * bits % 8 & ((1u << bits) - 1);
    ((uint8_t *)out)[i] = (uint8_t)((element ^ sign) - sign);
  }
}

double gs_element_get(gs_dtype dtype, const void *data, size_t offset) {
  double value;
  to_float64(&value, dtype, (const char *)data + offset * gs_dtype_size(dtype), 1);
  return value;
}

void gs_element_set(gs_dtype dtype, void *data, size_t offset, double value) {
  gs_convert(dtype, (char *)data + offset * gs_dtype_size(dtype), GS_FLOAT64, &value, 1);
}

static gs_element_text format_float(gs_dtype dtype, double value) {
  gs_element_text out;
  if (!isfinite(value)) {
    snprintf(out.text, sizeof out.text, "%s", isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    return out;
  }
  // Whole numbers of up to seven digits are written out: 65504, not 6.55e+04.
  int digits = fabs(value) >= 10 && fabs(value) < 1e7 ? (int)log10(fabs(value)) + 1 : 1;
  for (double element;; digits++) {
    snprintf(out.text, sizeof out.text, "%.*g", digits, value);
    gs_element_set(dtype, &element, 0, strtod(out.text, NULL));
    if (digits == 17 || gs_element_get(dtype, &element, 0) == value) return out;
  }
}

gs_element_text gs_element_format(gs_dtype dtype, const void *data, size_t offset) {
  if (gs_dtype_is_float(dtype)) return format_float(dtype, gs_element_get(dtype, data, offset));
  gs_element_text out;
  int64_t whole;
  integers_to_int64(&whole, dtype, (const char *)data + offset * gs_dtype_size(dtype), 1);
  if (dtype == GS_BOOL)
    snprintf(out.text, sizeof out.text, "%s", whole ? "true" : "false");
  else
    snprintf(out.text, sizeof out.text, dtype == GS_UINT64 ? "%" PRIu64 : "%" PRId64, whole);
  return out;
}
