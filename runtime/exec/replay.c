// Values that are gone are had by running again from a run's record, in separate buffers and with no hits.
#include "exec/device.h"
#include "exec/flow.h"
#include "exec/plan.h"
#include "exec/trace.h"

static gs_plan *plan_of(const gs_engine *engine, const gs_graph *graph) {
  GS_EACH (plan, engine->plans)
    if ((*plan)->graph == graph) return *plan;
  return NULL;
}

static gs_run *live_run_of(const gs_plan *plan) {
  gs_run *live = plan->engine->live;
  return live && live->plan == plan ? live : NULL;
}

static gs_status replay(gs_run *run, const gs_record *record) {
  gs_plan *plan = run->plan;
  const gs_run *live = record == &plan->latest ? live_run_of(plan) : NULL;
  run->is_replay = true;
  run->last_event = live ? live->events : record->events;
  if (!run->last_event) return GS_OK;
  if (plan->engine->live) gs_run_settle(plan->engine->live);  // a node's seat is for one thread at a time
  run->values = calloc(plan->graph->values.count + 1, sizeof *run->values);
  run->block_keys = calloc(plan->graph->blocks.count, sizeof *run->block_keys);
  gs_status status = run->values && run->block_keys ? gs_run_root(run, record) : gs_out_of_memory(run->err);
  if (run->values) gs_run_release_values(run);
  free(run->values);
  free(run->block_keys);
  return status == GS_CANCELLED ? GS_OK : status;
}

gs_status gs_engine_replay(void *engine, const gs_graph *root, gs_replay_visitor *visit, void *context,
                           gs_error *err) {
  gs_plan *plan = plan_of(engine, root);
  if (!plan) return gs_fail(err, GS_UNIMPLEMENTED, "root '%s' cannot be replayed", root->name);
  gs_run run = {.plan = plan, .err = err, .visit = visit, .visit_context = context, .wanted = GS_NONE};
  return plan->latest.exists ? replay(&run, &plan->latest) : GS_OK;
}

// Borrowed, if the value is at hand with no computing.
static gs_tensor *at_hand(const gs_plan *plan, const gs_record *record, gs_id id) {
  const gs_block *top = &plan->graph->blocks.items[0];
  for (size_t i = 0; i < top->inputs.count; i++)
    if (top->inputs.items[i] == id) return record->sources[i];
  gs_run *live = record == &plan->latest ? live_run_of(plan) : NULL;
  if (live) {
    gs_run_settle(live);
    gs_id producer = plan->graph->values.items[id].producer;
    return live->flow && producer != GS_NONE && gs_flow_is_ahead(live->flow, producer) ? NULL
                                                                                       : live->values[id];
  }
  for (size_t i = 0; record->run == plan->completed_runs - 1 && record->completed && i < top->outputs.count;
       i++)
    if (top->outputs.items[i] == id) return plan->outputs[i];
  return NULL;
}

static bool is_still_to_come(const gs_plan *plan, const gs_value *value) {
  const gs_run *live = live_run_of(plan);
  if (!live || value->block) return false;
  const gs_node *turn = live->position.depth ? live->frames[0].node : live->position.node;
  return !turn || value->producer >= turn->id;
}

static gs_status find_in(gs_plan *plan, const gs_record *record, gs_observation *out, gs_error *err) {
  gs_id id = (gs_id)(out->value - plan->graph->values.items);
  if (!record->exists) return GS_OK;
  out->step = record->step;
  out->run = record->run;
  out->tensor = gs_tensor_retain(at_hand(plan, record, id));
  if (out->tensor || (record == &plan->latest && is_still_to_come(plan, out->value))) return GS_OK;
  gs_run run = {.plan = plan, .err = err, .wanted = id};
  gs_status status = replay(&run, record);
  if (status == GS_OK)
    out->tensor = run.found;
  else
    gs_tensor_release(run.found);
  return status;
}

gs_status gs_engine_read(void *context, gs_observation *out, gs_error *err) {
  const gs_engine *engine = context;
  GS_EACH (trace, engine->traces)
    if (gs_trace_graph(*trace) == out->root) return gs_trace_read(*trace, out, err);
  gs_plan *plan = plan_of(engine, out->root);
  const gs_variable *variable = plan->variables[out->value - plan->graph->values.items];
  if (variable) {
    out->tensor = gs_tensor_retain(variable->current);
    out->previous = gs_tensor_retain(variable->previous);
    out->step = engine->step;
    out->run = plan->latest.run;
    return GS_OK;
  }
  GS_TRY(find_in(plan, &plan->latest, out, err));
  out->stale = !out->tensor;
  if (out->stale) GS_TRY(find_in(plan, &plan->before, out, err));
  gs_device_fetch(out->tensor);
  if (out->tensor) return GS_OK;
  return gs_fail(err, GS_FAILED_PRECONDITION, "'%s' has not been computed yet: %s", out->value->name,
                 !plan->latest.exists ? "its root has not run"
                 : out->value->block  ? "the body that it is in has not got there, or was not taken"
                                      : "the run has not got there");
}
