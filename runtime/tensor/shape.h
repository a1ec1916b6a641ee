// Shapes: plain values, free to copy.
#ifndef GS_TENSOR_SHAPE_H
#define GS_TENSOR_SHAPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

enum { GS_MAX_RANK = 12 };

typedef struct gs_shape {
  size_t rank;
  int64_t dims[GS_MAX_RANK];
} gs_shape;

#define GS_SHAPE(...) (&(gs_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define GS_SCALAR (&(gs_shape){0})

// Fails above GS_MAX_RANK.
gs_status gs_shape_init(gs_shape *shape, const int64_t *dims, size_t rank, gs_error *err);

// Fails on a negative dimension, or if the non-zero ones multiply to more than 2^48. So for a tensor's
// shape, no product of dimensions and element size overflows.
gs_status gs_shape_count(const gs_shape *shape, size_t *out_count, gs_error *err);

// The product of the dimensions from `first` up to, and not including, `end`.
size_t gs_shape_span(const gs_shape *shape, size_t first, size_t end);

bool gs_shape_equal(const gs_shape *a, const gs_shape *b);

// Row-major, in elements.
void gs_shape_strides(const gs_shape *shape, int64_t strides[GS_MAX_RANK]);
void gs_shape_unravel(const gs_shape *shape, size_t offset, int64_t index[GS_MAX_RANK]);

// "[2, 3]". The text lasts to the end of the expression: printf("%s", gs_shape_format(&shape).text).
typedef struct gs_shape_text {
  char text[GS_MAX_RANK * 22 + 4];
} gs_shape_text;
gs_shape_text gs_shape_format(const gs_shape *shape);

#endif
