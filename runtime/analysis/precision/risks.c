// Nodes that are right on these inputs only by luck. No trial can clear them, so they are kept by rule.
#include "analysis/precision/state.h"
#include "tensor/convert.h"

static bool reads_matrix(const gs_root_study *s, const gs_node *node) {
  GS_EACH (id, node->inputs) {
    const gs_tensor *weight = gs_weight_of(s, *id);
    size_t long_axes = 0;
    for (size_t axis = 0; weight && axis < weight->shape.rank; axis++)
      long_axes += weight->shape.dims[axis] > 1;
    if (long_axes > 1) return true;
  }
  return false;
}

// ---- Range
//
// Any value may grow by the margin. What is added into a residual stream may grow as large as that stream is
// anywhere: in a transformer, it depends on the input at which layer a huge activation first appears. Growth
// then carries on through powers, sums and moves, as into a normalisation's variance.

static bool varies(const gs_root_study *s, gs_id id) {
  return gs_is_float32(s, id) && !gs_weight_of(s, id) &&
         !gs_node_is(gs_producer_of(s->graph, id), "ConstantOfShape");
}

// The largest magnitude in each value's stream: the terms of a sum, the sum, and so on through further sums.
static void measure_streams(const gs_root_study *s, double *largest) {
  for (gs_id id = 0; id < s->graph->values.count; id++) largest[id] = s->values[id].range.magnitude;
  size_t count = s->graph->nodes.count;
  for (size_t turn = 0; turn < 2 * count; turn++) {
    const gs_node *node = &s->graph->nodes.items[turn < count ? turn : 2 * count - 1 - turn];
    bool passes_on = gs_node_has_any(node, GS_ADDS_OPERANDS) || gs_node_is(node, "Cast Identity Dropout");
    if (!passes_on || !varies(s, node->outputs.items[0])) continue;
    double *sum = &largest[node->outputs.items[0]];
    GS_EACH (id, node->inputs)
      if (varies(s, *id)) *(turn < count ? sum : &largest[*id]) = fmax(*sum, largest[*id]);
  }
}

// The power to which a node raises its operand's growth; 0 if its result has a scale of its own.
static double degree_of(const gs_root_study *s, const gs_node *node) {
  if (gs_node_is(node, "Pow")) {
    const gs_tensor *exponent = s->values[node->inputs.items[1]].constant;
    return exponent && exponent->count == 1 ? gs_element_get(exponent->dtype, exponent->data, 0) : 2;
  }
  if (gs_node_is(node, "ReduceSumSquare") ||
      (gs_node_is(node, "Mul") && node->inputs.items[0] == node->inputs.items[1]))
    return 2;
  return gs_node_is(node, "Sqrt") ? 0.5
                                  : gs_node_has_any(node, GS_ADDS_ELEMENTS | GS_APPLIES_MASKS | GS_SELECTS);
}

// `bounds` has what measure_streams gave, and is right already for the node's operands.
static double bound_of(const gs_root_study *s, const gs_node *node, gs_id id, const double *bounds) {
  // A lookup gives no more than its table holds.
  gs_id table = node && node->inputs.count && gs_node_is(node, "Gather") ? node->inputs.items[0] : GS_NONE;
  if (gs_weight_of(s, table)) return s->values[table].range.magnitude;
  double bound = s->options->margin * bounds[id], degree = node ? degree_of(s, node) : 0;
  for (size_t i = 0; node && degree > 0 && i < node->inputs.count; i++) {
    gs_id operand = node->inputs.items[i];
    double seen = varies(s, operand) ? s->values[operand].range.magnitude : 0;
    if (!seen) continue;
    double grown = s->values[id].range.magnitude * pow(bounds[operand] / seen, degree);
    // A sum or a move gives no more than a small operand brings.
    bool is_linear = degree == 1 && !gs_node_has_any(node, GS_ADDS_ELEMENTS);
    bound = fmax(bound, is_linear ? fmin(grown, bounds[operand]) : grown);
  }
  return bound;
}

// Constants do not vary, and a mask may overflow, so for those a trial has the last word.
static void keep_near_overflow(gs_root_study *s, double *bounds) {
  measure_streams(s, bounds);
  for (gs_id id = 0; id < s->graph->values.count; id++) {
    const gs_node *node = gs_producer_of(s->graph, id);
    if (!varies(s, id)) continue;
    bounds[id] = bound_of(s, node, id, bounds);
    if (bounds[id] <= gs_dtype_table[s->options->dtype].highest) continue;
    if (node) gs_keep(s, node->id, GS_FOR_RANGE);
    GS_EACH (consumer, s->graph->values.items[id].consumers) gs_keep(s, *consumer, GS_FOR_RANGE);
  }
}

// ---- Integers, sizes and phases

// Positions and lengths grow with the input, and a narrow type cannot count far. So what is computed from
// integers and small constants alone is kept.
static void keep_counting(gs_root_study *s, bool *counts) {
  GS_EACH (node, s->graph->nodes) {
    bool has_count = gs_node_is(node, "Range"), has_data = reads_matrix(s, node);
    GS_EACH (id, node->inputs) {
      gs_dtype dtype = *id == GS_NONE ? GS_UNTYPED : s->values[*id].dtype;
      if (dtype == GS_FLOAT32)
        *(counts[*id] ? &has_count : &has_data) |= counts[*id] || !gs_weight_of(s, *id);
      has_count |= gs_node_is(node, "Cast") && (dtype == GS_INT32 || dtype == GS_INT64);
    }
    if (!has_count || has_data) continue;
    gs_keep(s, node->id, GS_FOR_INTEGER);
    GS_EACH (id, node->outputs)
      if (*id != GS_NONE) counts[*id] = true;
  }
}

static bool is_size(const gs_node *node, size_t input) {
  return gs_node_is(node, "Range ConstantOfShape") ||
         (input == 1 && gs_node_is(node, "Reshape Expand Tile Pad")) ||
         (input >= 1 && gs_node_is(node, "Resize Upsample"));
}

static bool makes_integer(const gs_root_study *s, const gs_node *node) {
  if (gs_node_has_any(node, GS_TESTS_FOR_NAN | GS_QUANTISED) || node->bodies.count) return false;
  GS_EACH (id, node->outputs)
    if (*id != GS_NONE && gs_dtype_in(s->values[*id].dtype, GS_INTEGERS | GS_ONLY(GS_BOOL)) &&
        (s->values[*id].is_output || s->graph->values.items[*id].consumers.count))
      return true;
  return gs_node_is(node, "Floor Ceil Round");
}

// Where one rounding of the angle is a radian or more.
static bool loses_phase(const gs_root_study *s, const gs_node *node) {
  double epsilon = s->options->dtype == GS_INT8 ? 0x1p-7 : gs_dtype_table[s->options->dtype].epsilon;
  return gs_node_is(node, "Sin Cos Tan") && epsilon * s->values[node->inputs.items[0]].range.magnitude >= 1;
}

// A size or a phase needs all that it is computed from. Any other integer, such as a chosen class, may come
// from the whole model, so it gets only what follows the last layer of weights; a trial judges the rest.
static void keep_upstream(gs_root_study *s, gs_kept_for *needs) {
  for (size_t n = s->graph->nodes.count; n--;) {
    const gs_node *node = &s->graph->nodes.items[n];
    if (gs_node_has_any(node, GS_READS_SHAPE)) continue;
    gs_kept_for need = loses_phase(s, node)     ? GS_FOR_PHASE
                       : makes_integer(s, node) ? GS_FOR_INTEGER
                                                : GS_NOT_KEPT;
    bool is_layer = gs_node_has_any(node, GS_SUMS_PRODUCTS) || reads_matrix(s, node);
    GS_EACH (id, node->outputs)
      if (*id != GS_NONE && !(is_layer && needs[*id] == GS_FOR_INTEGER)) need = GS_MAX(need, needs[*id]);
    if (need) gs_keep(s, node->id, need);
    for (size_t i = 0; i < node->inputs.count; i++) {
      gs_id id = node->inputs.items[i];
      if (id != GS_NONE) needs[id] = GS_MAX(needs[id], is_size(node, i) ? GS_MAX(need, GS_FOR_SIZE) : need);
    }
  }
}

gs_status gs_keep_risky_nodes(gs_root_study *s) {
  bool *counts = GS_ARENA_NEW(s->arena, bool, s->graph->values.count);
  gs_kept_for *needs = GS_ARENA_NEW(s->arena, gs_kept_for, s->graph->values.count);
  double *bounds = GS_ARENA_NEW(s->arena, double, s->graph->values.count);
  if (s->arena->failed) return gs_out_of_memory(s->err);
  if (s->options->dtype != GS_INT8) keep_near_overflow(s, bounds);
  keep_counting(s, counts);
  keep_upstream(s, needs);
  return GS_OK;
}
