// The first replay of a doubtful run, which finds its suspects.
#include "debug/fault/suspects.h"

#include <math.h>

#include "cause/mask.h"
#include "debug/fault/suspicion.h"
#include "debug/fault/tape_facts.h"
#include "debug/state.h"
#include "tensor/convert.h"
#include "tensor/inspect.h"
#include "tensor/summary.h"

static double number_at(const gs_tensor *tensor, size_t offset) {
  return gs_element_get(tensor->dtype, tensor->data, offset);
}

// ---- Elements

// What is among the operands of one element.
typedef struct operands_seen {
  bool nan, infinity, extreme, is_unknown;
} operands_seen;

static gs_status see_operands(gs_debugger *d, const gs_node *node, const gs_node_report *report, size_t slot,
                              size_t offset, operands_seen *out, gs_error *err) {
  gs_sources sources = {0};
  GS_TRY(d->abilities.sources(d->abilities.context, node, report, slot, offset, &sources, err));
  *out = (operands_seen){.is_unknown = sources.approximate};
  GS_EACH (source, sources.elements) {
    const gs_tensor *input = report->inputs[source->input];
    double number = number_at(input, source->offset);
    out->nan |= isnan(number) != 0;
    out->infinity |= isinf(number) != 0;
    out->extreme |= gs_is_extreme(input->dtype, number);
  }
  gs_vector_free(&sources.elements);
  return GS_OK;
}

static size_t next_nonfinite(const gs_tensor *tensor, size_t start) {
  size_t found;
  return start < tensor->count && gs_tensor_find_nonfinite(tensor, start, false, &found) && found >= start
             ? found
             : tensor->count;
}

// Where a sum or cast overflows at an extreme, the walk decides whether that is a mask.
static gs_status next_made(gs_debugger *d, const gs_node *node, const gs_node_report *report, size_t slot,
                           bool with_nans, size_t *offset, gs_error *err) {
  const gs_tensor *output = report->outputs[slot];
  bool applies_masks = gs_traits_of(node)->flags & GS_APPLIES_MASKS, has_nan = false, has_infinity = false,
       has_extreme = false;
  for (size_t i = 0; i < node->inputs.count; i++) {
    if (!report->inputs[i] || (!applies_masks && gs_tensor_is_finite(report->inputs[i], NULL))) continue;
    gs_summary in = gs_tensor_summary(report->inputs[i], NULL);
    has_nan |= in.nan > 0;
    has_infinity |= in.posinf || in.neginf;
    has_extreme |= applies_masks && gs_is_extreme(report->inputs[i]->dtype, gs_summary_absmax(&in));
  }
  for (; (*offset = next_nonfinite(output, *offset)) < output->count; ++*offset) {
    bool is_nan = isnan(number_at(output, *offset));
    operands_seen seen = {0};
    if (is_nan && !with_nans) continue;
    if (is_nan ? has_nan : has_infinity || has_extreme)
      GS_TRY(see_operands(d, node, report, slot, *offset, &seen, err));
    if (is_nan ? !seen.nan : !seen.infinity && !(applies_masks && seen.extreme)) break;
  }
  return GS_OK;
}

// Where each element has its own operand, only those beside a NaN need be asked.
static gs_status next_decided(gs_debugger *d, const gs_node *node, const gs_node_report *report, size_t slot,
                              size_t *offset, gs_error *err) {
  const gs_tensor *output = report->outputs[slot], *beside = NULL;
  size_t with_nans = 0;
  if (gs_dtype_is_float(output->dtype) && !(gs_traits_of(node)->flags & GS_HIDES_NAN))
    *offset = output->count;
  for (size_t i = 0; i < node->inputs.count; i++)
    if (gs_tensor_has_nan(report->inputs[i], NULL)) beside = report->inputs[i], with_nans++;
  bool is_paired =
      with_nans == 1 && gs_traits_of(node)->flags & GS_ELEMENTWISE && beside->count == output->count;
  for (; *offset < output->count; ++*offset) {
    operands_seen seen = {0};
    if (!is_paired)
      GS_TRY(see_operands(d, node, report, slot, *offset, &seen, err));
    else if ((*offset = next_nonfinite(beside, *offset)) == output->count)
      break;
    if (is_paired ? isnan(number_at(beside, *offset)) : seen.nan || seen.is_unknown) break;
  }
  return GS_OK;
}

gs_status gs_next_suspect_element(gs_debugger *d, gs_suspect_sort sort, const gs_node *node,
                                  const gs_node_report *report, size_t slot, size_t *offset, gs_error *err) {
  return sort == GS_DECIDER ? next_decided(d, node, report, slot, offset, err)
                            : next_made(d, node, report, slot, sort == GS_MAKER, offset, err);
}

bool gs_node_is_at_pole(const gs_node *node, const gs_node_report *report) {
  const struct gs_pole *pole = &gs_traits_of(node)->pole;
  gs_tensor *operand =
      pole->words.why ? report->inputs[pole->is_last_operand ? node->inputs.count - 1 : 0] : NULL;
  return operand && (pole->at != 0 || gs_tensor_summary(operand, NULL).zeros);
}

// ---- Results

static bool add_results(gs_run_results *results, gs_ids ids, gs_tensor *const *values) {
  GS_EACH (id, ids) {
    if (*id == GS_NONE) continue;
    GS_EACH (member, gs_tensor_members(&values[*id])) {
      if (!gs_vector_push(results, (gs_run_result){*member, *id})) return false;
      gs_tensor_retain(*member);
    }
  }
  return true;
}

// Every parameter's new value is also an output, so these are all the results that there are.
gs_status gs_collect_results(const gs_experiments *trials, const gs_graph *root, gs_tensor *const *values,
                             gs_run_results *results, gs_error *err) {
  return add_results(results, root->blocks.items[0].outputs, values) &&
                 (!trials->failed_node || add_results(results, trials->failed_node->inputs, values))
             ? GS_OK
             : gs_out_of_memory(err);
}

void gs_run_results_free(gs_run_results *results) {
  GS_EACH (result, *results) gs_tensor_release(result->tensor);
  gs_vector_free(results);
}

// ---- The survey

gs_suspect *gs_find_suspect(gs_experiments *trials, gs_suspect_sort sort, const void *subject) {
  uintptr_t place = (uintptr_t)gs_map_get_id(&trials->suspects[sort].places, (uintptr_t)subject);
  return place ? &trials->suspects[sort].list.items[place - 1] : NULL;
}

static gs_status add_suspect(gs_experiments *trials, gs_suspect_sort sort, gs_suspect suspect,
                             gs_error *err) {
  return gs_vector_push(&trials->suspects[sort].list, suspect) &&
                 gs_map_put_id(&trials->suspects[sort].places, (uintptr_t)suspect.subject,
                               (void *)trials->suspects[sort].list.count)
             ? GS_OK
             : gs_out_of_memory(err);
}

static gs_status suspect_node(gs_experiments *trials, gs_suspect_sort sort, const gs_node *node,
                              const gs_node_report *report, gs_error *err) {
  for (size_t slot = 0; slot < node->outputs.count && !gs_find_suspect(trials, sort, node); slot++) {
    gs_tensor *output = report->outputs[slot];
    size_t offset = 0;
    if (!output || !gs_tensor_has_elements(output)) continue;
    GS_TRY(gs_next_suspect_element(trials->debugger, sort, node, report, slot, &offset, err));
    if (offset == output->count) continue;
    gs_fact first = gs_tape_fact(trials->tape, output, node->outputs.items[slot], offset);
    GS_TRY(add_suspect(trials, sort,
                       (gs_suspect){node, node->name, first, .is_at_pole = gs_node_is_at_pole(node, report)},
                       err));
  }
  return GS_OK;
}

static gs_status list_infinities(gs_experiments *trials, const gs_position *at, const gs_node_report *report,
                                 gs_error *err) {
  gs_suspect *suspect = gs_find_suspect(trials, GS_OVERFLOW, at->node);
  size_t room = trials->tape->budget_bytes / 16 / sizeof(gs_infinite_element);
  for (uint32_t slot = 0; suspect && slot < at->node->outputs.count; slot++) {
    const gs_tensor *output = report->outputs[slot];
    for (size_t offset = 0; output && gs_tensor_has_elements(output) && !trials->has_unlisted_infinities;
         offset++) {
      GS_TRY(gs_next_suspect_element(trials->debugger, GS_OVERFLOW, at->node, report, slot, &offset, err));
      if (offset == output->count || (trials->has_unlisted_infinities = ++trials->infinities > room)) break;
      if (!gs_vector_push(&suspect->infinities,
                          (gs_infinite_element){at->event, offset, slot, (float)number_at(output, offset)}))
        return gs_out_of_memory(err);
    }
  }
  return GS_OK;
}

static gs_status suspect_source(gs_experiments *trials, const gs_graph *root, gs_id id, gs_tensor *tensor,
                                gs_error *err) {
  const gs_value *source = &root->values.items[id];
  size_t offset;
  if (tensor != trials->tape->sources[id] || !gs_tensor_has_elements(tensor) ||
      gs_find_suspect(trials, GS_MAKER, source) || !gs_source_may_be_faulty(source, tensor, NULL) ||
      !gs_worst_element(tensor, &offset))
    return GS_OK;
  gs_fact first = gs_tape_fact(trials->tape, tensor, id, offset);
  return add_suspect(trials, GS_MAKER, (gs_suspect){source, source->name, first, .is_settled = false}, err);
}

static gs_status survey_source(void *context, const gs_position *at, gs_id value, gs_tensor **tensor,
                               gs_error *err) {
  (void)at, (void)err;
  ((gs_experiments *)context)->usual_types[value] = (*tensor)->dtype;
  return GS_OK;
}

static gs_status survey_node(void *context, const gs_position *at, const gs_node_report *report,
                             gs_error *err) {
  gs_experiments *trials = context;
  const gs_node *node = at->node;
  bool all_finite = true;
  for (size_t i = 0; i < node->outputs.count; i++) {
    if (!report->outputs[i]) continue;
    trials->usual_types[node->outputs.items[i]] = report->outputs[i]->dtype;
    all_finite &= gs_tensor_is_finite(report->outputs[i], NULL);
  }
  for (size_t i = 0; i < node->inputs.count; i++) {
    if (!report->inputs[i]) continue;
    trials->usual_types[node->inputs.items[i]] = report->inputs[i]->dtype;
    if (!all_finite) GS_TRY(suspect_source(trials, at->root, node->inputs.items[i], report->inputs[i], err));
  }
  if (gs_node_may_hide_nan(node, report, NULL)) GS_TRY(suspect_node(trials, GS_DECIDER, node, report, err));
  if (all_finite) return GS_OK;
  bool makes_infinity = gs_node_infinities(node, report, NULL) != GS_INFINITIES_CARRIED;
  if (makes_infinity && gs_node_makes_from_inputs_alone(node)) {
    GS_TRY(suspect_node(trials, GS_OVERFLOW, node, report, err));
    GS_TRY(list_infinities(trials, at, report, err));
  }
  return makes_infinity || gs_node_makes_nan(node, report, NULL)
             ? suspect_node(trials, GS_MAKER, node, report, err)
             : GS_OK;
}

static gs_status survey_end(void *context, const gs_position *at, gs_tensor *const *values, gs_error *err) {
  gs_experiments *trials = context;
  return gs_collect_results(trials, at->root, values, &trials->results, err);
}

gs_status gs_experiments_open(gs_experiments *trials, const gs_position *run, gs_error *err) {
  if (!(trials->usual_types = calloc(run->root->values.count + 1, sizeof *trials->usual_types)))
    return gs_out_of_memory(err);
  gs_observer survey = {.source = survey_source, .node = survey_node, .ended = survey_end, .context = trials};
  return gs_tape_record(trials->debugger, (gs_replay){run->root, run->step, run->run, .observer = &survey},
                        &trials->tape, err);
}

void gs_experiments_close(gs_experiments *trials) {
  gs_run_results_free(&trials->results);
  for (gs_suspect_sort sort = 0; sort < GS_SUSPECT_SORTS; sort++) {
    GS_EACH (suspect, trials->suspects[sort].list) gs_vector_free(&suspect->infinities);
    gs_vector_free(&trials->suspects[sort].list);
    gs_map_free(&trials->suspects[sort].places);
  }
  free(trials->usual_types);
  free(trials->is_widened);
}
