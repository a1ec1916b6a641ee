// From a bad record to a cause, and to a hit.
#include <string.h>

#include "debug/spike/spike.h"
#include "observe/state.h"
#include "tensor/summary.h"

gs_tensor *gs_record_summary_tensor(const gs_record *record) {
  gs_tensor *summary_tensor = NULL;
  if (record && record->is_summarised)
    gs_tensor_of_summary(record->dtype, &record->shape, &record->summary, &summary_tensor, &(gs_error){0});
  return summary_tensor;
}

// ---- Causes

// An axis that is as long as the first input's may be anything, unless the tensor was computed from that.
static gs_status name_the_row(gs_cause *cause, const gs_record *origin, gs_error *err) {
  const gs_fact *fact = &cause->path.items[cause->origin].fact;
  const int64_t *dims = fact->shape.dims;
  bool keeps_rows =
      origin->slot && (origin->slot->phase == GS_FORWARD ||
                       (origin->slot->phase == GS_BACKWARD && origin->slot->traits->flags & GS_ELEMENTWISE));
  if (!keeps_rows || fact->offset == GS_WHOLE_TENSOR || !fact->shape.rank || origin->rows < 2 ||
      2 * gs_summary_nonfinite(&fact->summary) > fact->summary.count || dims[0] != origin->rows ||
      (fact->shape.rank > 1 && dims[1] == dims[0]))
    return GS_OK;
  size_t row = fact->offset / gs_shape_span(&fact->shape, 1, fact->shape.rank);
  cause->background = gs_arena_format(&cause->arena, "%s in row %zu of the batch.%s%s",
                                      gs_summary_nonfinite(&fact->summary) > 1 ? "The first is" : "It is",
                                      row, *cause->background ? " " : "", cause->background);
  return cause->background ? GS_OK : gs_out_of_memory(err);
}

static gs_status explain(gs_tracer *tracer, const gs_record *bad, gs_cause *cause, gs_error *err) {
  GS_TRY(gs_follow_record(tracer, bad, cause, err));
  const gs_record *origin = cause->path.items[cause->origin].fact.id.owner;
  if (origin && origin->trouble) GS_TRY(name_the_row(cause, origin, err));
  for (size_t i = 0; i <= cause->origin; i++) {
    const gs_record *record = cause->path.items[i].fact.id.owner;
    const gs_trouble *trouble = record ? record->trouble : NULL;
    if (trouble && trouble->remark && i == cause->origin && trouble->is_guarded) cause->background = "";
    if (trouble && trouble->remark) GS_TRY(gs_cause_remark(cause, trouble->remark, trouble->is_doubted, err));
    if (trouble && trouble->is_guarded && !trouble->remark)
      GS_TRY(
          gs_cause_remark(cause, "That call has not been looked into, as no fault came of it.", true, err));
    if (trouble && trouble->is_guarded) cause->remedy = "";
  }
  return GS_OK;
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
    return explain(tracer, record->trouble ? record : record->beneath, cause, err);
  GS_TRY(gs_explain_idleness(root, value, cause, err));
  if (!*cause->reason)
    cause->reason = gs_arena_format(
        &cause->arena, "Every element of %s was finite when it was last made, so there is nothing to follow.",
        name);
  return cause->arena.failed ? gs_out_of_memory(err) : GS_OK;
}

void gs_tracer_remark(gs_tracer *tracer, gs_tag tag, const char *sentence, bool is_doubt) {
  gs_record *record = gs_journal_find(&tracer->journal, tag);
  if (!record || !record->trouble) return;
  free(record->trouble->remark);
  record->trouble->remark = strdup(sentence);
  record->trouble->is_doubted = is_doubt;
  record->trouble->is_replayed = true;
}

// ---- Hits

static gs_status raise_hit(gs_tracer *tracer, const gs_record *victim, gs_cause *cause,
                           gs_latest_tensor *latest, void *context, gs_error *err) {
  gs_id value = victim->value;
  // This may move the graph's values, so it comes before the cause points at them.
  if (victim->variable) GS_TRY(gs_root_value_of_variable(victim->root, victim->variable, &value, err));
  GS_TRY(explain(tracer, victim, cause, err));
  if (cause->intended) GS_TRY(gs_cause_blame_mask(cause, err));
  gs_cause_add_climb(cause, gs_debugger_health(tracer->debugger));
  const gs_record *origin = cause->path.items[cause->origin].fact.id.owner;
  if (!origin) origin = victim;
  const gs_record *shown = victim->root == origin->root && !latest ? victim : origin;
  gs_traced_root *root = shown->root;
  if (shown != victim) value = shown->value;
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
  gs_error err;
  gs_cause *cause = gs_cause_create(NULL);
  if ((cause ? raise_hit(tracer, victim, cause, latest, context, &err) : gs_out_of_memory(&err)) != GS_OK)
    gs_debugger_report_unchecked(tracer->debugger, err.message, "faults in root '%s'",
                                 victim->root->graph->name);
  gs_cause_destroy(cause);
}

static gs_status raise_mistake(gs_tracer *tracer, const gs_record *record, gs_mistake mistake,
                               gs_cause *cause, gs_error *err) {
  gs_fact fact = gs_record_fact(record);
  mistake.position = gs_record_position(record, record->node);
  GS_TRY(
      gs_cause_add_link(cause, GS_LINK_ORIGIN, &fact, &(gs_derivation){.position = mistake.position}, err));
  cause->path.items->text = mistake.tensor;
  cause->reason = mistake.reason;
  cause->remedy = mistake.remedy;
  cause->has_summaries = true;
  gs_hit hit = {.position = mistake.position, .cause = cause, .value = fact.value};
  GS_TRY(gs_tensor_of_summary(record->dtype, &record->shape, &record->summary, &hit.tensor, err));
  gs_debugger_report_mistake(tracer->debugger, mistake, hit);
  gs_tensor_release(hit.tensor);
  return GS_OK;
}

gs_status gs_tracer_report_mistake(gs_tracer *tracer, const gs_slot *slot, gs_mistake mistake,
                                   gs_error *err) {
  const gs_record *record = gs_root_latest(slot->root, slot->model.outputs.items[0]);
  gs_cause *cause = gs_cause_create(NULL);
  gs_status status = cause ? raise_mistake(tracer, record, mistake, cause, err) : gs_out_of_memory(err);
  gs_cause_destroy(cause);
  return status == GS_OK ? gs_debugger_end_run(tracer->debugger) : status;
}
