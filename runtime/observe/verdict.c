// From a bad record to a cause, and to a hit of `fault`.
#include "observe/state.h"
#include "tensor/summary.h"

gs_tensor *gs_record_summary_tensor(const gs_record *record) {
  gs_tensor *summary_tensor = NULL;
  if (record && record->is_summarised)
    gs_tensor_of_summary(record->dtype, &record->shape, &record->summary, &summary_tensor, &(gs_error){0});
  return summary_tensor;
}

gs_status gs_tracer_explain(void *tracer, const gs_graph *graph, gs_id value, gs_cause *cause,
                            gs_error *err) {
  gs_traced_root *root = gs_tracer_root_of(tracer, graph);
  const char *name = graph->values.items[value].name;
  const gs_record *record = gs_root_latest(root, value);
  if (!record)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "'%s' has not been computed yet, or not while anything was watched", name);
  if (record->trouble || record->beneath)
    return gs_follow_record(tracer, record->trouble ? record : record->beneath, cause, err);
  GS_TRY(gs_explain_idleness(root, value, cause, err));
  if (!*cause->reason)
    cause->reason = gs_arena_format(
        &cause->arena, "Every element of %s was finite when it was last made, so there is nothing to follow.",
        name);
  return cause->arena.failed ? gs_out_of_memory(err) : GS_OK;
}

// An origin that was one in this step or the last is the same fault going on, and the gradients of a bad loss
// mean nothing.
static bool is_news(gs_tracer *tracer, gs_record *origin) {
  gs_value_state *state = &origin->root->values.items[origin->value];
  if (origin->trouble->is_reported) return false;
  origin->trouble->is_reported = true;
  if (origin->trouble->has_reached_loss) tracer->steps_to_bad_loss = origin->step + 1;
  if (origin->slot && origin->slot->phase == GS_BACKWARD && tracer->steps_to_bad_loss == origin->step + 1)
    return false;
  bool is_new = tracer->step > state->faulty_until;
  state->faulty_until = tracer->step + 1;
  return is_new;
}

static gs_status raise_hit(gs_tracer *tracer, gs_record *victim, gs_cause *cause, gs_latest_tensor *latest,
                           void *context, gs_error *err) {
  const gs_record *origin = gs_record_origin(victim),
                  *shown = victim->root == origin->root && !latest ? victim : origin;
  gs_traced_root *root = shown->root;
  gs_id value = shown->value;
  if (shown->variable) GS_TRY(gs_root_value_of_variable(root, shown->variable, &value, err));
  GS_TRY(gs_follow_record(tracer, victim, cause, err));
  if (cause->intended) GS_TRY(gs_cause_blame_mask(cause, err));
  gs_hit hit = {
      .position = gs_record_position(origin, origin->slot ? origin->node : origin->trouble->first_consumer),
      .cause = cause,
      .value = &root->graph->values.items[value]};
  if (latest && gs_root_latest(root, value) == shown)
    hit.tensor = gs_tensor_retain(latest(context, root->graph, value));
  if (!hit.tensor && !(hit.tensor = gs_record_summary_tensor(shown))) return gs_out_of_memory(err);
  gs_debugger_report_fault(tracer->debugger, hit);
  gs_tensor_release(hit.tensor);
  return GS_OK;
}

void gs_report_fault(gs_tracer *tracer, gs_record *victim, gs_latest_tensor *latest, void *context) {
  if (!(gs_debugger_wants(tracer->debugger) & GS_WANTS_FAULTS) || !is_news(tracer, gs_record_origin(victim)))
    return;
  gs_error err;
  gs_cause *cause = gs_cause_create(NULL);
  if ((cause ? raise_hit(tracer, victim, cause, latest, context, &err) : gs_out_of_memory(&err)) != GS_OK)
    gs_debugger_report_unchecked(tracer->debugger, err.message, "faults in root '%s'",
                                 victim->root->graph->name);
  gs_cause_destroy(cause);
}

gs_status gs_tracer_judge(gs_tracer *tracer, const gs_tag *tags, size_t count) {
  bool is_any_bad = false;
  for (size_t i = 0; i < count; i++) {
    gs_record *record = gs_journal_find(&tracer->journal, tags[i]);
    if (record && record->trouble) gs_report_fault(tracer, record, NULL, NULL), is_any_bad = true;
    if (!record && tags[i])
      gs_debugger_report_unchecked(tracer->debugger, "they had been forgotten by the time that they counted",
                                   "some losses or gradients");
  }
  return is_any_bad ? gs_debugger_end_run(tracer->debugger) : GS_OK;
}
