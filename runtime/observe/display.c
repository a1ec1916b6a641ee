// For a host whose tensors are out of reach: the debugger is shown each node with summary-only tensors, and
// `fault` judges the variables, and what the host says that it must.
#include "observe/state.h"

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
  if (record->variable && gs_record_is_faulty(record)) gs_report_fault(tracer, record, NULL, NULL);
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
  GS_TRY(gs_take_results(tracer, call, at.node, is_watched, err));
  meet_variables(tracer, call->slot);
  for (size_t i = 0; i < at.node->outputs.count; i++) {
    gs_record *record = gs_result_record(call, i);
    if (record->trouble && call->flags & GS_IS_JUDGED) gs_report_fault(tracer, record, NULL, NULL);
    judge_variable(tracer, record);
  }
  if (call->flags & GS_IS_UPDATE)
    GS_TRY(show_update(tracer, call, err));
  else if (is_watched)
    GS_TRY(show_node(tracer, call, &at, err));
  GS_TRY(gs_debugger_end_run(tracer->debugger));
  return gs_debugger_admit_controllers(tracer->debugger);
}
