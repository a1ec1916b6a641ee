#include "debug/fault/why.h"

#include <math.h>

#include "cause/misfit.h"
#include "debug/fault/tape_facts.h"
#include "debug/spike/spike.h"
#include "debug/state.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

static gs_status follow(gs_debugger *d, gs_cause *cause, const gs_observation *seen, uint64_t last_event,
                        size_t member, size_t offset, gs_error *err) {
  gs_tape_facts facts = {.debugger = d};
  gs_fact fact;
  gs_status status = GS_OK;
  if (seen->value->kind == GS_PARAMETER)
    fact = gs_present_parameter_fact(&facts, seen, offset);
  else
    status = gs_tape_record_to_value(d,
                                     (gs_replay){.root = seen->root,
                                                 .step = seen->step,
                                                 .run = seen->run,
                                                 .last_event = last_event,
                                                 .looks_ahead = last_event},
                                     (gs_id)(seen->value - seen->root->values.items), member, offset,
                                     &facts.home, &fact, err);
  if (status == GS_OK) status = gs_tape_follow(&facts, cause, &fact, err);
  gs_tape_facts_free(&facts);
  return status == GS_NOT_FOUND ? GS_FAILED_PRECONDITION : status;
}

static gs_status explain_worst(gs_debugger *d, gs_cause *cause, const gs_observation *seen,
                               uint64_t last_event, gs_error *err) {
  gs_members members = gs_tensor_members(&seen->tensor);
  bool has_nan = gs_tensor_summary(seen->tensor, NULL).nan;
  for (size_t i = 0, offset; i < members.count; i++)
    if (gs_worst_element(members.items[i], &offset) &&
        has_nan == (gs_tensor_summary(members.items[i], NULL).nan > 0))
      return follow(d, cause, seen, last_event, i, offset, err);
  cause->reason = gs_arena_format(
      &cause->arena, "Every element of %s is finite, so there is nothing to follow.", seen->value->name);
  return cause->reason ? GS_OK : gs_out_of_memory(err);
}

static gs_status explain(gs_debugger *d, gs_cause *cause, const gs_observation *seen, uint64_t last_event,
                         size_t offset, gs_error *err) {
  gs_tensor *tensor = seen->tensor;
  const char *name = seen->value->name;
  if (gs_root_of(d, seen->root)->explains)
    return d->abilities.explain(d->abilities.context, seen->root,
                                (gs_id)(seen->value - seen->root->values.items), cause, err);
  if (offset == SIZE_MAX) return explain_worst(d, cause, seen, last_event, err);
  if (!gs_tensor_has_elements(tensor))
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "'%s' is a sequence or an empty optional, so it has no such element", name);
  if (offset >= tensor->count)
    return gs_fail(err, GS_OUT_OF_RANGE, "'%s' has only %zu elements", name, tensor->count);
  if (!isfinite(gs_element_get(tensor->dtype, tensor->data, offset)))
    return follow(d, cause, seen, last_event, 0, offset, err);
  cause->reason = gs_arena_format(&cause->arena,
                                  "That element of %s is %s, which is finite, so there is nothing to follow.",
                                  name, gs_element_format(tensor->dtype, tensor->data, offset).text);
  return cause->reason ? GS_OK : gs_out_of_memory(err);
}

gs_status gs_debugger_why(gs_debugger *d, const char *root, const char *name, gs_moment at, size_t offset,
                          gs_cause **out_cause, gs_error *err) {
  gs_observation seen;
  GS_TRY(gs_debugger_locate(d, root, name, &seen, err));
  bool from_summaries = gs_root_of(d, seen.root)->explains && at.step < 0;  // which outlast the tensor
  if (!from_summaries) GS_TRY(gs_debugger_read_at(d, root, name, at, &seen, err));
  gs_cause *cause = gs_cause_create(&d->options.limits.walk);
  gs_status status = cause ? explain(d, cause, &seen, seen.event, offset, err) : gs_out_of_memory(err);
  gs_tensor_release(seen.tensor);
  gs_tensor_release(seen.previous);
  if (status == GS_OK) gs_cause_add_climb(cause, d->health);
  if (status == GS_OK)
    *out_cause = cause;
  else
    gs_cause_destroy(cause);
  return status;
}

gs_cause *gs_cause_not_found(const gs_hit *hit, const char *why) {
  gs_cause *cause = gs_cause_create(NULL);
  gs_summary summary = gs_tensor_summary(hit->tensor, NULL);
  gs_fact fact = gs_fact_of_summary(hit->value, hit->tensor->dtype, &hit->tensor->shape, &summary);
  if (cause && gs_cause_give_up(cause, &fact, &hit->position, why, &(gs_error){0}) == GS_OK) return cause;
  gs_cause_destroy(cause);
  return NULL;
}

gs_cause *gs_cause_of_hit(gs_debugger *d, const gs_hit *hit) {
  gs_observation seen = {hit->position.root, hit->value, hit->tensor, .step = hit->position.step,
                         .run = hit->position.run};
  gs_error err;
  gs_cause *cause = gs_cause_create(&d->options.limits.walk);
  gs_status status =
      cause ? explain(d, cause, &seen, hit->position.event, SIZE_MAX, &err) : gs_out_of_memory(&err);
  if (status == GS_OK) return gs_cause_add_climb(cause, d->health), cause;
  gs_cause_destroy(cause);
  gs_debugger_report_unchecked(d, err.message, "the cause of a hit in root '%s'", hit->position.root->name);
  return gs_cause_not_found(hit, err.message);
}

// ---- Errors

typedef struct failed_run {
  const gs_node *node;
  gs_tensor **inputs;  // the node's, as the tape knows them
} failed_run;

static gs_status keep_inputs(void *context, const gs_position *at, gs_tensor *const *values, gs_error *err) {
  (void)at, (void)err;
  const failed_run *run = context;
  for (size_t i = 0; i < run->node->inputs.count; i++)
    if (run->node->inputs.items[i] != GS_NONE)
      run->inputs[i] = gs_tensor_retain(values[run->node->inputs.items[i]]);
  return GS_OK;
}

static gs_fact fact_on_tape(void *facts, gs_tensor *tensor, gs_id value) {
  return gs_tape_fact(((gs_tape_facts *)facts)->home, tensor, value, 0);
}

static gs_status follow_failure(gs_debugger *d, gs_cause *cause, failed_run *run, const char *detail,
                                gs_error *err) {
  const gs_position *at = &d->position;
  gs_tape_facts facts = {.debugger = d};
  gs_replay replay = {at->root, at->step, at->run,
                      .observer = &(gs_observer){.ended = keep_inputs, .context = run}};
  gs_status status = gs_tape_record(d, replay, &facts.home, err);
  gs_failure failure = {*at, run->inputs, detail, gs_tape_derive, gs_tape_find_maker, fact_on_tape, &facts};
  if (status == GS_OK) status = gs_cause_follow_misfit(cause, &failure, err);
  for (size_t i = 0; i < run->node->inputs.count; i++) gs_tensor_release(run->inputs[i]);
  gs_tape_facts_free(&facts);
  return status;
}

gs_cause *gs_cause_of_failure(gs_debugger *d, const char *detail) {
  failed_run run = {d->position.node, calloc(d->position.node->inputs.count + 1, sizeof *run.inputs)};
  gs_cause *cause = gs_cause_create(&d->options.limits.walk);
  gs_error err;
  gs_status status =
      cause && run.inputs ? follow_failure(d, cause, &run, detail, &err) : gs_out_of_memory(&err);
  free(run.inputs);
  if (status == GS_OK) return cause;
  gs_cause_destroy(cause);
  gs_debugger_report_unchecked(d, err.message, "the cause of an error in root '%s'", d->position.root->name);
  return NULL;
}
