// Softmax and the normalisations.
#include "ops/reduction.h"
#include "ops/table.h"
#include "ops/vector_math.h"

typedef struct standardizing {
  bool centred;
  float epsilon;
  const void *scale, *bias;  // a row of each, or neither
} standardizing;

#define GS_FLOATS_ONLY
#define GS_TEMPLATE "ops/normalize.inc"
#include "ops/each_type.inc"

// Before opset 13, all the axes from the one named count as one.
static gs_axes softmax_axes(gs_call *call) {
  size_t rank = call->inputs[0]->shape.rank;
  if (call->node->opset >= 13) return 1u << gs_argument_axis(call, -1, rank);
  return gs_axes_between(gs_argument_axis(call, rank > 1, rank), rank);
}

static gs_status run_softmax(gs_call *call) {
  static gs_row_kernel *const kernels[] = GS_FOR_FLOATS(softmax);
  gs_tensor *x = call->inputs[0];
  gs_row_kernel *kernel = kernels[x->dtype == GS_FLOAT64];
  return gs_give(call, 0, gs_map_rows(call, x, softmax_axes(call), kernel, call->op->detail));
}

static gs_status run_hardmax(gs_call *call) {
  gs_axes axes = softmax_axes(call);
  gs_tensor *x = gs_axes_to_end(call, call->inputs[0], axes);
  if (x->count == 0) return gs_give(call, 0, call->inputs[0]);
  gs_tensor *rows = gs_do_with(call, "Flatten", GS_WITH(GS_INT("axis", -__builtin_popcount(axes))), x);
  const gs_tensor *peaks = gs_do_with(call, "ArgMax", GS_WITH(GS_INT("axis", 1)), rows);
  gs_tensor *y = gs_full(call, x->dtype, &x->shape, 0);
  GS_TRY(call->failure);
  for (size_t row = 0; row < peaks->count; row++)
    gs_element_set(y->dtype, y->data, row * (size_t)rows->shape.dims[1] + ((const size_t *)peaks->data)[row],
                   1);
  return gs_give(call, 0, gs_axes_from_end(call, y, axes));
}

static float epsilon_of(const gs_call *call) { return gs_attribute_float(call->node, "epsilon", 1e-5f); }

static gs_tensor *standardize(gs_call *call, gs_tensor *x, size_t first_axis, standardizing how) {
  static gs_row_kernel *const kernels[] = GS_FOR_FLOATS(standardize);
  how.epsilon = epsilon_of(call);
  gs_tensor *wide = gs_in_precision(call, x, "stash_type");
  gs_axes axes = gs_axes_between(first_axis, x->shape.rank);
  return gs_as(call, gs_map_rows(call, wide, axes, kernels[wide->dtype == GS_FLOAT64], &how), x->dtype);
}

static gs_tensor *scale_and_shift(gs_call *call, gs_tensor *x, gs_tensor *scale, gs_tensor *bias) {
  gs_tensor *y = gs_do(call, "Mul", x, gs_as(call, scale, x->dtype));
  if (bias) y = gs_do(call, "Add", y, gs_as(call, bias, x->dtype));
  if (!gs_shape_equal(&y->shape, &x->shape))
    (void)gs_refuse(call, "the scale or bias does not broadcast to %s", GS_SHAPE_OF(x));
  return y;
}

static gs_tensor *mean_over(gs_call *call, gs_tensor *x, gs_axes axes) {
  gs_shape list = {0};
  for (size_t axis = 0; axis < GS_MAX_RANK; axis++)
    if (axes >> axis & 1) list.dims[list.rank++] = (int64_t)axis;
  return gs_do(call, "ReduceMean", x, gs_list(call, &list));
}

static gs_tensor *variance_over(gs_call *call, gs_tensor *x, gs_tensor *mean, gs_axes axes) {
  return mean_over(call, gs_do_number(call, "Pow", gs_do(call, "Sub", x, mean), 2), axes);
}

static gs_tensor *deviation_from(gs_call *call, gs_tensor *variance) {
  return gs_do(call, "Sqrt", gs_do_number(call, "Add", variance, epsilon_of(call)));
}

static bool is_one_row(const gs_tensor *tensor, const gs_tensor *x, size_t axis) {
  return tensor && tensor->dtype == x->dtype && tensor->shape.rank == x->shape.rank - axis &&
         !memcmp(tensor->shape.dims, x->shape.dims + axis, tensor->shape.rank * sizeof(int64_t));
}

static gs_status run_layer_normalization(gs_call *call) {
  gs_tensor *x = call->inputs[0], *scale = call->inputs[1], *bias = gs_input(call, 2);
  size_t axis = gs_argument_axis(call, -1, x->shape.rank);
  standardizing how = {.centred = *(const bool *)call->op->detail};
  gs_tensor *wide = gs_in_precision(call, x, "stash_type");
  if (is_one_row(scale, wide, axis) && is_one_row(bias, wide, axis))
    how.scale = scale->data, how.bias = bias->data;
  gs_tensor *y = standardize(call, x, axis, how);
  GS_TRY(gs_give(call, 0, how.scale ? y : scale_and_shift(call, y, scale, bias)));
  if (!how.centred) call->results[0] = call->stored[1]->dtype;
  if (call->output_count == 1) return GS_OK;

  gs_axes axes = gs_axes_between(axis, x->shape.rank);
  gs_tensor *mean = how.centred ? mean_over(call, wide, axes) : gs_scalar(call, wide->dtype, 0);
  call->results[1] = call->results[2] = gs_argument_dtype(call, "stash_type", GS_FLOAT32, GS_FLOATS);
  if (how.centred) GS_TRY(gs_give(call, 1, mean));
  return gs_give(call, 1 + how.centred,
                 gs_do(call, "Reciprocal", deviation_from(call, variance_over(call, wide, mean, axes))));
}

// Aligns an input with axis 1 of `x`, and the axes after it.
static gs_tensor *per_channel(gs_call *call, size_t input, const gs_tensor *x) {
  gs_shape shape = call->inputs[input]->shape;
  while (shape.rank + 1 < x->shape.rank) shape.dims[shape.rank++] = 1;
  return gs_as(call, gs_view(call, call->inputs[input], &shape), x->dtype);
}

static gs_status run_group_normalization(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  GS_REQUIRE_SHAPE(call, x, x->shape.rank >= 2, "the input", "have channels");
  bool by_instance = *(const bool *)call->op->detail;
  int64_t channels = x->shape.dims[1],
          groups = by_instance ? channels : gs_argument_size(call, GS_NO_INPUT, "num_groups", 0);
  if (x->count == 0) return gs_give(call, 0, x);
  GS_REQUIRE(call, channels % groups == 0, "%" PRId64 " channels do not make %" PRId64 " groups", channels,
             groups);
  int64_t size = (int64_t)gs_shape_span(&x->shape, 1, x->shape.rank) / groups;
  gs_tensor *y = standardize(call, gs_view(call, x, GS_SHAPE(x->shape.dims[0], groups, size)), 2,
                             (standardizing){.centred = true});
  // Before opset 21 the scale and bias are for each group.
  if (by_instance || call->node->opset >= 21) y = gs_view(call, y, &x->shape);
  y = scale_and_shift(call, y, per_channel(call, 1, y), per_channel(call, 2, y));
  return gs_give(call, 0, gs_view(call, y, &x->shape));
}

static gs_status give_running_average(gs_call *call, size_t output, size_t input, gs_tensor *current) {
  gs_tensor *before = gs_as(call, call->inputs[input], current->dtype);
  float momentum = gs_attribute_float(call->node, "momentum", 0.9f);
  call->results[output] = call->stored[input]->dtype;
  current = gs_do_number(call, "Mul", gs_view(call, current, &before->shape), 1 - momentum);
  return gs_give(call, output, gs_do(call, "Add", gs_do_number(call, "Mul", before, momentum), current));
}

static bool is_training(const gs_call *call) {
  if (call->node->opset >= 14) return gs_flag(call, "training_mode", false);
  return !gs_flag(call, "is_test", call->output_count == 1);
}

static gs_axes batch_axes(const gs_call *call) {
  gs_axes axes = gs_axes_between(0, call->inputs[0]->shape.rank);
  return axes & (gs_flag(call, "spatial", true) ? ~2u : 1u);
}

static gs_status run_batch_normalization(gs_call *call) {
  gs_tensor *x = call->inputs[0], *mean = per_channel(call, 3, x), *variance = per_channel(call, 4, x);
  if (is_training(call)) {
    gs_axes axes = batch_axes(call);
    mean = mean_over(call, x, axes);
    variance = variance_over(call, x, mean, axes);
    GS_TRY(give_running_average(call, 1, 3, mean));
    GS_TRY(give_running_average(call, 2, 4, variance));
    GS_TRY(gs_give(call, 3, gs_view(call, mean, &call->inputs[3]->shape)));
    GS_TRY(gs_give(call, 4, gs_view(call, variance, &call->inputs[4]->shape)));
  }
  gs_tensor *scale = gs_do(call, "Div", per_channel(call, 1, x), deviation_from(call, variance));
  gs_tensor *bias = gs_do(call, "Sub", per_channel(call, 2, x), gs_do(call, "Mul", mean, scale));
  return gs_give(call, 0, scale_and_shift(call, x, scale, bias));
}

static gs_axes mean_variance_axes(gs_call *call) {
  gs_integers named = gs_argument_integers(call, GS_NO_INPUT, "axes");
  return gs_axes_of(call, named.items ? named : (gs_integers){(const int64_t[]){0, 2, 3}, 3},
                    call->inputs[0]->shape.rank);
}

static gs_status run_mean_variance_normalization(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  gs_axes axes = mean_variance_axes(call);
  gs_tensor *mean = mean_over(call, x, axes);
  gs_tensor *deviation = gs_do(call, "Sqrt", variance_over(call, x, mean, axes));
  return gs_give(call, 0,
                 gs_do(call, "Div", gs_do(call, "Sub", x, mean), gs_do_number(call, "Add", deviation, 1e-9)));
}

static gs_status run_lp_normalization(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  int64_t p = gs_attribute_int(call->node, "p", 2), axis = gs_attribute_int(call->node, "axis", -1);
  GS_REQUIRE(call, p == 1 || p == 2, "p is %" PRId64 ", and must be 1 or 2", p);
  gs_tensor *norm = gs_do(call, p == 1 ? "ReduceL1" : "ReduceL2", x, GS_LIST(call, axis));
  gs_tensor *is_zero = gs_do_number(call, "Equal", norm, 0);
  return gs_give(call, 0, gs_do(call, "Where", is_zero, x, gs_do(call, "Div", x, norm)));
}

// The mean square of neighbouring channels is an average pool along that axis.
static gs_status run_lrn(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  int64_t size = gs_argument_size(call, GS_NO_INPUT, "size", 0);
  GS_REQUIRE_SHAPE(call, x, x->shape.rank >= 2, "the input", "have channels");
  int64_t area = (int64_t)gs_shape_span(&x->shape, 2, x->shape.rank);
  int64_t kernel[] = {size, 1}, pads[] = {(size - 1) / 2, 0, size / 2, 0};
  gs_tensor *y =
      gs_view(call, gs_do(call, "Mul", x, x), GS_SHAPE(x->shape.dims[0], 1, x->shape.dims[1], area));
  y = gs_do_with(
      call, "AveragePool",
      GS_WITH(GS_INTS("kernel_shape", kernel, 2), GS_INTS("pads", pads, 4), GS_INT("count_include_pad", 1)),
      y);
  y = gs_do_number(call, "Mul", y, gs_attribute_float(call->node, "alpha", 1e-4f));
  y = gs_do_number(call, "Add", y, gs_attribute_float(call->node, "bias", 1));
  y = gs_do_number(call, "Pow", y, gs_attribute_float(call->node, "beta", 0.75f));
  return gs_give(call, 0, gs_do(call, "Div", x, gs_view(call, y, &x->shape)));
}

static void add_own_group(gs_query *query, gs_axes axes) {
  gs_source_add_group(query, query->shape, axes, query->offset);
}

static void from_softmax(gs_query *query) { add_own_group(query, softmax_axes(query->call)); }
static void from_mean_variance(gs_query *query) { add_own_group(query, mean_variance_axes(query->call)); }
static void from_norm(gs_query *query) {
  add_own_group(query, 1u << gs_argument_axis(query->call, -1, query->shape->rank));
}

static void from_layer(gs_query *query) {
  size_t rank = query->shape->rank;
  gs_axes axes = gs_axes_between(gs_argument_axis(query->call, -1, rank), rank);
  if (query->output) {
    gs_source_add_reduced(query, axes);
    return;
  }
  add_own_group(query, axes);
  gs_source_add_broadcast(query, 1, NULL);
  gs_source_add_broadcast(query, 2, NULL);
}

static void from_channel_group(gs_query *query) {
  const gs_shape *shape = query->shape;
  int64_t groups = gs_attribute_int(query->call->node, "num_groups", shape->dims[1]);
  int64_t size = (int64_t)gs_shape_span(shape, 1, shape->rank) / groups;
  gs_source_add_group(query, GS_SHAPE(shape->dims[0], groups, size), 1u << 2, query->offset);
  for (size_t i = 1; i <= 2; i++)
    gs_source_add(query, i, (size_t)query->index[1] * query->call->inputs[i]->count / (size_t)shape->dims[1]);
}

static void from_batch(gs_query *query) {
  gs_call *call = query->call;
  gs_axes others = batch_axes(call);
  if (query->output) {
    gs_source_add_reduced(query, others);
    if (query->output <= 2) gs_source_add(query, 2 + query->output, query->offset);
    return;
  }
  add_own_group(query, is_training(call) ? others : 0);
  for (size_t i = 1; i <= (is_training(call) ? 2 : 4); i++) {
    if (gs_flag(call, "spatial", true))
      gs_source_add_channel(query, i);
    else
      gs_source_add(query, i, query->offset % call->inputs[i]->count);
  }
}

static void from_neighbours(gs_query *query) {
  int64_t size = gs_attribute_int(query->call->node, "size", 1), own = query->index[1],
          *channel = &query->index[1];
  for (*channel = GS_MAX(own - (size - 1) / 2, 0);
       *channel <= GS_MIN(own + size / 2, query->shape->dims[1] - 1); ++*channel)
    gs_source_add_at(query, 0, query->index);
}

#define NORMALIZE(name, since, min_inputs, max_inputs, signature, ...) \
  GS_OP(name, since, min_inputs, max_inputs, signature, GS_FLOATS, GS_OP_WIDENS, __VA_ARGS__)

const gs_op gs_ops_normalize[] = {
    NORMALIZE("Softmax", 1, 1, 1, "axis:int", run_softmax, GS_NO, from_softmax),
    NORMALIZE("LogSoftmax", 1, 1, 1, "axis:int", run_softmax, GS_YES, from_softmax),
    NORMALIZE("Hardmax", 1, 1, 1, "axis:int", run_hardmax, NULL, from_softmax),
    // onnxruntime's optimiser writes LayerNormalization into models of any opset.
    NORMALIZE("LayerNormalization", 1, 2, 3, "axis:int epsilon:float stash_type:int", run_layer_normalization,
              GS_YES, from_layer),
    NORMALIZE("RMSNormalization", 23, 2, 2, "axis:int epsilon:float stash_type:int", run_layer_normalization,
              GS_NO, from_layer),
    // onnxruntime's forerunner of that, which it puts in ONNX's own domain.
    NORMALIZE("SimplifiedLayerNormalization", 1, 2, 2, "axis:int epsilon:float stash_type:int",
              run_layer_normalization, GS_NO, from_layer),
    NORMALIZE("InstanceNormalization", 1, 3, 3, "epsilon:float", run_group_normalization, GS_YES,
              from_channel_group),
    NORMALIZE("GroupNormalization", 18, 3, 3, "num_groups!:int epsilon:float stash_type@21:int",
              run_group_normalization, GS_NO, from_channel_group),
    NORMALIZE("BatchNormalization", 1, 5, 5,
              "epsilon:float momentum:float is_test<7:int spatial<9:int training_mode@14:int "
              "saved_mean<14:out3 saved_var<14:out4",
              run_batch_normalization, NULL, from_batch),
    NORMALIZE("MeanVarianceNormalization", 9, 1, 1, "axes:ints", run_mean_variance_normalization, NULL,
              from_mean_variance),
    NORMALIZE("LpNormalization", 1, 1, 1, "axis:int p:int", run_lp_normalization, NULL, from_norm),
    NORMALIZE("LRN", 1, 1, 1, "size!:int alpha:float beta:float bias:float", run_lrn, NULL, from_neighbours),
    {0},
};
