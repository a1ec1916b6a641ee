// Pools. A NaN anywhere in a window is that window's result.
#include "ops/table.h"
#include "ops/window.h"

typedef struct pooling {
  gs_walk walk;
  bool takes_max;  // or else the sum
  const void *from;
  void *to;
} pooling;

#define GS_FLOATS_ONLY
#define GS_TEMPLATE "ops/pooling.inc"
#include "ops/each_type.inc"

static gs_status pool_window(gs_call *call, gs_window *out_window) {
  gs_shape image = gs_spatial_shape(call, call->inputs[0]),
           kernel = gs_argument_shape(call, GS_NO_INPUT, "kernel_shape");
  return gs_window_over(call, &image, &kernel, out_window);
}

static gs_tensor *pool_once(gs_call *call, const gs_window *window, const gs_tensor *x, bool takes_max) {
  static void (*const kernels[])(void *, size_t, size_t) = GS_FOR_FLOATS(pool_planes);
  gs_shape shape = gs_planes_shape(call, x->shape.dims[0], x->shape.dims[1], &window->positions);
  gs_tensor *y = gs_new(call, x->dtype, &shape);
  if (y->count == 0) return y;
  pooling job = {gs_window_walk(call, window), takes_max, x->data, y->data};
  gs_for_ranges(call->pool, gs_shape_span(&shape, 0, 2), job.walk.taps * job.walk.positions,
                kernels[x->dtype == GS_FLOAT64], &job);
  return y;
}

// Sums and maxima can be taken an axis at a time, which leaves fewer taps for the last, where the reads are
// strided.
static gs_tensor *pool(gs_call *call, const gs_window *window, gs_tensor *x, bool takes_max) {
  gs_window pass = {.image = window->image, .kernel.rank = window->image.rank, .positions = window->image};
  for (size_t axis = 0; axis < window->image.rank && !call->failure; axis++) {
    for (size_t i = 0; i < window->image.rank; i++) {
      pass.kernel.dims[i] = i == axis ? window->kernel.dims[i] : 1;
      pass.strides[i] = i == axis ? window->strides[i] : 1;
      pass.dilations[i] = window->dilations[i];
      pass.before[i] = i == axis ? window->before[i] : 0;
    }
    pass.positions.dims[axis] = window->positions.dims[axis];
    x = pool_once(call, &pass, x, takes_max);
    pass.image = pass.positions;
  }
  return x;
}

static int64_t column_major(const gs_shape *image, size_t pixel) {
  int64_t index[GS_MAX_RANK], offset = 0;
  gs_shape_unravel(image, pixel, index);
  for (size_t axis = image->rank; axis--;) offset = offset * image->dims[axis] + index[axis];
  return offset;
}

// The first place in each window that holds its maximum.
static gs_tensor *find_maxima(gs_call *call, const gs_window *window, gs_tensor *x, gs_tensor *y) {
  const double *pixels = gs_as(call, x, GS_FLOAT64)->data, *maxima = gs_as(call, y, GS_FLOAT64)->data;
  gs_walk walk = gs_window_walk(call, window);
  gs_tensor *indices = gs_full(call, GS_INT64, &y->shape, -1);
  bool by_columns = gs_flag(call, "storage_order", false);
  for (size_t plane = 0; plane * walk.positions < indices->count; plane++) {
    GS_EACH (stretch, walk) {
      for (size_t i = 0; i < stretch->count; i++) {
        size_t at = plane * walk.positions + stretch->position + i, pixel = stretch->pixel + i * walk.step;
        int64_t *index = (int64_t *)indices->data + at;
        double value = pixels[plane * walk.pixels + pixel];
        if (*index < 0 && (value == maxima[at] || isnan(value)))
          *index = (int64_t)(plane * walk.pixels) +
                   (by_columns ? column_major(&window->image, pixel) : (int64_t)pixel);
      }
    }
  }
  return indices;
}

static gs_status run_max_pool(gs_call *call) {
  gs_window window;
  GS_TRY(pool_window(call, &window));
  gs_tensor *x = call->inputs[0];
  call->results[0] = x->dtype;
  if (x->dtype != GS_FLOAT64) x = gs_as(call, x, GS_FLOAT32);
  gs_tensor *y = pool(call, &window, x, true);
  GS_TRY(gs_give(call, 0, y));
  return gs_wants(call, 1) ? gs_give(call, 1, find_maxima(call, &window, x, y)) : GS_OK;
}

static gs_status run_average_pool(gs_call *call) {
  gs_window window;
  GS_TRY(pool_window(call, &window));
  gs_tensor *sums = pool(call, &window, call->inputs[0], false);
  if (sums->count == 0) return gs_give(call, 0, sums);
  // Pooling ones counts each window's elements. Padding counts by becoming part of the image.
  for (size_t axis = 0; axis < window.image.rank && gs_flag(call, "count_include_pad", false); axis++) {
    window.image.dims[axis] += window.before[axis] + window.after[axis];
    window.before[axis] = 0;
  }
  gs_shape plane = gs_planes_shape(call, 1, 1, &window.image);
  return gs_give(call, 0,
                 gs_do(call, "Div", sums, pool(call, &window, gs_full(call, sums->dtype, &plane, 1), false)));
}

static double norm_order(const gs_call *call) {
  return gs_attribute_float(call->node, "p", (float)gs_attribute_int(call->node, "p", 2));
}

static gs_tensor *powers(gs_call *call) {
  return gs_do_number(call, "Pow", gs_do(call, "Abs", call->inputs[0]), norm_order(call));
}

static gs_status run_lp_pool(gs_call *call) {
  gs_window window;
  GS_TRY(pool_window(call, &window));
  return gs_give(call, 0,
                 gs_do_number(call, "Pow", pool(call, &window, powers(call), false), 1 / norm_order(call)));
}

static gs_tensor *reduce_planes(gs_call *call, const char *op, gs_tensor *x) {
  gs_shape axes = gs_spatial_shape(call, x);
  for (size_t i = 0; i < axes.rank; i++) axes.dims[i] = (int64_t)i + 2;
  return gs_do(call, op, x, gs_list(call, &axes));
}

static gs_status run_global_pool(gs_call *call) {
  return gs_give(call, 0, reduce_planes(call, call->op->detail, call->inputs[0]));
}

static gs_status run_global_lp_pool(gs_call *call) {
  return gs_give(
      call, 0,
      gs_do_number(call, "Pow", reduce_planes(call, "ReduceSum", powers(call)), 1 / norm_order(call)));
}

// The indices count in the output, whose shape is given or else is the least that the window implies.
static gs_status run_max_unpool(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  gs_shape positions = gs_spatial_shape(call, x),
           kernel = gs_argument_shape(call, GS_NO_INPUT, "kernel_shape");
  gs_window window;
  GS_TRY(gs_window_from(call, &positions, &kernel, &window));
  gs_shape shape = gs_input(call, 2)
                       ? gs_argument_shape(call, 2, NULL)
                       : gs_planes_shape(call, x->shape.dims[0], x->shape.dims[1], &window.image);
  gs_tensor *y = gs_full(call, x->dtype, &shape, 0);
  const gs_shape *flat = GS_SHAPE((int64_t)x->count);
  y = gs_do(call, "ScatterElements", gs_view(call, y, GS_SHAPE((int64_t)y->count)),
            gs_view(call, call->inputs[1], flat), gs_view(call, x, flat));
  return gs_give(call, 0, gs_view(call, y, &shape));
}

static void from_window(gs_query *query) {
  gs_window window;
  if (pool_window(query->call, &window) != GS_OK) return;
  int64_t index[GS_MAX_RANK + 2] = {query->index[0], query->index[1]};
  for (size_t tap = 0; tap < gs_shape_span(&window.kernel, 0, window.kernel.rank); tap++)
    if (gs_window_pixel(&window, query->index + 2, tap, index + 2)) gs_source_add_at(query, 0, index);
}

static void from_plane(gs_query *query) {
  gs_source_add_reduced(query, gs_axes_between(2, query->shape->rank));
}

const gs_op gs_ops_pooling[] = {
    GS_OP("MaxPool", 1, 1, 1,
          GS_WINDOW_SIGNATURE
          " kernel_shape!:ints dilations@10:ints ceil_mode@10:int storage_order@8:int Indices@8:out1",
          GS_FLOATS | GS_ONLY(GS_INT8) | GS_ONLY(GS_UINT8), 0, run_max_pool, NULL, from_window),
    GS_OP("AveragePool", 1, 1, 1,
          GS_WINDOW_SIGNATURE
          " kernel_shape!:ints dilations@19:ints ceil_mode@10:int count_include_pad@7:int",
          GS_FLOATS, GS_OP_WIDENS, run_average_pool, NULL, from_window),
    GS_OP("LpPool", 1, 1, 1,
          GS_WINDOW_SIGNATURE
          " kernel_shape<2:ints kernel_shape@2!:ints dilations@18:ints ceil_mode@18:int p<2:float "
          "p@2:int",
          GS_FLOATS, GS_OP_WIDENS, run_lp_pool, NULL, from_window),
    GS_OP("GlobalAveragePool", 1, 1, 1, "", GS_FLOATS, 0, run_global_pool, "ReduceMean", from_plane),
    GS_OP("GlobalMaxPool", 1, 1, 1, "", GS_FLOATS, 0, run_global_pool, "ReduceMax", from_plane),
    GS_OP("GlobalLpPool", 1, 1, 1, "p<2:float p@2:int", GS_FLOATS, GS_OP_WIDENS, run_global_lp_pool, NULL,
          from_plane),
    GS_OP("MaxUnpool", 9, 2, 3, "kernel_shape!:ints strides:ints pads:ints", GS_FLOATS, GS_OP_COPIES,
          run_max_unpool, NULL, gs_from_first_moved),
    {0},
};
