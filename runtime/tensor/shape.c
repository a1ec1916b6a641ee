#include "tensor/shape.h"

#include <inttypes.h>

#include "base/text.h"

gs_status gs_shape_init(gs_shape *shape, const int64_t *dims, size_t rank, gs_error *err) {
  if (rank > GS_MAX_RANK)
    return gs_fail(err, GS_INVALID_ARGUMENT, "a rank of %zu is above the limit of %d", rank, GS_MAX_RANK);
  shape->rank = rank;
  for (size_t axis = 0; axis < rank; axis++) shape->dims[axis] = dims[axis];
  return GS_OK;
}

gs_status gs_shape_count(const gs_shape *shape, size_t *out_count, gs_error *err) {
  uint64_t product = 1;
  bool empty = false;
  for (size_t axis = 0; axis < shape->rank; axis++) {
    int64_t dim = shape->dims[axis];
    if (dim < 0)
      return gs_fail(err, GS_INVALID_ARGUMENT, "shape %s has a negative dimension",
                     gs_shape_format(shape).text);
    if (!dim)
      empty = true;
    else if (__builtin_mul_overflow(product, (uint64_t)dim, &product) || product > UINT64_C(1) << 48)
      return gs_fail(err, GS_RESOURCE_EXHAUSTED, "shape %s is too large: the limit is 2^48 elements",
                     gs_shape_format(shape).text);
  }
  *out_count = empty ? 0 : product;
  return GS_OK;
}

size_t gs_shape_span(const gs_shape *shape, size_t first, size_t end) {
  size_t product = 1;
  for (size_t axis = first; axis < end; axis++) product *= (size_t)shape->dims[axis];
  return product;
}

bool gs_shape_equal(const gs_shape *a, const gs_shape *b) {
  if (a->rank != b->rank) return false;
  for (size_t axis = 0; axis < a->rank; axis++)
    if (a->dims[axis] != b->dims[axis]) return false;
  return true;
}

void gs_shape_strides(const gs_shape *shape, int64_t strides[GS_MAX_RANK]) {
  int64_t stride = 1;
  for (size_t axis = shape->rank; axis--; stride *= shape->dims[axis]) strides[axis] = stride;
}

void gs_shape_unravel(const gs_shape *shape, size_t offset, int64_t index[GS_MAX_RANK]) {
  for (size_t axis = shape->rank; axis--;) {
    size_t dim = GS_MAX((size_t)shape->dims[axis], 1);
    index[axis] = (int64_t)(offset % dim);
    offset /= dim;
  }
}

gs_shape_text gs_shape_format(const gs_shape *shape) {
  gs_shape_text out = {"["};
  for (size_t axis = 0; axis < shape->rank; axis++)
    gs_append(out.text, sizeof out.text, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
  gs_append(out.text, sizeof out.text, "]");
  return out;
}
