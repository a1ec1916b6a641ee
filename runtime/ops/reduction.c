#include "ops/reduction.h"

gs_axes gs_reduction_axes(gs_call *call) {
  size_t rank = call->inputs[0]->shape.rank;
  gs_integers named = gs_argument_integers(call, 1, "axes");
  if (named.count || gs_flag(call, "noop_with_empty_axes", false)) return gs_axes_of(call, named, rank);
  return gs_axes_between(0, rank);
}

gs_shape gs_reduced_shape(const gs_shape *shape, gs_axes axes, bool keep_dims) {
  gs_shape reduced = {0};
  for (size_t axis = 0; axis < shape->rank; axis++)
    if (keep_dims || !(axes >> axis & 1))
      reduced.dims[reduced.rank++] = axes >> axis & 1 ? 1 : shape->dims[axis];
  return reduced;
}

static gs_tensor *move_axes(gs_call *call, gs_tensor *tensor, gs_axes axes, bool back) {
  size_t rank = tensor->shape.rank, place = 0;
  if (call->failure || axes == gs_axes_between(rank - (size_t)__builtin_popcount(axes), rank)) return tensor;
  gs_shape order = {.rank = rank};
  for (unsigned moved = 0; moved < 2; moved++) {
    for (size_t axis = 0; axis < rank; axis++) {
      if ((axes >> axis & 1) != moved) continue;
      order.dims[back ? axis : place] = (int64_t)(back ? place : axis);
      place++;
    }
  }
  return gs_permute(call, tensor, &order);
}

gs_tensor *gs_axes_to_end(gs_call *call, gs_tensor *tensor, gs_axes axes) {
  return move_axes(call, tensor, axes, false);
}

gs_tensor *gs_axes_from_end(gs_call *call, gs_tensor *tensor, gs_axes axes) {
  return move_axes(call, tensor, axes, true);
}

typedef struct walk {
  const gs_tensor *in, *out;
  size_t in_length, out_length;
  gs_row_kernel *kernel;
  const void *context;
} walk;

static void walk_range(void *context, size_t first, size_t end) {
  const walk *rows = context;
  for (size_t row = first; row < end; row++)
    rows->kernel(rows->in_length, gs_at(rows->in, row * rows->in_length),
                 gs_at(rows->out, row * rows->out_length), rows->context);
}

static void walk_rows(gs_call *call, const gs_tensor *in, gs_axes axes, gs_tensor *out, gs_row_kernel *kernel,
                      const void *context) {
  if (out->count == 0) return;
  size_t count = gs_shape_span(&in->shape, 0, in->shape.rank - (size_t)__builtin_popcount(axes));
  walk rows = {in, out, in->count / count, out->count / count, kernel, context};
  if (call->shapes_only && in->count > GS_TINY)
    memset(out->data, 0, gs_tensor_bytes(out));
  else
    gs_for_ranges(call->pool, count, 2 * rows.in_length, walk_range, &rows);
}

gs_tensor *gs_reduce_rows(gs_call *call, gs_tensor *tensor, gs_axes axes, bool keep_dims, gs_dtype dtype,
                          gs_row_kernel *kernel, const void *context) {
  gs_shape shape = gs_reduced_shape(&tensor->shape, axes, keep_dims);
  gs_tensor *in = gs_as(call, gs_axes_to_end(call, tensor, axes), gs_working_dtype(tensor->dtype));
  gs_tensor *out = gs_new(call, dtype, &shape);
  walk_rows(call, in, axes, out, kernel, context);
  return out;
}

gs_tensor *gs_map_rows(gs_call *call, gs_tensor *tensor, gs_axes axes, gs_row_kernel *kernel,
                       const void *context) {
  gs_tensor *in = gs_as(call, gs_axes_to_end(call, tensor, axes), gs_working_dtype(tensor->dtype));
  gs_tensor *out = gs_new(call, in->dtype, &in->shape);
  walk_rows(call, in, axes, out, kernel, context);
  return gs_axes_from_end(call, out, axes);
}
