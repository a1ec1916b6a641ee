// A run is faulty if a NaN or an unintended infinity reaches a result, if a NaN decides one, or if an
// overflow makes one wrong. The results' worst elements are followed first, which finds most origins at once.
// Every other suspect is then either ruled out by an experiment, or reported, or named as unchecked.
#include "debug/fault/fault.h"

#include <math.h>

#include "debug/fault/overflow_path.h"
#include "debug/fault/suspects.h"
#include "debug/state.h"
#include "tensor/convert.h"
#include "tensor/summary.h"
#include "tensor/summary_text.h"

typedef struct inquiry {
  const gs_fault_search *search;
  gs_experiments trials;
  gs_tape_facts facts;
  GS_VECTOR(gs_fact) results;  // one for each of the experiments', with no element chosen
  gs_map origins;              // that have been taken, by the address of the node or source
  bool is_poisoned;            // a trail led to a fault that an earlier run reported
  gs_derivation derivation;
  gs_error *err;
} inquiry;

static gs_fact element_of(const inquiry *q, size_t result, size_t offset) {
  const gs_tensor *tensor = q->trials.results.items[result].tensor;
  gs_fact fact = q->results.items[result];
  fact.offset = offset;
  fact.number = gs_element_get(tensor->dtype, tensor->data, offset);
  return fact;
}

static gs_status derive(inquiry *q, const gs_fact *fact) {
  gs_derivation_clear(&q->derivation);
  return gs_tape_derive(&q->facts, fact, &q->derivation, q->err);
}

// ---- Causes

gs_hit gs_hit_of_cause(const gs_cause *cause) {
  const gs_cause_link *origin = &cause->path.items[cause->origin];
  gs_hit hit = {
      .position = origin->position, .cause = cause, .value = origin->fact.value, .tensor = cause->tensor};
  if (hit.position.node && hit.position.node->inputs.count == cause->operands.count)
    hit.operands = cause->operands.items;
  if (hit.position.node) return hit;
  if (cause->origin && cause->path.items[cause->origin - 1].position.node)
    hit.position = cause->path.items[cause->origin - 1].position;
  else if (hit.value->consumers.count)
    hit.position.node = &hit.position.root->nodes.items[hit.value->consumers.items[0]];
  return hit;
}

static const void *origin_of(const gs_cause *cause) {
  const gs_cause_link *origin = &cause->path.items[cause->origin];
  return cause->was_reported     ? NULL
         : origin->position.node ? (const void *)origin->position.node
                                 : origin->fact.value;
}

static gs_status create_cause(const inquiry *q, gs_cause **out_cause) {
  return (*out_cause = gs_cause_create(&q->trials.debugger->options.limits.walk)) ? GS_OK
                                                                                  : gs_out_of_memory(q->err);
}

// Adds a link for a finite element, and moves on to the NaN that it was computed from.
static gs_status step_to_nan(inquiry *q, gs_cause *cause, gs_fact *fact) {
  GS_TRY(derive(q, fact));
  GS_TRY(gs_cause_add_link(cause, GS_LINK_CARRIED, fact, &q->derivation, q->err));
  for (size_t i = 0; i < q->derivation.operands.count; i++)
    if (isnan(q->derivation.operands.items[i].number))
      return *fact = gs_derivation_operand(&q->derivation, i), GS_OK;
  return GS_OK;
}

// Of a cause that has been followed, if its origin is new. `effect` may be NULL.
static gs_status hand_over(inquiry *q, gs_cause *cause, const char *effect) {
  uintptr_t key = (uintptr_t)origin_of(cause);
  q->is_poisoned |= cause->was_reported;
  if (!key || cause->intended || gs_map_get_id(&q->origins, key)) return GS_OK;
  if (!cause->tensor)
    return gs_fail(q->err, GS_INTERNAL, "'%s' could not be followed", cause->path.items->fact.name);
  if (effect) GS_TRY(gs_cause_remark(cause, effect, false, q->err));
  if (cause->unsure)
    gs_debugger_report_unchecked(q->trials.debugger, cause->reason, "the origin of a fault in root '%s'",
                                 q->search->run->root->name);
  return gs_map_put_id(&q->origins, key, q) ? q->search->take(q->search->context, cause, q->err)
                                            : gs_out_of_memory(q->err);
}

// `*out_is_mask` may be NULL.
static gs_status conclude_from(inquiry *q, gs_fact fact, const char *effect, bool *out_is_mask) {
  gs_cause *cause;
  GS_TRY(create_cause(q, &cause));
  gs_status status = isfinite(fact.number) ? step_to_nan(q, cause, &fact) : GS_OK;
  if (status == GS_OK)
    status = isfinite(fact.number)
                 ? gs_fail(q->err, GS_INTERNAL, "the NaN that decides '%s' was not found", fact.name)
                 : gs_tape_follow(&q->facts, cause, &fact, q->err);
  if (status == GS_OK) status = hand_over(q, cause, effect);
  if (out_is_mask) *out_is_mask = cause->intended && !cause->unsure;
  gs_cause_destroy(cause);
  return status;
}

// ---- Suspects

static bool is_accounted_for(const inquiry *q, const gs_suspect *suspect) {
  return gs_map_get_id(&q->origins, (uintptr_t)suspect->subject) ||
         (suspect->is_followed &&
          (!suspect->origin || gs_map_get_id(&q->origins, (uintptr_t)suspect->origin)));
}

// One that only follows from a fault that is known needs no experiment.
static gs_status settle_if_explained(inquiry *q, gs_suspect *suspect) {
  if (!suspect->is_followed && !is_accounted_for(q, suspect) && (q->origins.count || q->is_poisoned)) {
    gs_cause *cause;
    gs_fact fact = suspect->first;
    GS_TRY(create_cause(q, &cause));
    gs_status status = isfinite(fact.number) ? step_to_nan(q, cause, &fact) : GS_OK;
    if (status == GS_OK && !isfinite(fact.number)) status = gs_tape_follow(&q->facts, cause, &fact, q->err);
    suspect->is_followed = status == GS_OK && !isfinite(fact.number);
    if (suspect->is_followed) suspect->origin = origin_of(cause);
    gs_cause_destroy(cause);
    GS_TRY(status);
  }
  suspect->is_settled |= is_accounted_for(q, suspect);
  return GS_OK;
}

// Gives the first that is left, or NULL.
static gs_status settle_explained(inquiry *q, gs_suspect_sort sort, gs_suspect **out_open) {
  *out_open = NULL;
  GS_EACH (suspect, q->trials.suspects[sort].list) {
    if (!suspect->is_settled) GS_TRY(settle_if_explained(q, suspect));
    if (!suspect->is_settled && !*out_open) *out_open = suspect;
  }
  return GS_OK;
}

static void leave_unchecked(const inquiry *q, gs_suspect_sort sort, gs_suspect *suspect, const char *why) {
  static const char *const questions[][2] = {[GS_MAKER] = {"NaNs and infinities", "reach a result"},
                                             [GS_DECIDER] = {"decisions made on NaNs", "change a result"},
                                             [GS_OVERFLOW] = {"overflows", "make a result wrong"}};
  gs_error reason;
  gs_error_set(&reason, "it is not known whether those of '%s' %s: %s", suspect->name, questions[sort][1],
               why);
  gs_debugger_report_unchecked(q->trials.debugger, reason.message, "%s in root '%s'", questions[sort][0],
                               q->search->run->root->name);
  suspect->is_settled = true;
}

// The element that was changed last, in the run as it was; if that went another way, the suspect's first.
static gs_status find_pivot_in_run(inquiry *q, gs_suspect_sort sort, const struct gs_change *pivot,
                                   gs_fact *out_fact) {
  gs_tape *tape = q->trials.tape;
  const gs_tape_entry *entry;
  *out_fact = pivot->suspect->first;
  GS_TRY(gs_tape_seek(tape, pivot->event, &entry, q->err));
  if (!entry || entry->position.event != pivot->event || entry->position.node != pivot->suspect->subject)
    return GS_OK;
  gs_tensor *output = entry->outputs[pivot->slot];
  size_t offset = pivot->offset;
  if (offset >= output->count) return GS_OK;
  GS_TRY(gs_next_suspect_element(q->trials.debugger, sort, entry->position.node,
                                 &(gs_node_report){.inputs = entry->inputs, .outputs = entry->outputs},
                                 pivot->slot, &offset, q->err));
  if (offset == pivot->offset)
    *out_fact = gs_tape_fact(tape, output, entry->position.node->outputs.items[pivot->slot], offset);
  return GS_OK;
}

// The first result that differs from the control's, or SIZE_MAX if the results cannot be paired.
static size_t find_difference(const inquiry *q, gs_suspect_sort sort, const gs_run_results *results,
                              const gs_run_results *control, size_t *out_offset) {
  const gs_run_results *usual = &q->trials.results;
  for (size_t i = 0; results->count == usual->count && control->count == usual->count && i < usual->count;
       i++) {
    if (!gs_result_differs(sort, usual->items[i].tensor->dtype, results->items[i].tensor,
                           control->items[i].tensor, out_offset))
      continue;
    if (!gs_shape_equal(&usual->items[i].tensor->shape, &control->items[i].tensor->shape))
      *out_offset = SIZE_MAX;
    return i;
  }
  return SIZE_MAX;
}

// The path from the wrong element counts only if it ends at the node that the experiment found.
static gs_status report_overflow(inquiry *q, const gs_suspect *suspect, const gs_fact *pivot,
                                 const gs_run_results *exact, size_t result, size_t offset) {
  gs_error effect;
  const char *name =
      result == SIZE_MAX ? "a result" : q->search->run->root->values.items[exact->items[result].value].name;
  if (offset == SIZE_MAX) {
    gs_error_set(&effect, "The result stays finite, but %s has another shape in float64.", name);
    return conclude_from(q, *pivot, effect.message, NULL);
  }
  gs_tensor *theirs = exact->items[result].tensor;
  size_t worst;
  if (gs_result_differs(GS_OVERFLOW, q->results.items[result].dtype, q->trials.results.items[result].tensor,
                        theirs, &worst))
    offset = worst;
  gs_fact fact = element_of(q, result, offset);
  gs_error_set(&effect, "The result stays finite, but %s is %s where float64 gives %s.", name,
               gs_number_format(fact.dtype, fact.number).text,
               gs_number_format(GS_FLOAT32, gs_element_get(theirs->dtype, theirs->data, offset)).text);
  gs_cause *cause;
  GS_TRY(create_cause(q, &cause));
  gs_status status = gs_follow_errors(&q->facts, &q->trials.in_float64, cause, &fact, q->err);
  if (status == GS_OK && !isfinite(fact.number)) status = gs_tape_follow(&q->facts, cause, &fact, q->err);
  bool is_found = status == GS_OK && !isfinite(fact.number) && origin_of(cause) == suspect->subject;
  if (is_found) status = hand_over(q, cause, effect.message);
  gs_cause_destroy(cause);
  return status != GS_OK || is_found ? status : conclude_from(q, *pivot, effect.message, NULL);
}

static gs_status report_pivot(inquiry *q, gs_suspect_sort sort, const gs_outcome *outcome,
                              const gs_run_results *control) {
  gs_suspect *suspect = outcome->last.suspect;
  size_t offset = SIZE_MAX, result = find_difference(q, sort, &outcome->results, control, &offset);
  bool is_mask = false;
  if (sort == GS_MAKER && offset != SIZE_MAX && !isfinite(element_of(q, result, offset).number))
    GS_TRY(conclude_from(q, element_of(q, result, offset), NULL, &is_mask));
  if (is_mask || is_accounted_for(q, suspect)) return GS_OK;
  gs_fact pivot;
  gs_error effect;
  GS_TRY(find_pivot_in_run(q, sort, &outcome->last, &pivot));
  if (sort == GS_OVERFLOW) return report_overflow(q, suspect, &pivot, control, result, offset);
  if (sort == GS_MAKER)
    gs_error_set(&effect, "That reaches a result too, where another fault covers it.");
  else
    gs_error_set(&effect, "The NaN then decides the result of %s without showing in it.", suspect->name);
  return conclude_from(q, pivot, effect.message, NULL);
}

static gs_status try_each(inquiry *q, gs_suspect_sort sort, const gs_run_results *control,
                          gs_outcome *outcome) {
  for (gs_suspect *suspect;; suspect->is_settled = true) {
    GS_TRY(settle_explained(q, sort, &suspect));
    GS_TRY(gs_find_pivot(&q->trials, sort, control, outcome, q->err));
    if (!(suspect = outcome->last.suspect)) return GS_OK;
    if (outcome->has_failed)
      leave_unchecked(q, sort, suspect, outcome->why.message);
    else if (suspect->is_saturated)
      leave_unchecked(q, sort, suspect,
                      "they are too large for float64 too, and the results depend on how large");
    else
      GS_TRY(report_pivot(q, sort, outcome, control));
  }
}

// ---- The whole inquiry

static gs_status examine(inquiry *q, gs_suspect_sort sort, gs_outcome *control, gs_outcome *outcome) {
  gs_suspect *open;
  GS_TRY(settle_explained(q, sort, &open));
  if (!open) return GS_OK;
  if (sort == GS_DECIDER) return try_each(q, sort, &q->trials.results, outcome);
  GS_TRY(gs_run_control(&q->trials, sort, control, q->err));
  if (control->has_failed) return leave_unchecked(q, sort, open, control->why.message), GS_OK;
  if (sort == GS_OVERFLOW && control->results.count == q->trials.results.count &&
      find_difference(q, sort, &q->trials.results, &control->results, &(size_t){0}) == SIZE_MAX)
    return GS_OK;
  size_t origins = q->origins.count;
  GS_TRY(try_each(q, sort, &control->results, outcome));
  if (sort == GS_OVERFLOW && q->trials.has_unlisted_infinities && q->origins.count == origins)
    leave_unchecked(q, sort, open, "a result is otherwise in float64, and there were too many to try each");
  return GS_OK;
}

static gs_status inquire(inquiry *q, gs_outcome *control, gs_outcome *outcome) {
  GS_TRY(gs_experiments_open(&q->trials, q->search->run, q->err));
  q->facts.home = q->trials.tape;
  GS_EACH (result, q->trials.results)
    if (!gs_vector_push(&q->results, gs_tape_fact(q->trials.tape, result->tensor, result->value, 0)))
      return gs_out_of_memory(q->err);

  bool any_nonfinite = false;
  for (size_t i = 0, offset; i < q->results.count; i++) {
    if (q->results.items[i].is_mask || !gs_worst_element(q->trials.results.items[i].tensor, &offset))
      continue;
    any_nonfinite = true;
    GS_TRY(conclude_from(q, element_of(q, i, offset), NULL, NULL));
  }
  for (gs_suspect_sort sort = any_nonfinite ? GS_MAKER : GS_DECIDER; sort < GS_SUSPECT_SORTS; sort++)
    GS_TRY(examine(q, sort, control, outcome));
  if (q->search->failed_node && !q->origins.count && !q->is_poisoned &&
      q->trials.suspects[GS_MAKER].list.count)
    leave_unchecked(q, GS_MAKER, q->trials.suspects[GS_MAKER].list.items, "the run failed first");
  return GS_OK;
}

gs_status gs_find_faults(gs_debugger *d, const gs_fault_search *search, gs_error *err) {
  gs_verdicts *verdicts = search->verdicts;
  inquiry q = {search, {d, search->failed_node, .reruns = 0}, {d, verdicts, .home = NULL}, .err = err};
  gs_outcome control = {0}, outcome = {0};
  gs_status status = inquire(&q, &control, &outcome);
  if (q.is_poisoned || q.origins.count) verdicts->last_bad_step = search->run->step;
  if (verdicts->first_bad_step < 0) verdicts->first_bad_step = verdicts->last_bad_step;
  if (status != GS_OK) *verdicts = (gs_verdicts){search->run->step + 1, -1, -1};
  gs_outcome_free(&control);
  gs_outcome_free(&outcome);
  gs_tape_facts_free(&q.facts);
  gs_experiments_close(&q.trials);
  gs_vector_free(&q.results);
  gs_map_free(&q.origins);
  gs_derivation_free(&q.derivation);
  return status;
}
