// The root in float16 or bfloat16. Every float32 value is had in both types: in the one that its node makes,
// and through a Cast in the other. Each reader takes the one that it needs. Bodies take and give float32, as
// the root does, so a branch that no run has taken can stay as it is.
#include <limits.h>
#include <string.h>

#include "analysis/precision/rewrite.h"
#include "analysis/precision/state.h"
#include "base/text.h"
#include "ops/op.h"
#include "tensor/convert.h"

// ---- What can be converted

enum { NEVER = INT_MAX };

// The first opset in which an operator takes each type, where that is not 1 and 13.
static const struct first_opsets {
  const char *ops;
  int float16, bfloat16;
} first_opsets[] = {
    {"CumSum", 14, 14},
    {"IsInf", 20, 20},
    {"BatchNormalization", 1, 14},
    {"Pow", 1, 15},
    {"GreaterOrEqual LessOrEqual LeakyRelu PRelu Where", 1, 16},
    {"ConstantOfShape", 1, 20},
    {"Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh DeformConv Det Dropout Elu "
     "GRU "
     "GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish InstanceNormalization "
     "LSTM "
     "LpNormalization LpPool MaxPool MaxRoiPool MaxUnpool Mish NegativeLogLikelihoodLoss RNN RoiAlign Round "
     "Selu Sin "
     "Sinh Softplus Softsign Tan ThresholdedRelu",
     1, 22},
    {"TopK", 1, 24},
    {"Compress Einsum OneHot ReverseSequence Scatter Shrink Unique Upsample", 1, NEVER},
    {"Celu", NEVER, NEVER},
};

// These take float32 alone, have their type in an attribute, or only hand a tensor on.
static const char left_alone[] =
    "Constant BitCast NonMaxSuppression Range RandomNormal RandomNormalLike RandomUniform RandomUniformLike "
    "Bernoulli Multinomial EyeLike BlackmanWindow HammingWindow HannWindow MelWeightMatrix Optional "
    "OptionalGetElement OptionalHasElement";

static const char onnxruntime_ops[] =
    "Attention MultiHeadAttention GroupQueryAttention RotaryEmbedding EmbedLayerNormalization "
    "SkipLayerNormalization SkipSimplifiedLayerNormalization Gelu BiasGelu FastGelu QuickGelu FusedMatMul";

// Our kernels take either type in any opset, so only a file has to keep to ONNX's rules.
static bool has_form(const gs_root_study *s, const gs_node *node) {
  bool is_float16 = s->options->dtype == GS_FLOAT16, is_for_file = s->options->output;
  if (*node->domain)
    return !strcmp(node->domain, "com.microsoft") &&
           gs_node_is(&(gs_node){.op = node->op, .domain = ""}, onnxruntime_ops) &&
           (is_float16 || !is_for_file);
  struct first_opsets first = {NULL, 1, 13};
  for (size_t i = 0; i < GS_COUNT(first_opsets); i++)
    if (gs_node_is(node, first_opsets[i].ops)) first = first_opsets[i];
  return !is_for_file || node->opset >= (is_float16 ? first.float16 : first.bfloat16);
}

// As from sequence-first to batch-first.
static bool moves_first_axis_behind_batch(const gs_node *node) {
  const gs_attribute *order =
      gs_node_is(node, "Transpose") ? gs_attribute_find(node, "perm", GS_ATTRIBUTE_INTS) : NULL;
  return order && order->count > 2 && order->ints[0] == 1 &&
         (!order->ints[order->count - 1] || !order->ints[order->count - 2]);
}

// onnxruntime on x86 can crash as it loads such a Transpose, a Cast and a MatMul in a row (its issue 28392),
// and it puts that Cast there itself if they are float16. So both stay in float32.
static bool would_crash_onnxruntime(const gs_graph *graph, const gs_node *node) {
  if (gs_node_is(node, "MatMul"))
    return moves_first_axis_behind_batch(gs_producer_of(graph, node->inputs.items[0])) ||
           moves_first_axis_behind_batch(gs_producer_of(graph, node->inputs.items[1]));
  if (!moves_first_axis_behind_batch(node) || node->outputs.items[0] == GS_NONE) return false;
  GS_EACH (consumer, graph->values.items[node->outputs.items[0]].consumers)
    if (gs_node_is(&graph->nodes.items[*consumer], "MatMul")) return true;
  return false;
}

static bool input_stays(const gs_node *node, size_t index) {
  return index && gs_node_is(node, "Resize Upsample Dropout");
}

// A normalisation's statistics.
static bool output_stays(const gs_node *node, size_t index) {
  return (index == 1 || index == 2) && gs_ends_with(node->op, "LayerNormalization") &&
         strcmp(node->op, "EmbedLayerNormalization") != 0;
}

bool gs_can_narrow(const gs_root_study *s, const gs_node *node) {
  if (node->bodies.count || !gs_op_find(node) || gs_node_is(node, left_alone) ||
      gs_node_has_any(node, GS_READS_SHAPE | GS_QUANTISED) || !has_form(s, node) ||
      (s->options->output && would_crash_onnxruntime(s->graph, node)))
    return false;
  bool has_float32 = false;
  for (size_t side = 0; side < 2; side++) {
    gs_ids ids = side ? node->outputs : node->inputs;
    for (size_t i = 0; i < ids.count; i++) {
      gs_dtype dtype = ids.items[i] == GS_NONE ? GS_UNTYPED : s->values[ids.items[i]].dtype;
      // A part of the model that is in another float type, or a sequence, is left as it is.
      if (dtype == GS_SEQUENCE || (side && dtype != GS_FLOAT32 && gs_dtype_is_float(dtype))) return false;
      has_float32 |= dtype == GS_FLOAT32 && !(side ? output_stays(node, i) : input_stays(node, i));
    }
  }
  return has_float32;
}

bool gs_is_inexact(gs_dtype dtype, const gs_tensor *constant) {
  uint16_t rounded;
  for (const float *x = constant->data, *end = x + constant->count; x < end; x++) {
    gs_element_set(dtype, &rounded, 0, *x);
    if (gs_element_get(dtype, &rounded, 0) != *x) return true;
  }
  return false;
}

// ---- Converting

typedef struct forms {
  gs_id wide, narrow;
  bool is_made_narrow;
} forms;

typedef struct narrowing {
  gs_root_study *s;
  forms *values;
} narrowing;

static gs_status narrow_tensor(const gs_root_study *s, gs_tensor *tensor, gs_tensor **out_tensor) {
  gs_dtype dtype = s->options->dtype;
  GS_TRY(gs_tensor_cast(NULL, tensor, dtype, out_tensor, s->err));
  const float *x = tensor->data;
  for (size_t i = 0; s->options->clamps && i < tensor->count; i++)
    if (gs_clamped(dtype, x[i]) != x[i])
      gs_element_set(dtype, (*out_tensor)->data, i, gs_clamped(dtype, x[i]));
  return GS_OK;
}

static gs_id narrow_form(gs_rewriter *r, gs_id id) {
  const narrowing *n = r->context;
  gs_value_facts *facts = &n->s->values[id];
  if (n->values[id].narrow != GS_NONE) return n->values[id].narrow;
  // Only a constant has none yet.
  if (!facts->narrowed && !gs_rewrite_check(r, narrow_tensor(n->s, facts->constant, &facts->narrowed)))
    return id;
  return n->values[id].narrow =
             gs_rewrite_constant(r, id, gs_dtype_name(n->s->options->dtype), facts->narrowed);
}

static void add_other_form(gs_rewriter *r, gs_id id) {
  const narrowing *n = r->context;
  forms *value = &n->values[id];
  gs_dtype dtype = n->s->options->dtype;
  if (!gs_is_float32(n->s, id) || gs_weight_of(n->s, id)) return;
  if (value->is_made_narrow) {
    if (value->narrow == id) value->wide = gs_rewrite_value(r, id, "float32", GS_FLOAT32);
    gs_rewrite_op(r, "Cast", GS_IDS(value->narrow), value->wide, "to", GS_FLOAT32);
  } else {
    value->narrow = gs_rewrite_value(r, id, gs_dtype_name(dtype), dtype);
    gs_rewrite_op(r, "Cast", GS_IDS(id), value->narrow, "to", dtype);
  }
}

// It keeps its name, by which `diff` pairs it, unless that has to stay with float32.
static gs_id narrow_output(gs_rewriter *r, gs_id id) {
  const narrowing *n = r->context;
  gs_dtype dtype = n->s->options->dtype;
  gs_value *value = &r->graph->values.items[id];
  n->values[id].is_made_narrow = true;
  if (n->s->values[id].is_output || value->leaves_body)
    return n->values[id].narrow = gs_rewrite_value(r, id, gs_dtype_name(dtype), dtype);
  if (value->type.dtype) value->type.dtype = dtype;
  return n->values[id].narrow = id;
}

static void narrow_fill(gs_rewriter *r, gs_node *node) {
  const narrowing *n = r->context;
  const gs_attribute *given = gs_attribute_find(node, "value", GS_ATTRIBUTE_TENSOR);
  gs_tensor *fill = given ? gs_tensor_retain(given->tensor) : NULL, *narrowed = NULL;
  if (!fill) gs_rewrite_check(r, gs_tensor_from(GS_FLOAT32, &(gs_shape){1, {1}}, &(float){0}, &fill, r->err));
  if (fill && gs_rewrite_check(r, narrow_tensor(n->s, fill, &narrowed)) &&
      gs_rewrite_check(r, gs_graph_keep(r->graph, narrowed, r->err)))
    gs_rewrite_attribute(r, node, "value",
                         &(gs_attribute){"value", GS_ATTRIBUTE_TENSOR, .count = 1, .tensor = narrowed});
  gs_tensor_release(fill);
}

static void add_node(gs_rewriter *r, gs_node *node) {
  const narrowing *n = r->context;
  bool converts = n->s->converts[node->id],
       reads_either = gs_node_has_any(node, GS_READS_SHAPE) && node->opset >= 13;
  for (size_t i = 0; i < node->inputs.count; i++) {
    gs_id *id = &node->inputs.items[i];
    if (!gs_is_float32(n->s, *id)) continue;
    bool is_narrow = (converts && !input_stays(node, i)) || (reads_either && n->values[*id].is_made_narrow);
    *id = is_narrow ? narrow_form(r, *id) : n->values[*id].wide;
  }
  bool makes_float32 = node->outputs.count && gs_is_float32(n->s, node->outputs.items[0]);
  for (size_t i = 0; converts && i < node->outputs.count; i++) {
    gs_id *id = &node->outputs.items[i];
    if (gs_is_float32(n->s, *id) && !output_stays(node, i)) *id = narrow_output(r, *id);
  }
  if (converts && makes_float32 && gs_node_is(node, "Cast"))
    gs_rewrite_integer(r, node, "to", n->s->options->dtype);
  if (converts && gs_node_is(node, "ConstantOfShape")) narrow_fill(r, node);
  gs_rewrite_add(r, node);
}

gs_status gs_narrow(gs_root_study *s, gs_graph **out_graph) {
  narrowing n = {s, calloc(s->graph->values.count + 1, sizeof *n.values)};
  if (!n.values) return gs_out_of_memory(s->err);
  for (gs_id id = 0; id < s->graph->values.count; id++) n.values[id] = (forms){id, GS_NONE, false};
  gs_status status =
      gs_rewrite(&(gs_rewriter){s->graph, gs_opset_of(s->graph), &n, add_node, add_other_form, .err = s->err},
                 out_graph);
  free(n.values);
  return status;
}
