// Operators that read images between their pixels, all through one sampler, in float64.
#include "ops/interpolate.h"
#include "ops/table.h"
#include "ops/window.h"

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

typedef struct sampler {
  gs_shape image;
  int mode, padding;
  bool aligns_corners;
} sampler;

// Brings a coordinate into the image, unless the padding is zeros.
static double pad(const sampler *s, double at, double size) {
  if (s->padding == ZEROS) return at;
  double low = s->aligns_corners ? 0 : -0.5, span = size - 1 - 2 * low;
  if (s->padding == REFLECTION && span > 0) at = low + span - fabs(fmod(fabs(at - low), 2 * span) - span);
  return fmin(fmax(at, 0), size - 1);
}

// The value at `point`, whose coordinates are in pixels, from `axis` on.
static double sample(const sampler *s, const double *pixels, const double *point, size_t axis) {
  if (axis == s->image.rank) return *pixels;
  if (isnan(point[axis])) return NAN;
  double size = (double)s->image.dims[axis], at = s->mode == CUBIC ? point[axis] : pad(s, point[axis], size),
         sum = 0;
  double first = s->mode == NEAREST ? rint(at) : floor(at) - (s->mode == CUBIC);
  size_t stride = gs_shape_span(&s->image, axis + 1, s->image.rank);
  for (int k = 0; k < (s->mode == NEAREST ? 1 : s->mode == LINEAR ? 2 : 4); k++) {
    double distance = first + k - at, place = pad(s, first + k, size);
    double weight = s->mode == NEAREST  ? 1
                    : s->mode == LINEAR ? gs_linear_weight(distance)
                                        : gs_cubic_weight(distance, -0.75);
    if (weight != 0 && place >= 0 && place < size)
      sum += weight * sample(s, pixels + (size_t)place * stride, point, axis + 1);
  }
  return sum;
}

static const double *doubles(gs_call *call, size_t input) {
  return gs_as(call, call->inputs[input], GS_FLOAT64)->data;
}

static gs_status run_grid_sample(gs_call *call) {
  const gs_tensor *x = call->inputs[0], *grid = call->inputs[1];
  sampler s = {gs_spatial_shape(call, x), gs_argument_choice(call, "mode"),
               gs_argument_choice(call, "padding_mode"), gs_flag(call, "align_corners", false)};
  size_t rank = s.image.rank, channels = (size_t)x->shape.dims[1];
  GS_REQUIRE_SHAPE(call, grid,
                   grid->shape.rank == rank + 2 && grid->shape.dims[0] == x->shape.dims[0] &&
                       grid->shape.dims[rank + 1] == (int64_t)rank,
                   "the grid", "hold points for each image");
  gs_shape shape = x->shape;
  memcpy(shape.dims + 2, grid->shape.dims + 1, rank * sizeof(int64_t));
  const double *pixels = doubles(call, 0), *points = doubles(call, 1);
  GS_TRY(gs_output_in(call, GS_FLOAT64, &shape));
  size_t area = gs_shape_span(&s.image, 0, rank), count = gs_shape_span(&shape, 2, shape.rank);
  for (size_t i = 0; i < call->outputs[0]->count; i++) {
    double point[GS_MAX_RANK] = {0};
    for (size_t axis = 0; axis < rank; axis++) {
      double fraction = (points[(i / count / channels * count + i % count + 1) * rank - 1 - axis] + 1) / 2,
             size = (double)s.image.dims[axis];
      point[axis] = s.aligns_corners ? fraction * (size - 1) : fraction * size - 0.5;
    }
    ((double *)call->outputs[0]->data)[i] = sample(&s, pixels + i / count * area, point, 0);
  }
  return GS_OK;
}

static gs_status run_affine_grid(gs_call *call) {
  const gs_tensor *theta = call->inputs[0];
  gs_shape size = gs_argument_shape(call, 1, NULL), shape = size;
  int64_t rank = (int64_t)size.rank - 2;
  GS_REQUIRE_SHAPE(call, theta,
                   rank > 0 && gs_shape_equal(&theta->shape, GS_SHAPE(size.dims[0], rank, rank + 1)), "theta",
                   "be an affine matrix for each image");
  memcpy(shape.dims + 1, size.dims + 2, (size_t)rank * sizeof(int64_t));
  shape.dims[rank + 1] = rank;
  const double *matrices = doubles(call, 0);
  GS_TRY(gs_output_in(call, GS_FLOAT64, &shape));
  bool aligns_corners = gs_flag(call, "align_corners", false);
  for (size_t i = 0; i < call->outputs[0]->count; i++) {
    int64_t index[GS_MAX_RANK];
    gs_shape_unravel(&shape, i, index);
    const double *row = matrices + (index[0] * rank + index[rank + 1]) * (rank + 1);
    double sum = row[rank];
    for (int64_t k = 0; k < rank; k++) {
      double place = (double)index[rank - k], length = (double)shape.dims[rank - k];
      sum += row[k] * ((aligns_corners ? 2 * place / fmax(length - 1, 1) : (2 * place + 1) / length) - 1);
    }
    ((double *)call->outputs[0]->data)[i] = sum;
  }
  return GS_OK;
}

// One cell of a region of a plane. `box` is x1, y1, x2, y2, scaled to pixels; `cell` and `cells` are rows
// first.
typedef double region_pool(gs_call *call, const sampler *s, const double *pixels, const double *box,
                           const int64_t *cell, const int64_t *cells);

static double align_cell(gs_call *call, const sampler *s, const double *pixels, const double *box,
                         const int64_t *cell, const int64_t *cells) {
  bool shifted = call->node->opset >= 16 && !gs_argument_choice(call, "coordinate_transformation_mode");
  bool takes_max = gs_argument_choice(call, "mode");
  int64_t ratio = gs_attribute_int(call->node, "sampling_ratio", 0), samples[2];
  double start[2], size[2], result = takes_max ? -INFINITY : 0;
  for (size_t axis = 0; axis < 2; axis++) {
    double length = box[3 - axis] - box[1 - axis];
    size[axis] = (shifted ? length : fmax(length, 1)) / (double)cells[axis];
    start[axis] = box[1 - axis] - 0.5 * shifted + (double)cell[axis] * size[axis];
    samples[axis] = ratio > 0 ? ratio : gs_whole(call, fmax(ceil(size[axis]), 0));
    if (samples[axis] > 1 << 14) (void)gs_refuse(call, "a region needs too many samples");
  }
  for (int64_t i = 0; !call->failure && i < samples[0] * samples[1]; i++) {
    double point[2], value = 0;
    bool inside = true;
    for (size_t axis = 0; axis < 2; axis++) {
      point[axis] = start[axis] + ((double)(axis ? i % samples[1] : i / samples[1]) + 0.5) * size[axis] /
                                      (double)samples[axis];
      inside &= point[axis] >= -1 && point[axis] <= (double)s->image.dims[axis];
      point[axis] = pad(s, point[axis], (double)s->image.dims[axis]);
    }
    if (inside && !takes_max) result += sample(s, pixels, point, 0) / (double)(samples[0] * samples[1]);
    // ONNX takes the largest of the four weighted corners, and not of their sum.
    for (int k = 0; takes_max && k < 4; k++) {
      double corner[] = {floor(point[0]) + (k >> 1), floor(point[1]) + (k & 1)};
      if (inside)
        value = gs_linear_weight(corner[0] - point[0]) * gs_linear_weight(corner[1] - point[1]) *
                sample(s, pixels, corner, 0);
      if (value > result || isnan(value)) result = value;
    }
  }
  return result;
}

static double max_cell(gs_call *call, const sampler *s, const double *pixels, const double *box,
                       const int64_t *cell, const int64_t *cells) {
  (void)call;
  int64_t first[2], end[2];
  for (size_t axis = 0; axis < 2; axis++) {
    double start = round(box[1 - axis]), limit = (double)s->image.dims[axis];
    float size = (float)fmax(round(box[3 - axis]) - start + 1, 1) / (float)cells[axis];
    first[axis] = (int64_t)fmin(fmax(start + floorf((float)cell[axis] * size), 0), limit);
    end[axis] = (int64_t)fmin(fmax(start + ceilf((float)(cell[axis] + 1) * size), 0), limit);
  }
  double result = first[0] < end[0] && first[1] < end[1] ? -INFINITY : 0;
  for (int64_t row = first[0]; row < end[0]; row++)
    for (const double *p = pixels + row * s->image.dims[1] + first[1];
         p < pixels + row * s->image.dims[1] + end[1]; p++)
      if (*p > result || isnan(*p)) result = *p;
  return result;
}

static gs_status pool_regions(gs_call *call, gs_tensor *boxes, gs_tensor *owners, const gs_shape *cells,
                              region_pool *pool) {
  const gs_tensor *x = call->inputs[0];
  sampler s = {gs_spatial_shape(call, x), LINEAR, BORDER, true};
  GS_REQUIRE(call,
             s.image.rank == 2 && cells->rank == 2 &&
                 gs_shape_equal(&boxes->shape, GS_SHAPE((int64_t)owners->count, 4)),
             "it needs images, and an image's index and four coordinates for each region");
  const int64_t *images = gs_as(call, owners, GS_INT64)->data;
  const double *pixels = doubles(call, 0);
  boxes = gs_do_number(call, "Mul", gs_as(call, boxes, GS_FLOAT64),
                       gs_attribute_float(call->node, "spatial_scale", 1));
  gs_shape shape = gs_planes_shape(call, (int64_t)owners->count, x->shape.dims[1], cells);
  GS_TRY(gs_output_in(call, GS_FLOAT64, &shape));
  for (size_t i = 0; i < call->outputs[0]->count; i++) {
    int64_t index[GS_MAX_RANK];
    gs_shape_unravel(&shape, i, index);
    size_t plane =
        gs_index(call, images[index[0]], x->shape.dims[0]) * (size_t)shape.dims[1] + (size_t)index[1];
    GS_TRY(call->failure);
    ((double *)call->outputs[0]->data)[i] =
        pool(call, &s, pixels + plane * gs_shape_span(&s.image, 0, 2),
             (const double *)boxes->data + 4 * index[0], index + 2, cells->dims);
  }
  return GS_OK;
}

static gs_status run_roi_align(gs_call *call) {
  const gs_shape *cells = GS_SHAPE(gs_argument_size(call, GS_NO_INPUT, "output_height", 1),
                                   gs_argument_size(call, GS_NO_INPUT, "output_width", 1));
  return pool_regions(call, call->inputs[1], call->inputs[2], cells, align_cell);
}

static gs_status run_max_roi_pool(gs_call *call) {
  gs_shape cells = gs_argument_shape(call, GS_NO_INPUT, "pooled_shape");
  return pool_regions(call, gs_part(call, call->inputs[1], 1, 1, INT64_MAX),
                      gs_part(call, call->inputs[1], 1, 0, 1), &cells, max_cell);
}

// Samples each tap into a channel of its own, which leaves a convolution with one tap.
static gs_status run_deform_conv(gs_call *call) {
  enum { X, W, OFFSETS, BIAS, MASK };
  gs_tensor *x = call->inputs[X], *w = call->inputs[W];
  sampler s = {gs_spatial_shape(call, x), LINEAR, ZEROS, true};
  gs_shape kernel = gs_spatial_shape(call, w);
  gs_window window;
  GS_TRY(gs_window_over(call, &s.image, &kernel, &window));
  int64_t rank = (int64_t)kernel.rank, batch = x->shape.dims[0], channels = x->shape.dims[1];
  int64_t groups = gs_argument_size(call, GS_NO_INPUT, "offset_group", 1),
          taps = (int64_t)gs_shape_span(&kernel, 0, kernel.rank);
  int64_t count = (int64_t)gs_shape_span(&window.positions, 0, kernel.rank);
  GS_REQUIRE(call, channels % groups == 0, "the channels do not make %" PRId64 " offset groups", groups);
  gs_view(call, call->inputs[OFFSETS], GS_SHAPE(batch, groups, taps, rank, count));
  if (gs_input(call, MASK)) gs_view(call, call->inputs[MASK], GS_SHAPE(batch, groups, taps, count));
  const double *pixels = doubles(call, X), *offsets = doubles(call, OFFSETS),
               *mask = gs_input(call, MASK) ? doubles(call, MASK) : NULL;
  gs_tensor *columns = gs_new(call, GS_FLOAT64, GS_SHAPE(batch, gs_times(call, channels, taps), count));
  for (int64_t i = 0; i < (int64_t)columns->count; i++) {
    int64_t plane = i / count / taps, tap = i / count % taps,
            shared = plane / (channels / groups) * taps + tap, at[2][GS_MAX_RANK];
    gs_shape_unravel(&kernel, (size_t)tap, at[0]);
    gs_shape_unravel(&window.positions, (size_t)(i % count), at[1]);
    double point[GS_MAX_RANK] = {0};
    for (int64_t axis = 0; axis < rank; axis++)
      point[axis] = (double)(at[1][axis] * window.strides[axis] + at[0][axis] * window.dilations[axis] -
                             window.before[axis]) +
                    offsets[(shared * rank + axis) * count + i % count];
    ((double *)columns->data)[i] =
        sample(&s, pixels + (size_t)plane * gs_shape_span(&s.image, 0, kernel.rank), point, 0) *
        (mask ? mask[shared * count + i % count] : 1);
  }
  w = gs_view(call, w, GS_SHAPE(w->shape.dims[0], w->shape.dims[1] * taps, 1));
  gs_tensor *y = gs_do_with(call, "Conv", GS_WITH(GS_INT("group", gs_attribute_int(call->node, "group", 1))),
                            gs_as(call, columns, x->dtype), w, gs_input(call, BIAS));
  gs_shape shape = gs_planes_shape(call, batch, w->shape.dims[0], &window.positions);
  return gs_give(call, 0, gs_view(call, y, &shape));
}

const gs_op gs_ops_sample[] = {
    GS_OP("GridSample", 16, 2, 2,
          "mode<20:bilinear|nearest|bicubic mode@20:linear|nearest|cubic "
          "padding_mode:zeros|border|reflection align_corners:int",
          GS_NUMBERS, 0, run_grid_sample, NULL),
    GS_OP("AffineGrid", 20, 2, 2, "align_corners:int", GS_FLOATS, 0, run_affine_grid, NULL),
    GS_OP("RoiAlign", 10, 3, 3,
          "mode:avg|max output_height:int output_width:int sampling_ratio:int spatial_scale:float "
          "coordinate_transformation_mode@16:half_pixel|output_half_pixel",
          GS_FLOATS, 0, run_roi_align, NULL),
    GS_OP("MaxRoiPool", 1, 2, 2, "pooled_shape!:ints spatial_scale:float", GS_FLOATS, 0, run_max_roi_pool,
          NULL),
    GS_OP("DeformConv", 19, 3, 5,
          "kernel_shape:ints strides:ints dilations:ints pads:ints group:int offset_group:int", GS_FLOATS,
          GS_OP_WIDENS, run_deform_conv, NULL),
    {0},
};
