// No quantity depends on the order of the elements, so they are taken in the order in which they lie.
#include "observe/host_tensor.h"

#include <math.h>
#include <string.h>

#include "tensor/convert.h"
#include "tensor/scan.h"
#include "tensor/summary.h"

enum { BLOCK = 2048, LARGEST_COPY_BYTES = 256 << 20 };

// The axes are innermost first, and those that join up are one.
typedef struct cursor {
  const char *at;
  size_t size, left, rank;
  int64_t dims[GS_MAX_RANK], steps[GS_MAX_RANK], index[GS_MAX_RANK];  // steps are in bytes
} cursor;

// Two tensors that are read with one guide stay in step.
static cursor start(const gs_host_tensor *host_tensor, const gs_host_tensor *guide) {
  const gs_shape *shape = &host_tensor->shape;
  size_t order[GS_MAX_RANK], size = gs_dtype_size(host_tensor->dtype);
  for (size_t axis = 0, to; axis < shape->rank; order[to] = axis++)
    for (to = axis; to && guide->layout.strides[order[to - 1]] > guide->layout.strides[axis]; to--)
      order[to] = order[to - 1];
  cursor c = {.at = (const char *)host_tensor->layout.address,
              .size = size,
              .left = gs_shape_span(shape, 0, shape->rank)};
  for (size_t i = 0; i < shape->rank; i++) {
    int64_t dim = shape->dims[order[i]], step = host_tensor->layout.strides[order[i]] * (int64_t)size;
    if (dim == 1) continue;
    if (c.rank && step == c.steps[c.rank - 1] * c.dims[c.rank - 1])
      c.dims[c.rank - 1] *= dim;
    else
      c.dims[c.rank] = dim, c.steps[c.rank++] = step;
  }
  if (!c.rank) c.rank = 1, c.dims[0] = 1, c.steps[0] = (int64_t)size;
  return c;
}

static size_t adjacent(const cursor *c) {
  return c->steps[0] == (int64_t)c->size ? (size_t)(c->dims[0] - c->index[0]) : 1;
}

static void advance(cursor *c, size_t count) {
  c->left -= count;
  c->index[0] += (int64_t)count;
  c->at += (int64_t)count * c->steps[0];
  for (size_t axis = 0; axis + 1 < c->rank && c->index[axis] == c->dims[axis]; axis++) {
    c->at += c->steps[axis + 1] - c->dims[axis] * c->steps[axis];
    c->index[axis] = 0;
    c->index[axis + 1]++;
  }
}

// The next `count` elements side by side: where they lie, or else in `room`.
static const void *take(cursor *c, size_t count, void *room) {
  const void *first = c->at;
  if (adjacent(c) >= count) return advance(c, count), first;
  for (size_t done = 0, run; done < count; done += run) {
    run = GS_MIN(adjacent(c), count - done);
    memcpy((char *)room + done * c->size, c->at, run * c->size);
    advance(c, run);
  }
  return room;
}

gs_summary gs_host_tensor_summary(const gs_host_tensor *host_tensor) {
  if (host_tensor->is_reduced) return host_tensor->reduction.summary;
  if (host_tensor->tensor) return gs_tensor_summary(host_tensor->tensor, NULL);
  cursor c = start(host_tensor, host_tensor);
  if (!c.left || adjacent(&c) == c.left) return gs_summarise(host_tensor->dtype, c.at, c.left, NULL);
  gs_summary total = gs_summarise(host_tensor->dtype, c.at, 0, NULL);
  double room[BLOCK];
  while (c.left) {
    size_t count = GS_MAX(adjacent(&c), GS_MIN(c.left, BLOCK));
    gs_summary part = gs_summarise(host_tensor->dtype, take(&c, count, room), count, NULL);
    total = gs_summary_merge(&total, &part);
  }
  return total;
}

bool gs_host_tensor_is_finite(const gs_host_tensor *host_tensor) {
  double room[BLOCK];
  for (cursor c = start(host_tensor, host_tensor); c.left;) {
    size_t count = GS_MAX(adjacent(&c), GS_MIN(c.left, BLOCK));
    if (!gs_scan_is_finite(host_tensor->dtype, take(&c, count, room), count)) return false;
  }
  return true;
}

gs_tensor *gs_host_tensor_dense(const gs_host_tensor *host_tensor) {
  if (host_tensor->is_reduced || host_tensor->tensor)
    return host_tensor->tensor && gs_tensor_has_elements(host_tensor->tensor)
               ? gs_tensor_retain(host_tensor->tensor)
               : NULL;
  const gs_shape *shape = &host_tensor->shape;
  gs_host_tensor row_major;
  for (size_t axis = 0; axis < shape->rank; axis++) row_major.layout.strides[axis] = -(int64_t)axis;
  cursor c = start(host_tensor, &row_major);
  gs_tensor *dense = NULL;
  gs_error err;
  if (adjacent(&c) >= c.left)
    gs_tensor_wrap(host_tensor->dtype, shape, c.at, NULL, NULL, &dense, &err);
  else if (c.left <= LARGEST_COPY_BYTES / c.size &&
           gs_tensor_create(NULL, host_tensor->dtype, shape, &dense, &err) == GS_OK)
    take(&c, c.left, dense->data);
  return dense;
}

static size_t load(cursor *c, gs_dtype dtype, double numbers[BLOCK]) {
  double room[BLOCK];
  size_t count = GS_MIN(c->left, BLOCK);
  gs_convert(GS_FLOAT64, numbers, dtype, take(c, count, room), count);
  return count;
}

// Of the elements, or of their differences from `minus`; those that are not finite are left out.
static double mean_magnitude(const gs_host_tensor *host_tensor, const gs_host_tensor *minus) {
  cursor c = start(host_tensor, host_tensor), other = start(minus ? minus : host_tensor, host_tensor);
  double x[BLOCK], y[BLOCK] = {0}, sum = 0, finite = 0;
  while (c.left) {
    size_t count = load(&c, host_tensor->dtype, x);
    if (minus) load(&other, minus->dtype, y);
    for (size_t i = 0; i < count; i++)
      if (isfinite(x[i] - y[i])) sum += fabs(x[i] - y[i]), finite++;
  }
  return sum / finite;
}

static double share_within(const gs_host_tensor *host_tensor, double low, double high) {
  cursor c = start(host_tensor, host_tensor);
  double x[BLOCK], total = (double)c.left, inside = 0;
  while (c.left)
    for (size_t i = load(&c, host_tensor->dtype, x); i--;) inside += x[i] >= low && x[i] <= high;
  return inside / total;
}

double gs_host_tensor_measure(const gs_host_tensor *host_tensor, const gs_host_tensor *previous,
                              const gs_test *test) {
  if (host_tensor->is_reduced) return gs_reduction_measure(&host_tensor->reduction, test);
  if (test->quantity == GS_QUANTITY_ABSMEAN) return mean_magnitude(host_tensor, NULL);
  if (test->quantity == GS_QUANTITY_WITHIN) return share_within(host_tensor, test->low, test->high);
  if (!previous || !previous->dtype || !gs_shape_equal(&host_tensor->shape, &previous->shape)) return NAN;
  double difference = mean_magnitude(host_tensor, previous);
  return difference == 0 ? 0 : difference / mean_magnitude(previous, NULL);
}

double gs_reduction_measure(const gs_reduction *reduction, const gs_test *test) {
  if (test->quantity == GS_QUANTITY_ABSMEAN) return reduction->absmean;
  if (test->quantity == GS_QUANTITY_CHANGE) return reduction->change;
  for (size_t i = 0; i < reduction->range_count; i++)
    if (reduction->ranges[i].low == test->low && reduction->ranges[i].high == test->high)
      return reduction->ranges[i].share;
  return NAN;
}
