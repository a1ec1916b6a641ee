// Operators that rearrange elements in a way that shapes and attributes fix.
#include "ops/broadcast.h"
#include "ops/table.h"
#include "tensor/slice.h"

// Where each element of an output lies in input 0.
typedef struct strided {
  gs_shape shape;
  int64_t offset, strides[GS_MAX_RANK];
} strided;

typedef struct copying {
  const gs_tensor *from, *to;
  const strided *view;
  size_t axis;  // the first that is longer than 1, along which the work is shared
} copying;

static void copy_range(void *context, size_t first, size_t end) {
  const copying *job = context;
  gs_shape part = job->view->shape;
  part.dims[job->axis] = (int64_t)(end - first);
  size_t inner = gs_shape_span(&part, job->axis + 1, part.rank);
  int64_t offset = job->view->offset + (int64_t)first * job->view->strides[job->axis];
  gs_copy_strided(gs_at(job->to, first * inner), gs_at(job->from, (size_t)offset),
                  gs_dtype_size(job->to->dtype), &part, job->view->strides);
}

static bool is_in_order(const strided *view, size_t count) {
  int64_t stride = 1;
  for (size_t axis = view->shape.rank; axis--;) {
    if (view->shape.dims[axis] != 1 && view->strides[axis] != stride) return false;
    if (__builtin_mul_overflow(stride, view->shape.dims[axis], &stride)) return false;
  }
  return stride == (int64_t)count;
}

static gs_status give_strided(gs_call *call, const strided *view) {
  gs_tensor *x = call->inputs[0];
  if (is_in_order(view, x->count)) return gs_give(call, 0, gs_view(call, x, &view->shape));
  GS_TRY(gs_output(call, x->dtype, &view->shape));
  copying job = {x, call->outputs[0], view, 0};
  while (job.axis + 1 < view->shape.rank && view->shape.dims[job.axis] == 1) job.axis++;
  size_t length = (size_t)view->shape.dims[job.axis];
  gs_for_ranges(call->pool, length, job.to->count / length, copy_range, &job);
  return GS_OK;
}

static strided transposed(gs_call *call) {
  const gs_shape *shape = &call->inputs[0]->shape;
  gs_integers order = gs_argument_integers(call, GS_NO_INPUT, "perm");
  if (order.items && order.count != shape->rank)
    (void)gs_refuse(call, "perm has %zu axes, and the input has %zu", order.count, shape->rank);
  gs_axes_of(call, order, shape->rank);
  strided view = {.shape.rank = call->failure ? 0 : shape->rank};
  int64_t strides[GS_MAX_RANK];
  gs_shape_strides(shape, strides);
  for (size_t axis = 0; axis < view.shape.rank; axis++) {
    size_t source = order.items ? gs_axis(call, order.items[axis], shape->rank) : shape->rank - 1 - axis;
    view.shape.dims[axis] = shape->dims[source];
    view.strides[axis] = strides[source];
  }
  return view;
}

static void slice_axis(strided *view, size_t axis, int64_t start, int64_t end, int64_t step) {
  int64_t size = view->shape.dims[axis], low = step < 0 ? -1 : 0;

  start = GS_MIN(GS_MAX(start < 0 ? start + size : start, 0), size + low);
  end = GS_MIN(GS_MAX(end < 0 ? end + size : end, low), size + low);
  int64_t count = (step < 0 ? end < start : end > start) ? (end - start + (step < 0 ? 1 : -1)) / step + 1 : 0;
  view->shape.dims[axis] = size ? count : 0;
  view->offset += start * view->strides[axis];
  if (count > 1) view->strides[axis] *= step;
}

static strided sliced(gs_call *call) {
  strided view = {.shape = call->inputs[0]->shape};
  gs_shape_strides(&view.shape, view.strides);
  gs_integers starts = gs_argument_integers(call, 1, "starts"), ends = gs_argument_integers(call, 2, "ends");
  gs_integers axes = gs_argument_integers(call, 3, "axes"), steps = gs_argument_integers(call, 4, NULL);
  if (!starts.items || !ends.items || ends.count != starts.count ||
      (axes.items && axes.count != starts.count) || (steps.items && steps.count != starts.count)) {
    (void)gs_refuse(call, "starts, ends, axes and steps must be lists of the same length");
    return view;
  }
  gs_axes_of(call, axes, view.shape.rank);
  for (size_t i = 0; i < starts.count && !call->failure; i++) {
    size_t axis = gs_axis(call, axes.items ? axes.items[i] : (int64_t)i, view.shape.rank);
    int64_t step = steps.items ? steps.items[i] : 1;
    if (step == 0)
      (void)gs_refuse(call, "a step is 0");
    else if (!call->failure)
      slice_axis(&view, axis, starts.items[i], ends.items[i], step);
  }
  return view;
}

static strided expanded(gs_call *call) {
  strided view = {.shape = gs_argument_shape(call, 1, NULL)};
  gs_broadcast_shape(call, &view.shape, &call->inputs[0]->shape);
  if (!call->failure) gs_broadcast_strides(&call->inputs[0]->shape, &view.shape, view.strides);
  return view;
}

typedef struct geometry {
  strided (*view_of)(gs_call *call);
} geometry;

static gs_status run_strided(gs_call *call) {
  strided view = ((const geometry *)call->op->detail)->view_of(call);
  return give_strided(call, &view);
}

static gs_status run_tile(gs_call *call) {
  gs_tensor *y = call->inputs[0];
  gs_shape shape = y->shape;
  gs_integers repeats = gs_argument_integers(call, 1, NULL);
  GS_REQUIRE(call, repeats.count == shape.rank, "there are %zu repeats for rank %zu", repeats.count,
             shape.rank);
  for (size_t axis = 0; axis < shape.rank && !call->failure; axis++) {
    int64_t outer = (int64_t)gs_shape_span(&shape, 0, axis),
            inner = (int64_t)gs_shape_span(&shape, axis, shape.rank);
    y = gs_expand(call, gs_view(call, y, GS_SHAPE(outer, 1, inner)),
                  GS_SHAPE(outer, repeats.items[axis], inner));
    shape.dims[axis] = gs_times(call, shape.dims[axis], repeats.items[axis]);
    y = gs_view(call, y, &shape);
  }
  return gs_give(call, 0, y);
}

static gs_status run_concat(gs_call *call) {
  int64_t axis = gs_attribute_int(call->node, "axis", 1);
  return gs_give(call, 0, gs_join(call, call->inputs, call->input_count, axis, false));
}

static gs_status run_split(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  size_t axis = gs_argument_axis(call, 0, x->shape.rank), count = call->output_count;
  gs_integers sizes = gs_argument_integers(call, 1, "split");
  GS_REQUIRE(call, gs_attribute_int(call->node, "num_outputs", (int64_t)count) == (int64_t)count,
             "num_outputs is not %zu, the number of its outputs", count);
  if (!sizes.count) {
    int64_t *even = gs_scratch(call, count, sizeof *even), left = x->shape.dims[axis];
    GS_TRY(call->failure);
    int64_t each = (left + (int64_t)count - 1) / (int64_t)count;
    for (size_t i = 0; i < count; left -= even[i++]) even[i] = GS_MIN(each, left);
    sizes = (gs_integers){even, count};
  }
  GS_REQUIRE(call, sizes.count == count, "there are %zu sizes for %zu outputs", sizes.count, count);
  const gs_tensor *parts = gs_cut(call, x, axis, sizes);
  for (size_t i = 0; i < parts->count; i++) GS_TRY(gs_give(call, i, gs_items(parts)[i]));
  return GS_OK;
}

typedef enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

// Where `place`, which may lie outside an axis of `size`, takes its element from: -1 for the constant.
static int64_t pad_source(pad_mode mode, int64_t place, int64_t size) {
  if (place >= 0 && place < size) return place;
  if (mode == PAD_CONSTANT) return -1;
  if (mode == PAD_EDGE || size == 1) return place < 0 ? 0 : size - 1;
  int64_t period = mode == PAD_WRAP ? size : 2 * size - 2, phase = (place % period + period) % period;
  return phase < size ? phase : period - phase;
}

// Negative amounts crop, before anything is reflected or wrapped.
static gs_tensor *pad_axis(gs_call *call, gs_tensor *x, size_t axis, int64_t before, int64_t after,
                           pad_mode mode, const void *filler) {
  if (call->failure || (!before && !after)) return x;
  int64_t size = x->shape.dims[axis], length = gs_plus(call, gs_plus(call, size, before), after);
  if (before < -size || after < -size || length < 0)
    (void)gs_refuse(call, "axis %zu is cropped to less than nothing", axis);
  if (call->failure) return x;
  int64_t kept = size + GS_MIN(before, 0) + GS_MIN(after, 0);
  if (kept <= 0 && length && mode != PAD_CONSTANT)
    (void)gs_refuse(call, "axis %zu has nothing to repeat", axis);
  const gs_tensor *sources = gs_new(call, GS_INT64, GS_SHAPE(length));
  for (size_t i = 0; i < sources->count; i++) {
    int64_t source = pad_source(mode, (int64_t)i - GS_MAX(before, 0), kept);
    ((int64_t *)sources->data)[i] = source < 0 ? -1 : source - GS_MIN(before, 0);
  }
  return gs_take(call, x, axis, (gs_integers){sources->data, sources->count}, filler);
}

static gs_status run_pad(gs_call *call) {
  gs_tensor *y = call->inputs[0], *value = gs_input(call, 2);
  size_t rank = y->shape.rank;
  pad_mode mode = (pad_mode)gs_argument_choice(call, "mode");
  gs_integers pads = gs_argument_integers(call, 1, call->node->opset < 2 ? "paddings" : "pads");
  gs_integers axes = gs_argument_integers(call, 3, NULL);
  size_t count = axes.items ? axes.count : rank;
  GS_REQUIRE(call, pads.count == 2 * count, "there are %zu pads for %zu axes", pads.count, count);
  if (!value || !value->count) value = gs_scalar(call, y->dtype, gs_attribute_float(call->node, "value", 0));
  const void *filler = gs_as(call, value, y->dtype)->data;
  for (size_t i = 0; i < count; i++)
    y = pad_axis(call, y, axes.items ? gs_axis(call, axes.items[i], rank) : i, pads.items[i],
                 pads.items[count + i], mode, filler);
  return gs_give(call, 0, y);
}

static gs_status run_center_crop_pad(gs_call *call) {
  gs_tensor *y = call->inputs[0];
  size_t rank = y->shape.rank;
  gs_integers sizes = gs_argument_integers(call, 1, NULL),
              axes = gs_argument_integers(call, GS_NO_INPUT, "axes");
  size_t count = axes.items ? axes.count : rank;
  GS_REQUIRE(call, sizes.count == count, "there are %zu sizes for %zu axes", sizes.count, count);
  for (size_t i = 0; i < count; i++) {
    size_t axis = axes.items ? gs_axis(call, axes.items[i], rank) : i;
    int64_t extra = gs_plus(call, sizes.items[i], -y->shape.dims[axis]);
    y = pad_axis(call, y, axis, extra / 2, extra - extra / 2, PAD_CONSTANT, &(uint64_t){0});
  }
  return gs_give(call, 0, y);
}

static gs_status run_depth_to_space(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  int64_t block = gs_argument_size(call, GS_NO_INPUT, "blocksize", 0);
  const int64_t *dims = x->shape.dims;
  GS_REQUIRE_SHAPE(call, x, x->shape.rank == 4 && dims[1] % (block * block) == 0, "the input",
                   "be images whose channels make whole blocks");
  int64_t n = dims[0], c = dims[1] / (block * block), h = dims[2], w = dims[3];
  gs_tensor *y =
      gs_argument_choice(call, "mode")
          ? gs_permute(call, gs_view(call, x, GS_SHAPE(n, c, block, block, h, w)), GS_SHAPE(0, 1, 4, 2, 5, 3))
          : gs_permute(call, gs_view(call, x, GS_SHAPE(n, block, block, c, h, w)),
                       GS_SHAPE(0, 3, 4, 1, 5, 2));
  return gs_give(call, 0,
                 gs_view(call, y, GS_SHAPE(n, c, gs_times(call, h, block), gs_times(call, w, block))));
}

static gs_status run_space_to_depth(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  int64_t block = gs_argument_size(call, GS_NO_INPUT, "blocksize", 0);
  const int64_t *dims = x->shape.dims;
  GS_REQUIRE_SHAPE(call, x, x->shape.rank == 4 && dims[2] % block == 0 && dims[3] % block == 0, "the input",
                   "be images made of whole blocks");
  int64_t n = dims[0], c = dims[1], h = dims[2] / block, w = dims[3] / block;
  gs_tensor *y =
      gs_permute(call, gs_view(call, x, GS_SHAPE(n, c, h, block, w, block)), GS_SHAPE(0, 3, 5, 1, 2, 4));
  return gs_give(call, 0, gs_view(call, y, GS_SHAPE(n, gs_times(call, c, block * block), h, w)));
}

static gs_status run_trilu(gs_call *call) {
  const gs_tensor *x = call->inputs[0];
  int64_t diagonal = gs_argument_integer(call, 1, NULL, 0);
  GS_REQUIRE_SHAPE(call, x, x->shape.rank >= 2, "the input", "hold matrices");
  GS_TRY(gs_output(call, x->dtype, &x->shape));
  const gs_tensor *y = call->outputs[0];
  int64_t rows = x->shape.dims[x->shape.rank - 2], columns = x->shape.dims[x->shape.rank - 1];
  bool upper = gs_flag(call, "upper", true);
  diagonal = GS_MIN(GS_MAX(diagonal, -rows), columns);
  memset(y->data, 0, gs_tensor_bytes(y));
  for (int64_t row = 0; row * columns < (int64_t)y->count; row++) {
    int64_t edge = GS_MIN(GS_MAX(row % rows + diagonal + !upper, 0), columns);
    size_t first = (size_t)(row * columns + (upper ? edge : 0)),
           count = (size_t)(upper ? columns - edge : edge);
    memcpy(gs_at(y, first), gs_at(x, first), count * gs_dtype_size(y->dtype));
  }
  return GS_OK;
}

static void from_strided(gs_query *query) {
  strided view = ((const geometry *)query->call->op->detail)->view_of(query->call);
  for (size_t axis = 0; axis < view.shape.rank; axis++)
    view.offset += query->index[axis] * view.strides[axis];
  query->sources->is_copy = true;
  gs_source_add(query, 0, (size_t)view.offset);
}

static void from_data_or_padding(gs_query *query) { gs_source_trace(query, 1u | 1u << 2); }

#define PERMUTES (GS_OP_COPIES | GS_OP_PERMUTES)

const gs_op gs_ops_layout[] = {
    GS_OP("Transpose", 1, 1, 1, "perm:ints", GS_ELEMENTS, PERMUTES, run_strided,
          &(const geometry){transposed}, from_strided),
    GS_OP("Slice", 1, 1, 5,
          "starts<10!:ints ends<10!:ints axes<10:ints starts@10!:in1 ends@10!:in2 axes@10:in3 "
          "steps@10:in4",
          GS_ELEMENTS, GS_OP_COPIES, run_strided, &(const geometry){sliced}, from_strided),
    GS_OP("Expand", 8, 2, 2, "", GS_ELEMENTS, GS_OP_COPIES, run_strided, &(const geometry){expanded},
          from_strided),
    GS_OP("Tile", 6, 2, 2, "", GS_ELEMENTS, GS_OP_COPIES, run_tile, NULL, gs_from_first_moved),
    GS_OP("Concat", 1, 1, GS_VARIADIC, "axis<4:int axis@4!:int", GS_ELEMENTS, GS_OP_COPIES | GS_OP_ONE_TYPE,
          run_concat, NULL, gs_from_all_moved),
    GS_OP("Split", 1, 1, 2, "axis:int split<2:in1 split<13:ints split@13:in1 num_outputs@18:int", GS_ELEMENTS,
          GS_OP_COPIES, run_split, NULL, gs_from_first_moved),
    GS_OP("Pad", 1, 1, 4,
          "mode:constant|reflect|edge|wrap paddings<2!:ints pads@2<11!:ints value<11:float pads@11!:in1 "
          "value@11:in2 axes@18:in3",
          GS_ELEMENTS, 0, run_pad, NULL, from_data_or_padding),
    GS_OP("CenterCropPad", 18, 2, 2, "axes:ints", GS_NUMBERS | GS_ONLY(GS_BOOL), GS_OP_COPIES,
          run_center_crop_pad, NULL, gs_from_first_moved),
    GS_OP("DepthToSpace", 1, 1, 1, "blocksize!:int mode@11:DCR|CRD", GS_ELEMENTS, PERMUTES,
          run_depth_to_space, NULL, gs_from_first_moved),
    GS_OP("SpaceToDepth", 1, 1, 1, "blocksize!:int", GS_ELEMENTS, PERMUTES, run_space_to_depth, NULL,
          gs_from_first_moved),
    GS_OP("Trilu", 14, 1, 2, "upper:int", GS_NUMBERS | GS_ONLY(GS_BOOL), GS_OP_COPIES, run_trilu, NULL,
          gs_from_first_moved),
    {0},
};
