// Moving elements about, which needs only their size.
#include "ops/kernel.h"

enum { ELEMENTS_PER_RANGE = 1 << 15 };

typedef struct ranges {
  size_t count, each;
  void (*run)(void *context, size_t first, size_t end);
  void *context;
} ranges;

static void run_range(void *context, size_t tile) {
  const ranges *all = context;
  all->run(all->context, tile * all->each, GS_MIN((tile + 1) * all->each, all->count));
}

void gs_for_ranges(gs_pool *pool, size_t count, size_t cost,
                   void (*run)(void *context, size_t first, size_t end), void *context) {
  ranges all = {count, cost < ELEMENTS_PER_RANGE ? ELEMENTS_PER_RANGE / GS_MAX(cost, 1) : 1, run, context};
  if (count > all.each)
    gs_pool_for(pool, (count + all.each - 1) / all.each, run_range, &all);
  else if (count)
    run(context, 0, count);
}

// Inlined with a constant size, the loop becomes vector stores.
static inline void fill(char *restrict out, const void *restrict element, size_t size, size_t count) {
  for (size_t i = 0; i < count; i++) memcpy(out + i * size, element, size);
}

void gs_fill(void *out, const void *element, size_t element_size, size_t count) {
  switch (element_size) {
  case 1: fill(out, element, 1, count); break;
  case 2: fill(out, element, 2, count); break;
  case 4: fill(out, element, 4, count); break;
  default: fill(out, element, 8, count);
  }
}

static gs_shape joined_shape(gs_call *call, gs_tensor *const *tensors, size_t count, size_t axis,
                             bool new_axis) {
  const gs_tensor *first = tensors[0];
  gs_shape shape = first->shape;
  for (size_t i = 0; i < count && !call->failure; i++) {
    gs_shape expected = first->shape;
    if (!new_axis) expected.dims[axis] = tensors[i]->shape.dims[axis];
    if (!gs_tensor_has_elements(tensors[i]) || tensors[i]->dtype != first->dtype ||
        !gs_shape_equal(&tensors[i]->shape, &expected))
      (void)gs_refuse(call, "%s%s and %s%s cannot be joined on axis %zu", gs_dtype_name(first->dtype),
                      GS_SHAPE_OF(first), gs_dtype_name(tensors[i]->dtype), GS_SHAPE_OF(tensors[i]), axis);
    else if (i && !new_axis)
      shape.dims[axis] = gs_plus(call, shape.dims[axis], expected.dims[axis]);
  }
  return new_axis ? gs_shape_with_axis(call, &shape, axis, (int64_t)count) : shape;
}

static gs_tensor *record_join(gs_call *call, gs_tensor *const *tensors, size_t count, size_t axis,
                              bool new_axis, gs_tensor *joined) {
  gs_tensor **parts = gs_scratch(call, count, sizeof *parts);
  gs_shape slice = joined->shape;
  slice.dims[axis] = 1;
  for (size_t i = 0; i < count && !call->failure; i++)
    parts[i] = new_axis ? gs_view(call, tensors[i], &slice) : tensors[i];
  gs_node concat = {.op = "Concat", .attributes = {GS_WITH(GS_INT("axis", axis)), 1}};
  return gs_record_inner(call, &concat, parts, count, joined);
}

gs_tensor *gs_join(gs_call *call, gs_tensor *const *tensors, size_t count, int64_t axis, bool new_axis) {
  size_t at = gs_axis(call, axis, tensors[0]->shape.rank + new_axis);
  gs_shape shape = joined_shape(call, tensors, count, at, new_axis);
  gs_tensor *joined = gs_new(call, tensors[0]->dtype, &shape);
  size_t outer = joined->count ? gs_shape_span(&shape, 0, at) : 0;
  char *out = joined->data;
  for (size_t block = 0; block < outer; block++) {
    for (size_t i = 0; i < count; i++) {
      size_t bytes = gs_tensor_bytes(tensors[i]) / outer;
      out = mempcpy(out, (const char *)tensors[i]->data + block * bytes, bytes);
    }
  }
  return call->recording ? record_join(call, tensors, count, at, new_axis, joined) : joined;
}

gs_tensor *gs_cut(gs_call *call, gs_tensor *tensor, size_t axis, gs_integers sizes) {
  int64_t length = tensor->shape.dims[axis], total = 0;
  GS_EACH (size, sizes) {
    if (*size < 0) (void)gs_refuse(call, "a part has size %" PRId64, *size);
    total = gs_plus(call, total, *size);
  }
  if (sizes.items && total != length)
    (void)gs_refuse(call, "the parts add up to %" PRId64 ", and the axis has size %" PRId64, total, length);
  gs_tensor *parts = gs_new(call, GS_SEQUENCE, GS_SHAPE(sizes.items ? (int64_t)sizes.count : length));
  if (call->failure) return parts;

  gs_shape shape = tensor->shape;
  if (!sizes.items)
    memmove(shape.dims + axis, shape.dims + axis + 1, (--shape.rank - axis) * sizeof(int64_t));
  size_t outer = gs_shape_span(&tensor->shape, 0, axis), first = 0;
  size_t inner = gs_shape_span(&tensor->shape, axis + 1, tensor->shape.rank);
  for (size_t i = 0; i < parts->count; i++) {
    size_t size = sizes.items ? (size_t)(shape.dims[axis] = sizes.items[i]) : 1;
    call->failure = gs_tensor_create(call->allocator, tensor->dtype, &shape, &gs_items(parts)[i], call->err);
    if (call->failure) return gs_hold(call, call->failure, NULL);
    const gs_tensor *part = gs_items(parts)[i];
    for (size_t block = 0; part->count && block < outer; block++)
      memcpy(gs_at(part, block * size * inner), gs_at(tensor, (block * (size_t)length + first) * inner),
             size * inner * gs_dtype_size(tensor->dtype));
    first += size;
  }
  return parts;
}

typedef struct taking {
  const gs_tensor *from, *to;
  gs_integers indices;
  size_t length, inner;
  const void *filler;
} taking;

static void take_slices(void *context, size_t first, size_t end) {
  const taking *job = context;
  size_t size = gs_dtype_size(job->to->dtype), bytes = job->inner * size;
  size_t block = first / job->indices.count, place = first % job->indices.count;
  for (char *out = gs_at(job->to, first * job->inner); first < end; first++, out += bytes) {
    int64_t index = job->indices.items[place];
    if (index < 0)
      gs_fill(out, job->filler, size, job->inner);
    else
      memcpy(out, (const char *)job->from->data + (block * job->length + (size_t)index) * bytes, bytes);
    if (++place == job->indices.count) place = 0, block++;
  }
}

gs_tensor *gs_take(gs_call *call, gs_tensor *tensor, size_t axis, gs_integers indices, const void *filler) {
  gs_shape shape = tensor->shape;
  shape.dims[axis] = (int64_t)indices.count;
  gs_tensor *taken = gs_new(call, tensor->dtype, &shape);
  if (taken->count == 0) return taken;
  size_t inner = gs_shape_span(&shape, axis + 1, shape.rank);
  taking job = {tensor, taken, indices, (size_t)tensor->shape.dims[axis], inner, filler};
  gs_for_ranges(call->pool, taken->count / inner, inner, take_slices, &job);
  return taken;
}
