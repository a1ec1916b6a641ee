#include "debug/fault/suspicion.h"

#include <math.h>
#include <string.h>

#include "cause/use.h"
#include "debug/match.h"
#include "tensor/summary.h"

enum { MOST_OPERANDS = 8 };

static bool is_finite(gs_tensor *tensor, gs_pool *pool) {
  return !tensor || gs_tensor_is_finite(tensor, pool);
}

bool gs_tensor_has_nan(gs_tensor *tensor, gs_pool *pool) {
  return !is_finite(tensor, pool) && gs_tensor_summary(tensor, pool).nan;
}

bool gs_node_makes_from_inputs_alone(const gs_node *node) {
  GS_EACH (attribute, node->attributes) {
    if (!strcmp(attribute->name, "mask_filter_value")) continue;  // which a softmax takes away again
    if (attribute->type == GS_ATTRIBUTE_TENSOR && !gs_tensor_is_finite(attribute->tensor, NULL)) return false;
    for (size_t i = 0; attribute->type == GS_ATTRIBUTE_FLOATS && i < attribute->count; i++)
      if (!isfinite(attribute->floats[i])) return false;
  }
  return !node->bodies.count;
}

gs_provenance gs_provenance_of(const gs_value *source, const gs_tensor *tensor) {
  return tensor->is_edit ? GS_FROM_EDIT : source->kind == GS_PARAMETER ? GS_FROM_PARAMETER : GS_FROM_INPUT;
}

// What an earlier run left is as good or as bad as that run made it.
bool gs_source_may_be_faulty(const gs_value *source, gs_tensor *tensor, gs_pool *pool) {
  if (is_finite(tensor, pool)) return false;
  gs_summary summary = gs_tensor_summary(tensor, pool);
  return tensor->stamp.root || !gs_source_is_mask(gs_provenance_of(source, tensor), &summary);
}

static gs_fact fact_of(gs_tensor *tensor, gs_pool *pool) {
  return (gs_fact){.id.owner = tensor, .dtype = tensor->dtype, .summary = gs_tensor_summary(tensor, pool)};
}

static gs_infinities as_source(gs_provenance provenance, const gs_summary *summary) {
  return gs_source_is_mask(provenance, summary) ? GS_INFINITIES_CARRIED : GS_INFINITIES_NEW;
}

static gs_infinities judge_output(const gs_node *node, const gs_node_report *report, gs_tensor *output,
                                  gs_pool *pool) {
  const gs_traits *traits = gs_traits_of(node);
  if (traits->flags & GS_SELECTS && !output->is_edit) return GS_INFINITIES_CARRIED;
  gs_fact result = fact_of(output, pool), operands[MOST_OPERANDS];
  size_t count = 0;
  if (!result.summary.posinf && !result.summary.neginf) return GS_INFINITIES_CARRIED;
  if (output->is_edit) return as_source(GS_FROM_EDIT, &result.summary);
  for (size_t i = 0; i < node->inputs.count; i++) {
    if (!report->inputs[i] || !gs_tensor_has_elements(report->inputs[i])) continue;
    if (count == MOST_OPERANDS) return GS_INFINITIES_UNSURE;
    operands[count++] = fact_of(report->inputs[i], pool);
  }
  if (gs_node_makes_from_inputs_alone(node)) return gs_judge_infinities(traits, &result, operands, count);
  return count ? GS_INFINITIES_CARRIED : as_source(GS_FROM_CONSTANT, &result.summary);
}

gs_infinities gs_node_infinities(const gs_node *node, const gs_node_report *report, gs_pool *pool) {
  gs_infinities worst = GS_INFINITIES_CARRIED;
  for (size_t i = 0; !node->bodies.count && i < node->outputs.count; i++) {
    gs_infinities found =
        is_finite(report->outputs[i], pool) ? worst : judge_output(node, report, report->outputs[i], pool);
    worst = GS_MAX(worst, found);
  }
  return worst;
}

bool gs_node_makes_nan(const gs_node *node, const gs_node_report *report, gs_pool *pool) {
  bool is_elementwise = gs_traits_of(node)->flags & GS_ELEMENTWISE;
  for (size_t i = 0; !node->bodies.count && i < node->outputs.count; i++) {
    if (!gs_tensor_has_nan(report->outputs[i], pool)) continue;
    gs_summary out = gs_tensor_summary(report->outputs[i], pool);
    uint64_t carried = 0;
    for (size_t j = 0; j < node->inputs.count; j++) {
      if (!gs_tensor_has_nan(report->inputs[j], pool)) continue;
      gs_summary in = gs_tensor_summary(report->inputs[j], pool);
      carried += is_elementwise ? in.nan * (out.count / in.count) : out.nan;
    }
    if (out.nan > carried) return true;
  }
  return false;
}

bool gs_node_may_hide_nan(const gs_node *node, const gs_node_report *report, gs_pool *pool) {
  bool any_decision = false, any_nan = false;
  for (size_t i = 0; i < node->outputs.count; i++)
    any_decision |= report->outputs[i] && gs_tensor_has_elements(report->outputs[i]) &&
                    !gs_dtype_is_float(report->outputs[i]->dtype);
  for (size_t i = 0; (any_decision || node->inputs.count == 1) && i < node->inputs.count; i++)
    any_nan |= gs_tensor_has_nan(report->inputs[i], pool);
  if (!any_nan || node->bodies.count) return false;
  gs_fact operands[MOST_OPERANDS];
  size_t count = 0;
  for (size_t i = 0; i < node->inputs.count; i++) {
    if (count == MOST_OPERANDS) return true;
    if (report->inputs[i]) operands[count++] = fact_of(report->inputs[i], pool);
  }
  return gs_judge_use(gs_traits_of(node), operands, count, any_decision) == GS_USE_DECIDES;
}

bool gs_node_is_suspicious(const gs_graph *graph, const gs_node *node, const gs_node_report *report,
                           gs_pool *pool) {
  bool all_finite = true;
  for (size_t i = 0; i < node->outputs.count; i++) all_finite &= is_finite(report->outputs[i], pool);
  // Sources are looked at only here, so that weights which are never touched are never read.
  for (size_t i = 0; !all_finite && i < node->inputs.count; i++) {
    const gs_value *value = report->inputs[i] ? &graph->values.items[node->inputs.items[i]] : NULL;
    if (value && gs_value_is_source(value) && gs_source_may_be_faulty(value, report->inputs[i], pool))
      return true;
  }
  return (!all_finite && gs_node_infinities(node, report, pool) != GS_INFINITIES_CARRIED) ||
         gs_node_may_hide_nan(node, report, pool);
}

bool gs_result_is_doubtful(const gs_value *value, gs_tensor *tensor, gs_pool *pool) {
  return gs_tensor_has_nan(tensor, pool) ||
         (gs_value_is_source(value) && gs_source_may_be_faulty(value, tensor, pool));
}
