// Convolutions, as products of the weights and the image's windows laid out in columns.
#include "ops/table.h"
#include "ops/window.h"
#include "tensor/slice.h"

typedef struct unfolding {
  gs_walk walk;
  const void *from;
  void *to;
  gs_dtype dtype;
} unfolding;

static void unfold_planes(void *context, size_t first, size_t end) {
  const unfolding *job = context;
  const gs_walk *walk = &job->walk;
  size_t size = gs_dtype_size(job->dtype);
  for (size_t plane = first; plane < end; plane++) {
    const char *image = (const char *)job->from + plane * walk->pixels * size;
    char *columns = (char *)job->to + plane * walk->taps * walk->positions * size;
    memset(columns, 0, walk->taps * walk->positions * size);
    GS_EACH (stretch, *walk) {
      char *out = columns + (stretch->tap * walk->positions + stretch->position) * size;
      if (walk->step == 1)
        memcpy(out, image + stretch->pixel * size, stretch->count * size);
      else
        gs_copy_strided(out, image + stretch->pixel * size, size, GS_SHAPE((int64_t)stretch->count),
                        (const int64_t[]){(int64_t)walk->step});
    }
  }
}

static void fold_planes(void *context, size_t first, size_t end) {
  const unfolding *job = context;
  const gs_walk *walk = &job->walk;
  for (size_t plane = first; plane < end; plane++) {
    GS_EACH (stretch, *walk) {
      size_t from = (plane * walk->taps + stretch->tap) * walk->positions + stretch->position;
      size_t to = plane * walk->pixels + stretch->pixel;
      for (size_t i = 0; i < stretch->count; i++, from++, to += walk->step) {
        if (job->dtype == GS_FLOAT32)
          ((float *)job->to)[to] += ((const float *)job->from)[from];
        else
          ((double *)job->to)[to] += ((const double *)job->from)[from];
      }
    }
  }
}

// Sums columns of floats into images of `shape`.
static gs_tensor *fold(gs_call *call, const gs_window *window, const gs_tensor *columns,
                       const gs_shape *shape) {
  gs_tensor *images = gs_full(call, columns->dtype, shape, 0);
  if (images->count == 0) return images;
  unfolding job = {gs_window_walk(call, window), columns->data, images->data, images->dtype};
  gs_for_ranges(call->pool, gs_shape_span(shape, 0, 2), job.walk.taps * job.walk.positions, fold_planes,
                &job);
  return images;
}

static gs_status check_bias(gs_call *call, int64_t channels) {
  const gs_tensor *bias = gs_input(call, 2);
  GS_REQUIRE_SHAPE(call, bias, !bias || gs_shape_equal(&bias->shape, GS_SHAPE(channels)), "the bias",
                   "have a number for each output channel");
  return GS_OK;
}

static gs_tensor *add_bias(gs_call *call, gs_tensor *y) {
  gs_tensor *bias = gs_input(call, 2);
  if (!bias) return y;
  gs_shape shape = bias->shape;
  while (shape.rank + 1 < y->shape.rank) shape.dims[shape.rank++] = 1;
  return gs_do(call, "Add", y, gs_view(call, bias, &shape));
}

gs_status gs_convolution_of(gs_call *call, gs_convolution *out_convolution) {
  const gs_tensor *x = call->inputs[0], *w = call->inputs[1];
  gs_shape image = gs_spatial_shape(call, x), kernel = gs_spatial_shape(call, w);
  int64_t groups = out_convolution->groups = gs_argument_size(call, GS_NO_INPUT, "group", 1);
  GS_REQUIRE(call,
             x->shape.dims[1] % groups == 0 && x->shape.dims[1] / groups == w->shape.dims[1] &&
                 w->shape.dims[0] % groups == 0,
             "weights of shape %s with group %" PRId64 " do not fit an input of shape %s", GS_SHAPE_OF(w),
             groups, GS_SHAPE_OF(x));
  GS_TRY(gs_window_over(call, &image, &kernel, &out_convolution->window));
  out_convolution->shape =
      gs_planes_shape(call, x->shape.dims[0], w->shape.dims[0], &out_convolution->window.positions);
  return check_bias(call, w->shape.dims[0]);
}

static gs_status run_conv(gs_call *call) {
  gs_tensor *x = call->inputs[0], *w = call->inputs[1];
  gs_convolution conv;
  GS_TRY(gs_convolution_of(call, &conv));
  GS_TRY(gs_output(call, x->dtype, &conv.shape));
  gs_tensor *y = call->outputs[0];
  unfolding job = {.walk = gs_window_walk(call, &conv.window), .dtype = x->dtype};
  size_t channels = (size_t)x->shape.dims[1], images = (size_t)x->shape.dims[0];
  int64_t depth = (int64_t)gs_shape_span(&w->shape, 1, w->shape.rank);
  w = gs_view(call, w, GS_SHAPE(conv.groups, w->shape.dims[0] / conv.groups, depth));
  for (size_t image = 0, mark = call->temporaries.count; image < images; image++) {
    gs_tensor *columns = gs_new(call, x->dtype, GS_SHAPE(conv.groups, depth, (int64_t)job.walk.positions));
    GS_TRY(call->failure);
    job.from = gs_at(x, image * channels * job.walk.pixels);
    job.to = columns->data;
    gs_for_ranges(call->pool, channels, job.walk.taps * job.walk.positions, unfold_planes, &job);
    const gs_tensor *product = gs_do(call, "MatMul", w, columns);
    memcpy(gs_at(y, image * product->count), product->data, gs_tensor_bytes(product));
    gs_sweep(call, mark, NULL, 0);
  }
  return gs_give(call, 0, add_bias(call, y));
}

static gs_status run_conv_transpose(gs_call *call) {
  gs_tensor *x = call->inputs[0], *w = call->inputs[1];
  gs_shape positions = gs_spatial_shape(call, x), kernel = gs_spatial_shape(call, w);
  int64_t groups = gs_argument_size(call, GS_NO_INPUT, "group", 1), batch = x->shape.dims[0],
          channels = x->shape.dims[1];
  GS_REQUIRE(call, w->shape.dims[0] == channels && channels % groups == 0,
             "weights of shape %s with group %" PRId64 " do not fit an input of shape %s", GS_SHAPE_OF(w),
             groups, GS_SHAPE_OF(x));
  gs_window window;
  GS_TRY(gs_window_from(call, &positions, &kernel, &window));
  gs_shape shape = gs_planes_shape(call, batch, gs_times(call, w->shape.dims[1], groups), &window.image);
  GS_TRY(check_bias(call, shape.dims[1]));
  w = gs_view(call, w,
              GS_SHAPE(groups, channels / groups, (int64_t)gs_shape_span(&w->shape, 1, w->shape.rank)));
  x = gs_view(
      call, x,
      GS_SHAPE(batch, groups, channels / groups, (int64_t)gs_shape_span(&positions, 0, positions.rank)));
  gs_tensor *columns = gs_do(call, "MatMul", gs_permute(call, w, GS_SHAPE(0, 2, 1)), x);
  return gs_give(call, 0, add_bias(call, fold(call, &window, columns, &shape)));
}

static gs_status run_col2im(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  gs_shape image = gs_argument_shape(call, 1, NULL), kernel = gs_argument_shape(call, 2, NULL);
  gs_window window;
  GS_TRY(gs_window_over(call, &image, &kernel, &window));
  int64_t taps = (int64_t)gs_shape_span(&kernel, 0, kernel.rank);
  GS_REQUIRE_SHAPE(call, x,
                   x->shape.rank == 3 && x->shape.dims[1] % taps == 0 &&
                       (size_t)x->shape.dims[2] == gs_shape_span(&window.positions, 0, image.rank),
                   "the input", "have a column for each block of the image");
  gs_shape shape = gs_planes_shape(call, x->shape.dims[0], x->shape.dims[1] / taps, &image);
  call->results[0] = x->dtype;
  return gs_give(call, 0,
                 fold(call, &window, x->dtype == GS_FLOAT32 ? x : gs_as(call, x, GS_FLOAT64), &shape));
}

// Weights that lie over the padding come after the products, alone: a NaN times zero is still NaN.
static void from_window(gs_query *query) {
  gs_convolution conv;
  if (gs_convolution_of(query->call, &conv) != GS_OK) return;
  const gs_shape *w = &query->call->inputs[1]->shape;
  size_t taps = gs_shape_span(w, 2, w->rank), weight = (size_t)(query->index[1] * w->dims[1]) * taps;
  int64_t index[GS_MAX_RANK + 2] = {query->index[0],
                                    query->index[1] / (w->dims[0] / conv.groups) * w->dims[1]};
  for (int64_t channel = 0; channel < w->dims[1]; channel++, index[1]++) {
    for (size_t tap = 0; tap < taps; tap++, weight++) {
      if (!gs_window_pixel(&conv.window, query->index + 2, tap, index + 2)) continue;
      gs_source_add_at(query, 0, index);
      gs_source_add(query, 1, weight);
    }
  }
  for (size_t i = weight - (size_t)w->dims[1] * taps; i < weight; i++)
    if (!gs_window_pixel(&conv.window, query->index + 2, i % taps, index + 2)) gs_source_add(query, 1, i);
  gs_source_add_channel(query, 2);
}

static void from_overlapping_windows(gs_query *query) {
  gs_call *call = query->call;
  const gs_shape *w = &call->inputs[1]->shape;
  gs_shape positions = gs_spatial_shape(call, call->inputs[0]),
           kernel = gs_spatial_shape(call, call->inputs[1]);
  gs_window window;
  if (gs_window_from(call, &positions, &kernel, &window) != GS_OK) return;
  size_t taps = gs_shape_span(w, 2, w->rank);
  int64_t each = w->dims[0] / gs_attribute_int(call->node, "group", 1);
  int64_t index[GS_MAX_RANK + 2] = {query->index[0], query->index[1] / w->dims[1] * each};
  for (int64_t end = index[1] + each; index[1] < end; index[1]++) {
    for (size_t tap = 0; tap < taps; tap++) {
      if (!gs_window_position(&window, query->index + 2, tap, index + 2)) continue;
      gs_source_add_at(query, 0, index);
      gs_source_add(query, 1, (size_t)(index[1] * w->dims[1] + query->index[1] % w->dims[1]) * taps + tap);
    }
  }
  gs_source_add_channel(query, 2);
}

#define SAME_WIDE (GS_OP_WIDENS | GS_OP_ONE_TYPE)

const gs_op gs_ops_conv[] = {
    // int32 is for the quantised convolutions, which are composed from this one.
    GS_OP("Conv", 1, 2, 3, GS_CONV_SIGNATURE, GS_FLOATS | GS_ONLY(GS_INT32), SAME_WIDE, run_conv, NULL,
          from_window),
    GS_OP("ConvTranspose", 1, 2, 3, GS_CONV_SIGNATURE " output_padding:ints output_shape:ints", GS_FLOATS,
          SAME_WIDE, run_conv_transpose, NULL, from_overlapping_windows),
    GS_OP("Col2Im", 18, 3, 3, "strides:ints dilations:ints pads:ints", GS_NUMBERS, 0, run_col2im, NULL),
    {0},
};
