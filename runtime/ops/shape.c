// Operators that read or change a shape, and copy nothing.
#include "ops/kernel.h"
#include "ops/reduction.h"
#include "ops/table.h"

static gs_status give_view(gs_call *call, const gs_shape *shape) {
  GS_TRY(call->failure);
  return gs_tensor_reshape(call->inputs[0], shape, &call->outputs[0], call->err);
}

static gs_status run_identity(gs_call *call) { return gs_give(call, 0, call->inputs[0]); }

static gs_status run_reshape(gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  const gs_shape asked = gs_argument_shape(call, 1, "shape");
  bool zero_copies = !gs_flag(call, "allowzero", false), fits = true;
  gs_shape shape = asked;
  int64_t known = 1, *unknown = NULL;
  for (size_t axis = 0; fits && axis < shape.rank; axis++) {
    int64_t *size = &shape.dims[axis];
    if (*size == 0 && zero_copies) *size = axis < x->shape.rank ? x->shape.dims[axis] : -2;
    if (*size == -1 && !unknown)
      unknown = size;
    else
      fits = *size >= 0 && !__builtin_mul_overflow(known, *size, &known);
  }
  if (fits && unknown && known) known *= *unknown = (int64_t)x->count / known;
  GS_REQUIRE(call, fits && known == (int64_t)x->count && (!unknown || *unknown >= 0),
             "cannot reshape %s to %s", GS_SHAPE_OF(x), gs_shape_format(&asked).text);
  return give_view(call, &shape);
}

static gs_status run_flatten(gs_call *call) {
  const gs_shape *shape = &call->inputs[0]->shape;
  int64_t named = gs_attribute_int(call->node, "axis", 1);
  size_t axis = named == (int64_t)shape->rank ? shape->rank : gs_axis(call, named, shape->rank);
  return give_view(call, GS_SHAPE((int64_t)gs_shape_span(shape, 0, axis),
                                  (int64_t)gs_shape_span(shape, axis, shape->rank)));
}

static gs_status run_squeeze(gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  gs_integers named = gs_argument_integers(call, 1, "axes");
  gs_axes axes = gs_axes_of(call, named, x->shape.rank);
  for (size_t axis = 0; axis < x->shape.rank; axis++) {
    if (!named.count && x->shape.dims[axis] == 1) axes |= 1u << axis;
    GS_REQUIRE(call, !(axes >> axis & 1) || x->shape.dims[axis] == 1, "axis %zu of %s does not have size 1",
               axis, GS_SHAPE_OF(x));
  }
  gs_shape shape = gs_reduced_shape(&x->shape, axes, false);
  return give_view(call, &shape);
}

static gs_status run_unsqueeze(gs_call *call) {
  const gs_shape *before = &call->inputs[0]->shape;
  gs_integers named = gs_argument_integers(call, 1, "axes");
  gs_shape shape = *before;
  gs_shape_append(call, &shape, named.items, named.count);
  gs_axes axes = gs_axes_of(call, named, shape.rank);
  GS_REQUIRE(call, named.items, "it has no axes");
  for (size_t axis = 0, next = 0; axis < shape.rank; axis++)
    shape.dims[axis] = axes >> axis & 1 ? 1 : before->dims[next++];
  return give_view(call, &shape);
}

static int64_t clamp_to_rank(int64_t axis, int64_t rank) {
  return axis < 0 ? GS_MAX(axis + rank, 0) : GS_MIN(axis, rank);
}

static gs_status run_shape(gs_call *call) {
  const gs_shape *shape = &call->inputs[0]->shape;
  int64_t rank = (int64_t)shape->rank, first = clamp_to_rank(gs_attribute_int(call->node, "start", 0), rank);
  int64_t end = clamp_to_rank(gs_attribute_int(call->node, "end", rank), rank);
  GS_TRY(gs_output(call, GS_INT64, GS_SHAPE(GS_MAX(end - first, 0))));
  memcpy(call->outputs[0]->data, shape->dims + first, gs_tensor_bytes(call->outputs[0]));
  return GS_OK;
}

static gs_status run_size(gs_call *call) {
  return gs_give(call, 0, gs_scalar(call, GS_INT64, (double)call->inputs[0]->count));
}

#define VIEW (GS_OP_COPIES | GS_OP_PERMUTES)

const gs_op gs_ops_shape[] = {
    GS_OP("Identity", 1, 1, 1, "", GS_ANYTHING, VIEW, run_identity, NULL, gs_from_same_place),
    GS_OP("Reshape", 1, 1, 2, "shape<5:ints shape@5!:in1 allowzero@14:int", GS_ELEMENTS, VIEW, run_reshape,
          NULL, gs_from_same_place),
    GS_OP("Flatten", 1, 1, 1, "axis:int", GS_ELEMENTS, VIEW, run_flatten, NULL, gs_from_same_place),
    GS_OP("Squeeze", 1, 1, 2, "axes<13:ints axes@13:in1", GS_ELEMENTS, VIEW, run_squeeze, NULL,
          gs_from_same_place),
    GS_OP("Unsqueeze", 1, 1, 2, "axes<13!:ints axes@13!:in1", GS_ELEMENTS, VIEW, run_unsqueeze, NULL,
          gs_from_same_place),
    GS_OP("Shape", 1, 1, 1, "start@15:int end@15:int", GS_ELEMENTS, 0, run_shape, NULL, gs_from_nothing),
    GS_OP("Size", 1, 1, 1, "", GS_ELEMENTS, 0, run_size, NULL, gs_from_nothing),
    {0},
};
