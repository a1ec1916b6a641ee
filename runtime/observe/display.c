// For a host whose tensors are out of reach: the debugger is shown each node with summary-only tensors, and
// `fault` judges the variables, and what the host says that it must.
#include "observe/state.h"

enum { MOST_UNUSED = 256 };

static gs_status arrive(gs_tracer *tracer, const gs_traced_call *call, gs_position *out_position,
                        gs_error *err) {
  gs_traced_root *root = call->slot->root;
  *out_position = (gs_position){tracer->step, call->run, root->graph, .event = ++root->event};
  GS_TRY(gs_take_operands(tracer, call, err));
  GS_TRY(gs_tracer_wire(tracer, call->slot, &out_position->node, err));
  gs_debugger_return_to_run(tracer->debugger, out_position);
  return GS_OK;
}

// For a node's inputs, and then for its outputs.
typedef struct display {
  gs_sight *sights;
  gs_tensor **tensors;
  size_t count;
} display;

static gs_status set_up(display *d, const gs_tracer *tracer, const gs_traced_call *call, const gs_node *node,
                        gs_error *err) {
  size_t inputs = node->inputs.count, count = inputs + (call->results ? node->outputs.count : 0);
  *d = (display){calloc(count + 1, sizeof *d->sights), calloc(count + 1, sizeof(gs_tensor *)), 0};
  if (!d->sights || !d->tensors) return gs_out_of_memory(err);
  for (; d->count < count; d->count++) {
    size_t i = d->count;
    if (i >= inputs)
      d->sights[i] = (gs_sight){.record = gs_result_record(call, i - inputs),
                                .call = call,
                                .result = &call->results[i - inputs].host_tensor};
    else if (i < tracer->inputs.count &&
             (tracer->inputs.items[i] == node->inputs.items[i] || tracer->inputs.items[i] == GS_NONE))
      d->sights[i] = (gs_sight){.record = tracer->operands.items[i].record, .call = call, .operand = i};
    if (d->sights[i].record) d->tensors[i] = gs_sight_summary_tensor(&d->sights[i]);
  }
  return GS_OK;
}

static gs_status take_down(display *d, gs_status status) {
  for (size_t i = 0; i < d->count; i++) gs_tensor_release(d->tensors[i]);
  free(d->tensors);
  free(d->sights);
  return status;
}

gs_status gs_tracer_before(gs_tracer *tracer, const gs_traced_call *call, gs_error *err) {
  gs_position at;
  display d = {0};
  GS_TRY(arrive(tracer, call, &at, err));
  gs_status status = set_up(&d, tracer, call, at.node, err);
  return take_down(&d, status == GS_OK ? gs_debugger_before(tracer->debugger, &at, d.tensors) : status);
}

static gs_status show_node(gs_tracer *tracer, const gs_traced_call *call, const gs_position *at,
                           gs_error *err) {
  display d;
  gs_status status = set_up(&d, tracer, call, at->node, err);
  if (status == GS_OK)
    status = gs_debugger_after(
        tracer->debugger, at,
        &(gs_node_report){.inputs = d.tensors, .outputs = d.tensors + at->node->inputs.count});
  return take_down(&d, status);
}

static gs_status show_update(gs_tracer *tracer, const gs_traced_call *call, gs_error *err) {
  gs_record *record = gs_result_record(call, 0);
  gs_id parameter;
  if (!record->variable || !record->is_summarised) return GS_OK;
  GS_TRY(gs_root_value_of_variable(record->root, record->variable, &parameter, err));
  GS_TRY(gs_root_learn_update(record->root, parameter, record->value, err));
  gs_sight sight = {.record = record, .call = call, .result = &call->results->host_tensor};
  gs_tensor *summary_tensor = gs_sight_summary_tensor(&sight);
  if (!summary_tensor) return gs_out_of_memory(err);
  record->variable->checked = record->tag;
  gs_debugger_update(tracer->debugger, parameter, NULL, summary_tensor);
  gs_tensor_release(summary_tensor);
  return GS_OK;
}

static void judge_variable(gs_tracer *tracer, gs_record *record) {
  if (!record->variable || !gs_record_is_faulty(record)) return;
  gs_suspect(tracer, record, true);
  if (record->slot && !record->variable->is_buffer) tracer->alerts |= GS_SPOILT_WEIGHTS;
}

// Logits may be -inf on purpose, which only a replay could tell; and a healthy job is never replayed.
static void judge_output(gs_tracer *tracer, gs_record *record) {
  if (!gs_record_is_faulty(record)) return;
  if (record->summary.nan || record->summary.posinf)
    gs_suspect(tracer, record, true);
  else if (gs_debugger_wants(tracer->debugger) & GS_WANTS_FAULTS)
    gs_debugger_report_unchecked(
        tracer->debugger, "it may be a mask; '--level op --watch inf' shows where it is made",
        "whether the -inf in an output of root '%s' is intended", record->root->graph->name);
}

static void let_go_of_unused(gs_tracer *tracer, size_t index) {
  gs_record_release(&tracer->journal, tracer->unused.items[index]);
  gs_vector_remove(&tracer->unused, index);
}

void gs_tracer_judge_unused(gs_tracer *tracer, const gs_traced_root *root) {
  for (size_t i = 0; i < tracer->unused.count;) {
    gs_record *record = tracer->unused.items[i];
    if (root && (record->root != root || record->summary.count != 1)) {
      i++;
      continue;
    }
    judge_output(tracer, record);
    let_go_of_unused(tracer, i);
  }
}

static void judge_result(gs_tracer *tracer, unsigned flags, gs_record *record) {
  while (flags & GS_IS_LOSS && tracer->unused.count) let_go_of_unused(tracer, tracer->unused.count - 1);
  if (!record->trouble) return;
  if (flags & GS_IS_JUDGED) gs_suspect(tracer, record, false);
  if (flags & GS_IS_OUTPUT && !(flags & GS_NEEDS_LOSS)) judge_output(tracer, record);
  judge_variable(tracer, record);
  if (!(flags & GS_NEEDS_LOSS) || !(flags & GS_IS_OUTPUT || record->summary.count == 1)) return;
  if (tracer->unused.count < MOST_UNUSED && gs_vector_push(&tracer->unused, record))
    gs_record_retain(record);
  else
    judge_output(tracer, record);
}

unsigned gs_tracer_take_alerts(gs_tracer *tracer) {
  unsigned alerts = tracer->alerts | (tracer->suspects.count ? GS_HAS_SUSPECTS : 0);
  tracer->alerts = 0;
  return alerts;
}

static bool has_made_awaited_origin(const gs_tracer *tracer, const gs_traced_call *call,
                                    const gs_node *node) {
  const gs_record *origin = tracer->awaited ? gs_record_origin(tracer->awaited) : NULL;
  if (!origin || origin->root != call->slot->root) return false;
  if (!origin->slot) return origin->trouble->first_consumer == node->id;
  return origin->slot == call->slot && gs_record_is_faulty(gs_root_latest(origin->root, origin->value));
}

static void meet_variables(gs_tracer *tracer, const gs_slot *slot) {
  for (size_t i = 0; i < tracer->operands.count; i++) {
    gs_record *record = tracer->operands.items[i].record;
    if (!record || !record->variable) continue;
    if (!record->slot) judge_variable(tracer, record);
    if (record->variable->checked == record->tag || slot->phase == GS_OPTIMIZER ||
        tracer->inputs.items[i] == GS_NONE)
      continue;
    record->variable->checked = record->tag;
    gs_debugger_touch(tracer->debugger, tracer->inputs.items[i]);
  }
}

gs_status gs_tracer_after(gs_tracer *tracer, const gs_traced_call *call, gs_error *err) {
  gs_position at;
  GS_TRY(arrive(tracer, call, &at, err));
  bool is_watched = !(call->flags & GS_IS_UNWATCHED) &&
                    gs_debugger_needs(tracer->debugger, at.root)[at.node->id] & GS_NEEDS_AFTER;
  gs_effort effort = is_watched || call->flags & GS_IS_UPDATE ? GS_SUMMARISE_ALL
                     : call->flags & GS_IS_BRIEF              ? GS_SUMMARISE_FAULTS
                                                              : GS_SUMMARISE_FLOATS;
  GS_TRY(gs_take_results(tracer, call, at.node, effort, err));
  meet_variables(tracer, call->slot);
  for (size_t i = 0; i < at.node->outputs.count; i++)
    judge_result(tracer, call->flags, gs_result_record(call, i));
  if (has_made_awaited_origin(tracer, call, at.node)) GS_TRY(gs_tracer_report(tracer));
  if (call->flags & GS_IS_UPDATE)
    GS_TRY(show_update(tracer, call, err));
  else if (is_watched)
    GS_TRY(show_node(tracer, call, &at, err));
  GS_TRY(gs_debugger_end_run(tracer->debugger));
  return gs_debugger_admit_controllers(tracer->debugger);
}
