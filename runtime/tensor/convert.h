// Conversion between any two of GS_ELEMENTS. Any thread may call these.
//
// To a float: rounds once, to nearest even; what is too large becomes infinite, or NaN in a type that
// has no infinity, or the extreme in one that has neither. To an integer from an integer: wraps.
// To an integer from a float: truncates, then wraps; NaN, infinities and what is beyond 64 bits give
// what x86 and so numpy give, the lowest int64 (the lowest int32 for an int32). To bool: not zero.
#ifndef GS_TENSOR_CONVERT_H
#define GS_TENSOR_CONVERT_H

#include "tensor/dtype.h"

// The two arrays do not overlap.
void gs_convert(gs_dtype to, void *out, gs_dtype from, const void *in, size_t count);

// Gives each of `count` elements of at most eight bits a byte of its own. `out` may be `in`.
void gs_unpack(gs_dtype dtype, void *out, const void *in, size_t count);

double gs_element_get(gs_dtype dtype, const void *data, size_t offset);
void gs_element_set(gs_dtype dtype, void *data, size_t offset, double value);

// The shortest text that reads back as the same element: "0.1", "NaN", "-Infinity", "true", "42".
typedef struct gs_element_text {
  char text[32];
} gs_element_text;
gs_element_text gs_element_format(gs_dtype dtype, const void *data, size_t offset);

#endif
