#include "debug/fault/experiment.h"

#include <math.h>
#include <string.h>

#include "cause/mask.h"
#include "debug/fault/suspects.h"
#include "debug/fault/suspicion.h"
#include "debug/state.h"
#include "graph/downstream.h"
#include "graph/lookup.h"
#include "tensor/convert.h"
#include "tensor/inspect.h"
#include "tensor/summary.h"

enum { DEFAULT_RERUNS = 512, SPARE_EVENTS = 4096, BLOCK = 1024 };

// A finite float16 mask is meant to lie below every score. In float64 scores go further, and so it
// must too; but not so far that a score which is added to it is lost.
static const double DEEP_MASK = -0x1p40;

typedef struct rerun {
  gs_experiments *trials;
  gs_suspect_sort sort;
  uint64_t most_changed;
  gs_outcome *out;
} rerun;

// ---- Changing elements

// Whether the next element of a suspect is to be changed, which it then counts.
static bool takes_turn(const rerun *r, struct gs_change change) {
  if (!change.suspect->is_chosen || r->out->changed == r->most_changed) return false;
  r->out->changed++;
  r->out->last = change;
  return true;
}

static gs_status set_element(gs_tensor **copy, const gs_tensor *original, size_t offset, double number,
                             gs_error *err) {
  if (!*copy) GS_TRY(gs_tensor_from(original->dtype, &original->shape, original->data, copy, err));
  gs_element_set(original->dtype, (*copy)->data, offset, number);
  return GS_OK;
}

static gs_status change_source(void *context, const gs_position *at, gs_id value, gs_tensor **tensor,
                               gs_error *err) {
  const rerun *r = context;
  struct gs_change change = {gs_find_suspect(r->trials, r->sort, &at->root->values.items[value]), 0, value,
                             0};
  gs_tensor *copy = NULL;
  for (; change.suspect && change.offset < (*tensor)->count; change.offset++)
    if (!isfinite(gs_element_get((*tensor)->dtype, (*tensor)->data, change.offset)) && !takes_turn(r, change))
      GS_TRY(set_element(&copy, *tensor, change.offset, 1, err));
  if (copy) gs_tensor_replace(tensor, copy);
  return GS_OK;
}

static double decided_otherwise(const gs_node *node, const gs_tensor *output, size_t offset) {
  const gs_dtype_traits *type = &gs_dtype_table[output->dtype];
  double number = gs_element_get(output->dtype, output->data, offset);
  if (!(gs_traits_of(node)->flags & GS_QUANTISED)) return number == 0;
  return number > (type->lowest + type->highest) / 2 ? type->lowest : type->highest;
}

static gs_status change_made_or_decided(const rerun *r, const gs_node *node, const gs_node_report *report,
                                        struct gs_change change, gs_tensor **copy, gs_error *err) {
  const gs_tensor *output = report->outputs[change.slot];
  for (;; change.offset++) {
    if (r->sort == GS_DECIDER && (!change.suspect->is_chosen || r->out->changed == r->most_changed))
      return GS_OK;
    GS_TRY(gs_next_suspect_element(r->trials->debugger, r->sort, node, report, change.slot, &change.offset,
                                   err));
    if (change.offset == output->count) return GS_OK;
    double number = r->sort == GS_MAKER ? 1 : decided_otherwise(node, output, change.offset);
    if (takes_turn(r, change) == (r->sort == GS_DECIDER))
      GS_TRY(set_element(copy, output, change.offset, number, err));
  }
}

// What overflows in float64 too lies between its largest number and infinity. So if both give the same
// results, the true value does.
static gs_status change_overflowed(const rerun *r, const gs_node *node, const gs_node_report *report,
                                   struct gs_change change, gs_tensor **copy, gs_error *err) {
  const gs_tensor *output = report->outputs[change.slot];
  gs_dtype usual = r->trials->usual_types[node->outputs.items[change.slot]];
  if (!gs_dtype_is_float(usual)) return GS_OK;
  for (size_t offset = 0; !gs_node_is_at_pole(node, report); offset++) {
    GS_TRY(
        gs_next_suspect_element(r->trials->debugger, GS_OVERFLOW, node, report, change.slot, &offset, err));
    if (offset == output->count) break;
    change.suspect->is_saturated = true;
    change.offset = offset;
    double largest =
        copysign(gs_dtype_table[output->dtype].highest, gs_element_get(output->dtype, output->data, offset));
    if (!takes_turn(r, change)) GS_TRY(set_element(copy, output, offset, largest, err));
  }
  gs_suspect *s = change.suspect;
  double highest = gs_dtype_table[usual].highest;
  for (change.offset = 0; s->is_chosen && change.offset < output->count; change.offset++) {
    double number = gs_element_get(output->dtype, output->data, change.offset);
    bool is_mask = usual == GS_FLOAT16 && fabs(number / DEEP_MASK - 1) < 0.01;
    if (isfinite(number) && fabs(number) > highest && !is_mask && takes_turn(r, change))
      GS_TRY(set_element(copy, output, change.offset, copysign(INFINITY, number), err));
  }
  for (; s->is_chosen && s->next_infinity < s->infinities.count; s->next_infinity++) {
    const gs_infinite_element *was = &s->infinities.items[s->next_infinity];
    if (was->event > change.event || (was->event == change.event && was->slot > change.slot)) break;
    change.offset = was->offset;
    if (was->event == change.event && was->offset < output->count &&
        fabs(gs_element_get(output->dtype, output->data, was->offset)) <= highest && takes_turn(r, change))
      GS_TRY(set_element(copy, output, was->offset, was->number, err));
  }
  return GS_OK;
}

static gs_status change_node(void *context, const gs_position *at, const gs_node_report *report,
                             gs_error *err) {
  const rerun *r = context;
  const gs_node *node = at->node;
  struct gs_change change = {gs_find_suspect(r->trials, r->sort, node), at->event, 0, 0};
  gs_tensor *copies[8] = {0};
  gs_status status = gs_debugger_check_cancelled(r->trials->debugger, err);
  if (!change.suspect || (r->sort == GS_DECIDER && !gs_node_may_hide_nan(node, report, NULL))) return status;
  size_t count = GS_MIN(node->outputs.count, GS_COUNT(copies));  // an operator with more only moves elements
  for (; status == GS_OK && change.slot < count; change.slot++)
    if (report->outputs[change.slot] && gs_tensor_has_elements(report->outputs[change.slot]))
      status = (r->sort == GS_OVERFLOW ? change_overflowed : change_made_or_decided)(
          r, node, report, change, &copies[change.slot], err);
  for (size_t slot = 0; slot < count; slot++)
    if (copies[slot]) gs_tensor_replace(&report->values[node->outputs.items[slot]], copies[slot]);
  return status;
}

// ---- Float64, for the nodes that the overflows reach

typedef struct reach {
  const gs_graph *graph;
  bool *nodes, *values;
} reach;

static bool reach_value(void *context, gs_id id) {
  const reach *r = context;
  if (r->values[id]) return false;
  const gs_value *value = &r->graph->values.items[id];
  if (value->producer != GS_NONE) r->nodes[value->producer] = true;
  return r->values[id] = true;
}

static gs_dtype type_for(void *context, const gs_node *node) {
  return ((const gs_experiments *)context)->is_widened[node->id] ? GS_FLOAT64 : GS_UNTYPED;
}

// One that is added has zeros and one other number; one that is chosen, or is a floor, may have only that
// number.
static gs_status deepen_mask(const gs_node *node, gs_dtype usual, gs_tensor **operand, gs_error *err) {
  const gs_tensor *mask = *operand;
  if (usual != GS_FLOAT16 || !gs_node_is(node, "Add Sum Where Max")) return GS_OK;
  gs_summary s = gs_tensor_summary(*operand, NULL);
  if (!gs_may_be_clamped_mask(s.min) || (!s.zeros && !gs_node_is(node, "Where Max"))) return GS_OK;
  size_t masked = 0;
  for (size_t offset = 0; offset < mask->count; offset++)
    masked += gs_element_get(mask->dtype, mask->data, offset) == s.min;
  if (masked + s.zeros + s.neginf != mask->count) return GS_OK;
  gs_tensor *copy = NULL;
  for (size_t offset = 0; offset < mask->count; offset++)
    if (gs_element_get(mask->dtype, mask->data, offset) == s.min)
      GS_TRY(set_element(&copy, mask, offset, DEEP_MASK, err));
  gs_tensor_replace(operand, copy);
  return GS_OK;
}

// The zero at a pole may itself be an underflow, anywhere before it.
static gs_status plan_float64(gs_experiments *trials, gs_error *err) {
  const gs_graph *graph = trials->tape->replay.root;
  if (!(trials->is_widened = calloc(graph->nodes.count + graph->values.count, sizeof *trials->is_widened)))
    return gs_out_of_memory(err);
  reach r = {graph, trials->is_widened, trials->is_widened + graph->nodes.count};
  trials->in_float64 = (gs_variation){.float_type = type_for,
                                      .alter_operand = deepen_mask,
                                      .context = trials,
                                      .usual_types = trials->usual_types};
  GS_EACH (suspect, trials->suspects[GS_OVERFLOW].list) {
    const gs_node *node = suspect->subject;
    if (suspect->is_at_pole) return memset(r.nodes, true, graph->nodes.count), GS_OK;
    GS_EACH (output, node->outputs)
      if (*output != GS_NONE && !gs_graph_visit_downstream(graph, *output, reach_value, &r))
        return gs_out_of_memory(err);
  }
  return GS_OK;
}

// ---- Reruns

static gs_status take_results(void *context, const gs_position *at, gs_tensor *const *values, gs_error *err) {
  const rerun *r = context;
  return gs_collect_results(r->trials, at->root, values, &r->out->results, err);
}

void gs_outcome_free(gs_outcome *outcome) {
  gs_run_results_free(&outcome->results);
  *outcome = (gs_outcome){0};
}

// A change may keep a loop from ending.
static gs_status run_again(gs_experiments *trials, gs_suspect_sort sort, uint64_t most_changed,
                           gs_outcome *out, gs_error *err) {
  gs_debugger *d = trials->debugger;
  size_t most_reruns = d->options.limits.reruns ? d->options.limits.reruns : DEFAULT_RERUNS;
  gs_outcome_free(out);
  if ((out->has_failed = ++trials->reruns > most_reruns))
    return gs_error_set(&out->why, "it would take more than %zu reruns", most_reruns), GS_OK;
  GS_TRY(gs_debugger_progress(d, "running again, to see what matters", (int64_t)trials->reruns, 0, err));
  GS_EACH (suspect, trials->suspects[sort].list) suspect->next_infinity = 0;
  rerun r = {trials, sort, most_changed, out};
  gs_replay replay = trials->tape->replay;
  replay.last_event = 2 * trials->tape->last_event + SPARE_EVENTS;
  replay.observer =
      &(gs_observer){.source = change_source, .node = change_node, .ended = take_results, .context = &r};
  replay.variation = sort == GS_OVERFLOW ? &trials->in_float64 : NULL;
  gs_status status = gs_debugger_replay(d, &replay, &out->why);
  if (status == GS_CANCELLED) return *err = out->why, status;
  if (status == GS_OK) gs_error_set(&out->why, "it goes on for more than twice as long");
  out->has_failed = status != GS_OK || replay.complete != trials->tape->replay.complete;
  gs_error_prefix(&out->why, "the rerun that would tell did not finish");
  return GS_OK;
}

gs_status gs_run_control(gs_experiments *trials, gs_suspect_sort sort, gs_outcome *out, gs_error *err) {
  if (sort == GS_OVERFLOW && !trials->is_widened) GS_TRY(plan_float64(trials, err));
  return run_again(trials, sort, 0, out, err);
}

// ---- Comparing

static size_t load(double block[BLOCK], const gs_tensor *tensor, size_t first) {
  size_t count = GS_MIN(BLOCK, tensor->count - first);
  gs_convert(GS_FLOAT64, block, tensor->dtype,
             (const char *)tensor->data + first * gs_dtype_size(tensor->dtype), count);
  return count;
}

// Masks are left out of the scale, or nothing beside them could be seen to differ.
static double tolerance_for(gs_dtype usual, const gs_tensor *exact) {
  double block[BLOCK], scale = 0;
  for (size_t first = 0; gs_dtype_is_float(usual) && first < exact->count; first += BLOCK)
    for (size_t i = load(block, exact, first); i--;)
      if (fabs(block[i]) <= gs_dtype_table[usual].highest && !gs_is_mask_level(usual, block[i]))
        scale = fmax(scale, fabs(block[i]));
  return fmax(0.05 * scale, gs_dtype_table[usual].epsilon);
}

bool gs_result_differs(gs_suspect_sort sort, gs_dtype usual, gs_tensor *result, gs_tensor *control,
                       size_t *out_offset) {
  *out_offset = SIZE_MAX;
  if (!gs_shape_equal(&result->shape, &control->shape))
    return sort != GS_MAKER || !gs_tensor_is_finite(result, NULL);
  if (sort == GS_DECIDER) return memcmp(result->data, control->data, gs_tensor_bytes(result)) != 0;
  if (sort == GS_MAKER && gs_tensor_is_finite(result, NULL)) return false;
  double a[BLOCK], b[BLOCK], most = sort == GS_OVERFLOW ? tolerance_for(usual, control) : 0;
  for (size_t first = 0; first < result->count; first += BLOCK) {
    load(b, control, first);
    for (size_t i = 0, count = load(a, result, first); i < count; i++) {
      double difference = fabs(a[i] - b[i]);
      if (sort == GS_MAKER) difference = isnan(a[i]) ? !isnan(b[i]) : isinf(a[i]) && isfinite(b[i]);
      if (sort == GS_OVERFLOW && gs_may_be_clamped_mask(a[i]) && b[i] <= 0.99 * DEEP_MASK) continue;
      if (isfinite(difference) && difference > most) most = difference, *out_offset = first + i;
    }
  }
  return *out_offset != SIZE_MAX;
}

static bool differs(const gs_experiments *trials, gs_suspect_sort sort, const gs_outcome *outcome,
                    const gs_run_results *control) {
  if (outcome->has_failed || outcome->results.count != control->count) return true;
  for (size_t i = 0; i < control->count; i++) {
    const gs_run_result *result = &outcome->results.items[i];
    gs_dtype usual =
        i < trials->results.count ? trials->results.items[i].tensor->dtype : result->tensor->dtype;
    if (gs_result_differs(sort, usual, result->tensor, control->items[i].tensor, &(size_t){0})) return true;
  }
  return false;
}

// ---- Finding one that matters

// Round 0 chooses all. Two decisions may cancel, as in (x > 0) - (x < 0), so later rounds choose by one bit
// of their numbers: every pair is parted, either way round.
static size_t choose(gs_experiments *trials, gs_suspect_sort sort, unsigned round) {
  size_t open = 0;
  GS_EACH (suspect, trials->suspects[sort].list) {
    suspect->is_chosen = !suspect->is_settled && (!round || (open >> (round - 1) / 2 & 1) == round % 2);
    open += !suspect->is_settled;
  }
  return open;
}

static gs_status halve(gs_experiments *trials, gs_suspect_sort sort, const gs_run_results *control,
                       gs_outcome *out, gs_error *err) {
  gs_outcome trial = {0};
  gs_status status = GS_OK;
  // The first one is usually enough.
  for (uint64_t same = 0, tried = 1; status == GS_OK && same + 1 < out->changed;
       tried = (same + out->changed) / 2) {
    status = run_again(trials, sort, tried, &trial, err);
    if (!differs(trials, sort, &trial, control)) {
      same = tried;
      continue;
    }
    if (!trial.changed) trial.last = out->last;
    gs_outcome former = *out;
    *out = trial;
    trial = former;
  }
  gs_outcome_free(&trial);
  return status;
}

gs_status gs_find_pivot(gs_experiments *trials, gs_suspect_sort sort, const gs_run_results *control,
                        gs_outcome *out, gs_error *err) {
  size_t open = choose(trials, sort, 0);
  for (unsigned round = 0; round ? sort == GS_DECIDER && (open - 1) >> (round - 1) / 2 : open;
       choose(trials, sort, ++round)) {
    GS_TRY(run_again(trials, sort, UINT64_MAX, out, err));
    if (!differs(trials, sort, out, control)) continue;
    GS_TRY(halve(trials, sort, control, out, err));
    if (out->last.suspect) return GS_OK;
    if (!out->has_failed)
      gs_error_set(&out->why, "the run gives other results each time that it is computed");
    out->has_failed = true;
    GS_EACH (suspect, trials->suspects[sort].list)
      if (suspect->is_chosen) return out->last.suspect = suspect, GS_OK;
  }
  gs_outcome_free(out);
  return GS_OK;
}
