// The root in int8, as a QDQ model: a converted node reads its weight and its input through DequantizeLinear,
// which a runtime fuses with it into an integer kernel. Weights are symmetric, with a scale for each output
// channel. Inputs are uint8 over the range that the samples had. Results stay in float32, but for a
// convolution's, as runtimes have no integer kernel for one that gives floats.
#include <math.h>
#include <string.h>

#include "analysis/precision/state.h"
#include "analysis/precision/upgrade.h"
#include "graph/attribute.h"
#include "tensor/summary.h"

// x86 processors without VNNI add two products of a uint8 and an int8 in 16 bits, which larger weights
// overflow.
enum { LARGEST_FACTOR = 64, LARGEST_IN_TABLE = 127 };

// ---- What can be converted

static gs_id weight_input(const gs_node *node) {
  return node->inputs.items[gs_node_is(node, "Gather") ? 0 : 1];
}

bool gs_can_quantise(const gs_root_study *s, const gs_node *node) {
  if (!gs_node_is(node, "MatMul Gemm Conv ConvTranspose Gather") || node->outputs.items[0] == GS_NONE)
    return false;
  gs_tensor *weight = gs_weight_of(s, weight_input(node));
  if (!weight || !weight->count || !gs_tensor_is_finite(weight, NULL)) return false;
  if (gs_node_is(node, "Gather")) return weight->shape.rank == 2 && !gs_attribute_int(node, "axis", 0);
  return !gs_weight_of(s, node->inputs.items[0]) &&
         (weight->shape.rank == 2 || gs_node_is(node, "Conv ConvTranspose"));
}

// ---- Weights

static int form_for(const gs_node *node) {
  return gs_node_is(node, "Gather")                                        ? GS_AS_TABLE
         : gs_node_is(node, "Conv") || gs_attribute_int(node, "transB", 0) ? GS_BY_ROW
                                                                           : GS_BY_COLUMN;
}

static gs_status quantise_weight(gs_tensor *weight, int form, gs_quantised_weight *out, gs_error *err) {
  size_t axis = form != GS_BY_ROW, channels = (size_t)weight->shape.dims[axis],
         inner = gs_shape_span(&weight->shape, axis + 1, weight->shape.rank);
  GS_TRY(gs_tensor_create(NULL, GS_FLOAT32, &(gs_shape){1, {(int64_t)channels}}, &out->scales, err));
  GS_TRY(gs_tensor_create(NULL, GS_INT8, &weight->shape, &out->integers, err));
  const float *x = weight->data;
  float *scales = out->scales->data;
  // A channel that is all but dead still needs a scale in which its bias fits.
  gs_summary summary = gs_tensor_summary(weight, NULL);
  float least = fmaxf((float)gs_summary_absmax(&summary) * 0x1p-12f, 0x1p-40f);
  for (size_t c = 0; c < channels; c++) scales[c] = least;
  for (size_t at = 0, c = 0; at < weight->count; at += inner, c = c + 1 < channels ? c + 1 : 0)
    for (size_t i = at; i < at + inner; i++) scales[c] = GS_MAX(scales[c], fabsf(x[i]));
  for (size_t c = 0; c < channels; c++) scales[c] /= form == GS_AS_TABLE ? LARGEST_IN_TABLE : LARGEST_FACTOR;
  for (size_t at = 0, c = 0; at < weight->count; at += inner, c = c + 1 < channels ? c + 1 : 0)
    for (size_t i = at; i < at + inner; i++)
      ((int8_t *)out->integers->data)[i] = (int8_t)lrintf(x[i] / scales[c]);
  return GS_OK;
}

// ---- Converting

// The operands of a DequantizeLinear.
typedef struct stored_weight {
  gs_id integers, scales, zeros;
} stored_weight;

typedef struct forms {
  gs_id dequantised;  // if a node needs that
  float scale;
  bool is_result;                         // of a convolution, so that all who read it must read it quantised
  stored_weight stored[GS_WEIGHT_FORMS];  // zero until it is in the graph
} forms;

typedef struct quantising {
  gs_root_study *s;
  forms *values;
} quantising;

static gs_id add_zeros(gs_rewriter *r, gs_id like, gs_dtype dtype, const gs_shape *shape) {
  void *zeros = gs_arena_alloc(&r->graph->arena, (size_t)shape->dims[0], gs_dtype_size(dtype));
  return gs_rewrite_numbers(r, like, "zero_point", dtype, shape, zeros);
}

static stored_weight store_weight(gs_rewriter *r, gs_id id, int form) {
  const quantising *q = r->context;
  gs_quantised_weight *weight = &q->s->values[id].quantised[form];
  stored_weight *stored = &q->values[id].stored[form];
  if (!weight->integers)
    gs_rewrite_check(r, quantise_weight(q->s->values[id].constant, form, weight, r->err));
  if (stored->integers || r->failure) return *stored;
  stored->integers = gs_rewrite_constant(r, id, "quantized", weight->integers);
  stored->scales = gs_rewrite_constant(r, id, "scale", weight->scales);
  stored->zeros = add_zeros(r, id, GS_INT8, &weight->scales->shape);
  return *stored;
}

static gs_id dequantise(gs_rewriter *r, gs_id like, stored_weight stored, int64_t axis) {
  gs_id result = gs_rewrite_value(r, like, "dequantized", GS_FLOAT32);
  gs_rewrite_op(r, "DequantizeLinear", GS_IDS(stored.integers, stored.scales, stored.zeros), result, "axis",
                axis);
  return result;
}

// An integer kernel adds it to the sum of products, so it is in their scale.
static gs_id quantise_bias(gs_rewriter *r, gs_id id, const gs_tensor *bias, float input_scale,
                           const gs_tensor *weight_scales) {
  int32_t *integers = GS_ARENA_NEW(&r->graph->arena, int32_t, bias->count);
  float *scales = GS_ARENA_NEW(&r->graph->arena, float, bias->count);
  for (size_t c = 0; integers && scales && c < bias->count; c++) {
    scales[c] = input_scale * ((const float *)weight_scales->data)[c];
    integers[c] =
        (int32_t)lrint(fmin(fmax((double)((const float *)bias->data)[c] / scales[c], -0x1p30), 0x1p30));
  }
  stored_weight stored;
  stored.integers = gs_rewrite_numbers(r, id, "quantized", GS_INT32, &bias->shape, integers);
  stored.scales = gs_rewrite_numbers(r, id, "scale", GS_FLOAT32, &bias->shape, scales);
  stored.zeros = add_zeros(r, id, GS_INT32, &bias->shape);
  return dequantise(r, id, stored, 0);
}

static void convert_product(gs_rewriter *r, gs_node *node) {
  const quantising *q = r->context;
  gs_id *inputs = node->inputs.items, weight = inputs[1];
  const forms *x = &q->values[inputs[0]];
  int form = form_for(node);
  inputs[0] = x->dequantised;
  inputs[1] = dequantise(r, weight, store_weight(r, weight, form), form != GS_BY_ROW);
  const gs_tensor *bias = node->inputs.count > 2 ? gs_weight_of(q->s, inputs[2]) : NULL,
                  *scales = q->s->values[weight].quantised[form].scales;
  if (bias && !r->failure && gs_shape_equal(&bias->shape, &scales->shape))
    inputs[2] = quantise_bias(r, inputs[2], bias, x->scale, scales);
}

// Only the rows that are looked up are dequantised.
static void add_lookup(gs_rewriter *r, gs_node *node) {
  gs_id result = node->outputs.items[0];
  stored_weight table = store_weight(r, node->inputs.items[0], GS_AS_TABLE);
  node->inputs.items[0] = table.integers;
  node->outputs.items[0] = gs_rewrite_value(r, result, "quantized", GS_INT8);
  gs_rewrite_add_upgraded(r, node, 2);
  gs_rewrite_op(r, "DequantizeLinear", GS_IDS(node->outputs.items[0], table.scales, table.zeros), result,
                "axis", -1);
}

// A layer that is kept reads the floats. Between a DequantizeLinear and a QuantizeLinear, onnxruntime would
// quantise it.
static void add_node(gs_rewriter *r, gs_node *node) {
  const quantising *q = r->context;
  gs_id first = node->inputs.count ? node->inputs.items[0] : GS_NONE;
  if (!q->s->converts[node->id]) {
    GS_EACH (id, node->inputs)
      if (*id != GS_NONE && q->values[*id].is_result && !gs_node_has_any(node, GS_SUMS_PRODUCTS))
        *id = q->values[*id].dequantised;
  } else if (gs_node_is(node, "Gather")) {
    add_lookup(r, node);
    return;
  } else {
    convert_product(r, node);
  }
  gs_rewrite_add_upgraded(r, node, first == GS_NONE ? 0 : q->s->values[first].rank);
}

// A runtime folds it into the QuantizeLinear that follows.
static bool only_clips(const gs_root_study *s, gs_id id) {
  gs_ids consumers = s->graph->values.items[id].consumers;
  return consumers.count == 1 && gs_node_is(&s->graph->nodes.items[consumers.items[0]], "Relu Clip");
}

static bool is_convolution_result(const gs_root_study *s, gs_id id) {
  const gs_node *node = gs_producer_of(s->graph, id);
  if (gs_node_is(node, "Relu Clip") && only_clips(s, node->inputs.items[0]))
    node = gs_producer_of(s->graph, node->inputs.items[0]);
  else if (only_clips(s, id))
    return false;
  return gs_node_is(node, "Conv") && s->converts[node->id];
}

static void add_quantised_form(gs_rewriter *r, gs_id id) {
  const quantising *q = r->context;
  forms *value = &q->values[id];
  bool is_needed = value->is_result = is_convolution_result(q->s, id);
  GS_EACH (consumer, r->from->values.items[id].consumers)
    is_needed |= q->s->converts[*consumer] && !gs_weight_of(q->s, id) &&
                 r->from->nodes.items[*consumer].inputs.items[0] == id;
  if (!is_needed) return;
  gs_range range = q->s->values[id].range;
  value->scale = range.high > range.low ? (float)fmax((range.high - range.low) / 255, 0x1p-60) : 1;
  uint8_t zero_point = (uint8_t)lrint(fmin(-range.low / value->scale, 255));
  gs_id scale = gs_rewrite_numbers(r, id, "scale", GS_FLOAT32, &(gs_shape){0}, &value->scale);
  gs_id zero = gs_rewrite_numbers(r, id, "zero_point", GS_UINT8, &(gs_shape){0}, &zero_point);
  gs_id integers = gs_rewrite_value(r, id, "quantized", GS_UINT8);
  value->dequantised = gs_rewrite_value(r, id, "dequantized", GS_FLOAT32);
  gs_rewrite_op(r, "QuantizeLinear", GS_IDS(id, scale, zero), integers, NULL, 0);
  gs_rewrite_op(r, "DequantizeLinear", GS_IDS(integers, scale, zero), value->dequantised, NULL, 0);
}

gs_status gs_quantise(gs_root_study *s, gs_graph **out_graph) {
  quantising q = {s, calloc(s->graph->values.count + 1, sizeof *q.values)};
  if (!q.values) return gs_out_of_memory(s->err);
  int opset = GS_MAX(gs_opset_of(s->graph), GS_PER_CHANNEL_OPSET);
  gs_status status =
      gs_rewrite(&(gs_rewriter){s->graph, opset, &q, add_node, add_quantised_form, .err = s->err}, out_graph);
  free(q.values);
  return status;
}
