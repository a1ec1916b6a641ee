// `fault` must cost little on a healthy model, masks and all. So as the run goes it only asks, from
// summaries, whether anything deserves a closer look; fault.c takes that look.
#include <math.h>

#include "debug/match.h"
#include "debug/trail.h"
#include "tensor/summary.h"

static bool has_nan(gs_tensor *tensor, gs_pool *pool) {
  return tensor && !gs_tensor_is_finite(tensor, pool) && gs_tensor_summary(tensor, pool).nan;
}

// Masks are two-valued, or infinite in many places. A stray infinity among weights or data is neither.
bool gs_source_is_mask(const gs_value *value, gs_tensor *tensor) {
  gs_summary s = gs_tensor_summary(tensor, NULL);
  uint64_t infinite = s.posinf + s.neginf;
  if (s.nan || tensor->stamp.root) return false;
  if (value->kind == GS_INPUT) return !s.posinf && s.zeros && s.zeros + infinite == s.count;
  return infinite == s.count || (infinite > 1 && 8 * infinite >= s.count) ||
         (s.min == s.max && (!s.posinf || s.zeros));
}

bool gs_node_may_have_overflowed(const gs_node *node, const gs_node_report *report, gs_pool *pool) {
  for (size_t i = 0; i < node->outputs.count; i++) {
    if (!report->outputs[i] || gs_tensor_is_finite(report->outputs[i], pool)) continue;
    gs_summary out = gs_tensor_summary(report->outputs[i], pool);
    if (!(out.posinf + out.neginf) || !gs_node_makes_from_inputs_alone(node)) continue;
    bool any_positive = false, any_negative = false, any_extreme = false;
    for (size_t j = 0; j < node->inputs.count; j++) {
      gs_tensor *input = report->inputs[j];
      if (!input || !gs_dtype_is_float(input->dtype)) continue;
      gs_summary in = gs_tensor_summary(input, pool);
      any_positive |= in.posinf > 0;
      any_negative |= in.neginf > 0;
      any_extreme |= gs_is_extreme(input->dtype, gs_summary_absmax(&in));
    }
    if (any_extreme && gs_node_is(node, "Add Sub Sum Cast CastLike")) continue;
    if (gs_node_is(node, "Neg Abs Sub Mul Div Pow")) any_positive = any_negative |= any_positive;
    if ((out.posinf && !any_positive) || (out.neginf && !any_negative)) return true;
  }
  return false;
}

// Those that ask whether a value is NaN are guards: x == x, and abs(x) < inf.
bool gs_node_may_hide_nan(const gs_node *node, const gs_node_report *report, gs_pool *pool) {
  bool any_whole = false, any_nan = false;
  for (size_t i = 0; i < node->outputs.count; i++)
    any_whole |= report->outputs[i] && gs_tensor_has_elements(report->outputs[i]) &&
                 !gs_dtype_is_float(report->outputs[i]->dtype);
  if (!any_whole || node->bodies.count ||
      gs_node_is(node, "IsNaN IsInf Shape Size OptionalHasElement SequenceLength Dropout"))
    return false;
  for (size_t i = 0; i < node->inputs.count; i++) any_nan |= has_nan(report->inputs[i], pool);
  if (!any_nan || node->inputs.count != 2 || !report->inputs[1]) return any_nan;
  gs_summary second = gs_tensor_summary(report->inputs[1], pool);
  return report->inputs[0] != report->inputs[1] && second.posinf + second.neginf != second.count;
}

bool gs_node_is_suspicious(const gs_graph *graph, const gs_node *node, const gs_node_report *report,
                           gs_pool *pool) {
  bool all_finite = true;
  for (size_t i = 0; i < node->outputs.count; i++)
    all_finite &= !report->outputs[i] || gs_tensor_is_finite(report->outputs[i], pool);
  // Sources are looked at only here, so that weights which are never touched are never read.
  for (size_t i = 0; !all_finite && i < node->inputs.count; i++) {
    const gs_value *value = report->inputs[i] ? &graph->values.items[node->inputs.items[i]] : NULL;
    if (value && gs_value_is_source(value) && !gs_tensor_is_finite(report->inputs[i], pool) &&
        !gs_source_is_mask(value, report->inputs[i]))
      return true;
  }
  return (!all_finite && gs_node_may_have_overflowed(node, report, pool)) ||
         gs_node_may_hide_nan(node, report, pool);
}

// With nothing suspicious on the way, an infinity in a result can only be a mask.
bool gs_results_are_doubtful(const gs_debugger *d, const gs_graph *graph, gs_tensor *const *values,
                             bool suspicious) {
  GS_EACH (id, graph->blocks.items[0].outputs) {
    const gs_value *value = &graph->values.items[*id];
    if (gs_tensor_is_finite(values[*id], d->abilities.pool)) continue;
    suspicious |= has_nan(values[*id], d->abilities.pool) ||
                  (gs_value_is_source(value) && !gs_source_is_mask(value, values[*id]));
  }
  return suspicious;
}
