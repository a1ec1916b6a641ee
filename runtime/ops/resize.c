// Resize and Upsample, an axis at a time.
#include "ops/interpolate.h"
#include "ops/kernel.h"
#include "ops/table.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, CROP, TF_NEAREST };
enum { HALF_DOWN, HALF_UP, FLOOR, CEIL };

typedef struct resizing {
  int mode, coordinates, rounding;
  struct axis_plan {
    int64_t from, to;
    double scale, start, end;  // the last two are fractions of the input
  } axes[GS_MAX_RANK];
} resizing;

static gs_tensor *given(gs_call *call, size_t input) {
  return gs_input(call, input) && call->inputs[input]->count ? gs_as(call, call->inputs[input], GS_FLOAT64)
                                                             : NULL;
}

static gs_tensor *scales_of(gs_call *call) {
  const gs_attribute *list = gs_attribute_find(call->node, "scales", GS_ATTRIBUTE_FLOATS);
  if (!list) return given(call, call->node->opset < 11 ? 1 : 2);
  return gs_as(call, gs_copy_of(call, GS_FLOAT32, GS_SHAPE((int64_t)list->count), list->floats), GS_FLOAT64);
}

static gs_status plan_resize(gs_call *call, resizing *plan) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  const gs_shape *shape = &call->inputs[0]->shape;
  bool old = call->node->opset < 11;
  plan->mode = gs_argument_choice(call, "mode");
  plan->rounding = old ? FLOOR : gs_argument_choice(call, "nearest_mode");
  plan->coordinates = old ? ASYMMETRIC : gs_argument_choice(call, "coordinate_transformation_mode");
  int policy = gs_argument_choice(call, "keep_aspect_ratio_policy");
  const gs_tensor *sizes = given(call, 3), *asked = sizes ? sizes : scales_of(call),
                  *roi = plan->coordinates == CROP ? given(call, 1) : NULL;
  gs_integers named = gs_argument_integers(call, GS_NO_INPUT, "axes");
  gs_axes_of(call, named, shape->rank);
  size_t count = named.count ? named.count : shape->rank;
  GS_REQUIRE(call, asked && asked->count == count && (!roi || roi->count == 2 * count),
             "it needs a scale or size, and any roi, for each of %zu axes", count);
  for (size_t axis = 0; axis < shape->rank; axis++)
    plan->axes[axis] = (struct axis_plan){shape->dims[axis], shape->dims[axis], 1, 0, 1};

  const double *numbers = asked->data;
  double common = NAN;
  for (size_t i = 0; sizes && policy != STRETCH && i < count; i++) {
    double scale =
        numbers[i] / (double)shape->dims[named.count ? gs_axis(call, named.items[i], shape->rank) : i];
    common = policy == NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
  }
  for (size_t i = 0; i < count; i++) {
    struct axis_plan *axis = &plan->axes[named.count ? gs_axis(call, named.items[i], shape->rank) : i];
    double from = (double)axis->from;
    if (roi) axis->start = ((const double *)roi->data)[i], axis->end = ((const double *)roi->data)[count + i];
    axis->scale = !sizes ? numbers[i] : isnan(common) ? numbers[i] / from : common;
    axis->to = gs_whole(call, !sizes          ? (float)(from * axis->scale)
                              : isnan(common) ? numbers[i]
                                              : from * common + 0.5);
    GS_REQUIRE(call, axis->to == 0 || (axis->to > 0 && axis->from > 0),
               "an axis of size %" PRId64 " cannot become %" PRId64, axis->from, axis->to);
  }
  return GS_OK;
}

static double source_of(const resizing *plan, const struct axis_plan *axis, double place) {
  double last = (double)axis->from - 1, width = axis->scale * (double)axis->from;
  double corner = place / axis->scale, centre = (place + 0.5) / axis->scale;
  // A scale such as 0.7 is inexact in float32, and only arithmetic in float32 finds the ties that it meant.
  if (plan->mode == NEAREST) corner = (float)corner, centre = (float)centre;
  switch (plan->coordinates) {
  case SYMMETRIC: return centre - 0.5 + (double)axis->from / 2 * (1 - (double)axis->to / width);
  case PYTORCH: return axis->to > 1 ? centre - 0.5 : 0;
  case ALIGN_CORNERS: return axis->to > 1 ? place * last / ((double)axis->to - 1) : 0;
  case ASYMMETRIC: return corner;
  case TF_NEAREST: return centre;
  case CROP:
    if (axis->to == 1) return (axis->start + axis->end) / 2 * last;
    return axis->start * last + place * (axis->end - axis->start) * last / ((double)axis->to - 1);
  default: return centre - 0.5;
  }
}

// For each place in the output, `count` places in the input and their weights. A place outside a crop has -1.
typedef struct taps {
  size_t count;
  int64_t *places;
  double *weights;
} taps;

static taps taps_along(gs_call *call, const resizing *plan, const struct axis_plan *axis) {
  double last = (double)axis->from - 1, a = gs_attribute_float(call->node, "cubic_coeff_a", -0.75f);
  double squeeze = gs_flag(call, "antialias", false) && axis->to ? fmin(axis->scale, 1) : 1;
  double reach = ceil(plan->mode / squeeze);
  taps t = {.count = plan->mode == NEAREST ? 1 : 2 * (size_t)gs_whole(call, reach)};
  t.places = gs_scratch(call, (size_t)axis->to, t.count * sizeof *t.places);
  t.weights = gs_scratch(call, (size_t)axis->to, t.count * sizeof *t.weights);
  bool excludes_outside = gs_flag(call, "exclude_outside", false);
  for (size_t i = 0; i < (size_t)axis->to && !call->failure; i++) {
    double source = source_of(plan, axis, (double)i), total = 0, *weights = t.weights + i * t.count;
    double nearest[] = {[HALF_DOWN] = ceil(source - 0.5),
                        [HALF_UP] = floor(source + 0.5),
                        [FLOOR] = floor(source),
                        [CEIL] = ceil(source)};
    bool cropped = plan->coordinates == CROP && !(source >= 0 && source <= last);
    for (size_t k = 0; k < t.count; k++) {
      double place = plan->mode == NEAREST ? nearest[plan->rounding] : floor(source) - reach + 1 + (double)k;
      double distance = (place - source) * squeeze, inside = fmin(fmax(place, 0), last);
      t.places[i * t.count + k] = cropped ? -1 : (int64_t)inside;
      if (inside == place || !excludes_outside)
        total += weights[k] = plan->mode == CUBIC ? gs_cubic_weight(distance, a) : gs_linear_weight(distance);
    }
    for (size_t k = 0; k < t.count; k++) weights[k] = plan->mode == NEAREST ? 1 : weights[k] / total;
  }
  return t;
}

static gs_tensor *interpolate(gs_call *call, gs_tensor *x, size_t axis, int64_t size, const taps *t,
                              double outside) {
  gs_shape shape = x->shape;
  shape.dims[axis] = size;
  gs_tensor *y = gs_full(call, GS_FLOAT64, &shape, 0);
  size_t inner = y->count ? gs_shape_span(&shape, axis + 1, shape.rank) : 1;
  for (size_t row = 0; row < y->count / inner; row++) {
    double *out = (double *)y->data + row * inner;
    const double *block = (const double *)x->data + row / (size_t)size * (size_t)x->shape.dims[axis] * inner;
    size_t first = row % (size_t)size * t->count;
    if (t->places[first] < 0) gs_fill(out, &outside, sizeof outside, inner);
    for (size_t k = first; t->places[first] >= 0 && k < first + t->count; k++)
      for (size_t i = 0; t->weights[k] != 0 && i < inner; i++)
        out[i] += t->weights[k] * block[(size_t)t->places[k] * inner + i];
  }
  return y;
}

static gs_status run_resize(gs_call *call) {
  resizing plan = {0};
  GS_TRY(plan_resize(call, &plan));
  gs_tensor *y = call->inputs[0];
  double outside = gs_attribute_float(call->node, "extrapolation_value", 0);
  gs_dtype dtype = call->results[0] = y->dtype;
  for (size_t axis = y->shape.rank; axis-- && !call->failure;) {
    const struct axis_plan *along = &plan.axes[axis];
    if (along->to == along->from && along->scale == 1 && along->start == 0 && along->end == 1) continue;
    taps t = taps_along(call, &plan, along);
    y = plan.mode == NEAREST ? gs_take(call, y, axis, (gs_integers){t.places, (size_t)along->to},
                                       gs_scalar(call, dtype, outside)->data)
                             : interpolate(call, gs_as(call, y, GS_FLOAT64), axis, along->to, &t, outside);
  }
  if (y->dtype == dtype || gs_dtype_is_float(dtype)) return gs_give(call, 0, y);
  return gs_give(
      call, 0,
      gs_do(call, "Clip", gs_do(call, "Round", y), gs_scalar(call, GS_FLOAT64, gs_dtype_table[dtype].lowest),
            gs_scalar(call, GS_FLOAT64, gs_dtype_table[dtype].highest)));
}

// Adds the taps along `axis` and those after it.
static void add_taps(gs_query *query, const taps *all, size_t axis, int64_t *index) {
  if (axis == query->shape->rank) {
    gs_source_add_at(query, 0, index);
    return;
  }
  const taps *t = &all[axis];
  for (size_t k = (size_t)query->index[axis] * t->count, end = k + t->count; k < end; k++)
    if ((index[axis] = t->places[k]) >= 0 && t->weights[k] != 0) add_taps(query, all, axis + 1, index);
}

static void from_taps(gs_query *query) {
  resizing plan = {0};
  taps all[GS_MAX_RANK];
  if (plan_resize(query->call, &plan) != GS_OK) return;
  for (size_t axis = 0; axis < query->shape->rank; axis++)
    all[axis] = taps_along(query->call, &plan, &plan.axes[axis]);
  if (!query->call->failure) add_taps(query, all, 0, (int64_t[GS_MAX_RANK]){0});
  query->sources->is_copy = plan.mode == NEAREST || !query->sources->elements.count;
}

#define RESIZE                                                                                          \
  "scales<11!:in1 roi@11<13!:in1 scales@11<13!:in2 roi@13:in1 scales@13:in2 sizes@11:in3 "              \
  "mode:nearest|linear|cubic nearest_mode@11:round_prefer_floor|round_prefer_ceil|floor|ceil "          \
  "coordinate_transformation_mode@11:half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|" \
  "asymmetric|tf_crop_and_resize|tf_half_pixel_for_nn "                                                 \
  "cubic_coeff_a@11:float exclude_outside@11:int extrapolation_value@11:float "                         \
  "axes@18:ints antialias@18:int keep_aspect_ratio_policy@18:stretch|not_larger|not_smaller"

const gs_op gs_ops_resize[] = {
    GS_OP("Resize", 10, 1, 4, RESIZE, GS_NUMBERS | GS_ONLY(GS_BOOL), 0, run_resize, NULL, from_taps),
    GS_OP_IN(NULL, "Upsample", 7, 9, 1, 2, "mode:nearest|linear scales<9!:floats scales@9!:in1",
             GS_NUMBERS | GS_ONLY(GS_BOOL), 0, run_resize, NULL, from_taps),
    {0},
};
