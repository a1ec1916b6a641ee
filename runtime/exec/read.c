// Reading a value at a moment. Every answer says which step, run and iteration it belongs to.
//
// At a moment in one root's run, another root has its latest run before that. A parameter is what it holds
// just then. A value that the run has not got to is an error; but in the present it is taken from the
// iteration or run before and marked stale or, if the run is foreseen, from further on and marked ahead.
#include <assert.h>
#include <string.h>

#include "exec/device.h"
#include "exec/plan.h"
#include "exec/scheduler.h"
#include "exec/trace.h"

// ---- Moments

// The root in whose run the moment lies.
static gs_status plan_of_moment(gs_plan *asked, gs_moment at, gs_plan **out_plan, gs_error *err) {
  *out_plan = asked;
  if (!at.root) return GS_OK;
  GS_EACH (plan, asked->engine->plans)
    if (!strcmp((*plan)->graph->name, at.root)) return *out_plan = *plan, GS_OK;
  return gs_fail(err, GS_INVALID_ARGUMENT, "the moment is in '%s', which is no root that can be replayed",
                 at.root);
}

// Gives the plan's run at a moment other than the present, and the event at which that ends; 0 is all there
// is.
static gs_status find_run(gs_plan *plan, gs_moment at, const gs_run_record **out_record, uint64_t *out_event,
                          gs_error *err) {
  gs_plan *home;
  GS_TRY(plan_of_moment(plan, at, &home, err));
  int64_t step = at.step - (plan->index > home->index && plan->engine->is_for_program);
  *out_event = home != plan || at.updated ? GS_WHOLE_RUN : at.event;
  *out_record = NULL;
  if (step >= 0) GS_TRY(gs_past_find(plan, step, *out_event ? GS_RUN_OF_THE_STEP : -1, out_record, err));
  if (*out_record) return GS_OK;
  gs_status status = gs_had_no_run(plan->graph, at.step, err);
  assert(status != GS_OK);
  return status;
}

gs_status gs_engine_locate(void *engine, gs_moment at, gs_replay *replay, gs_error *err) {
  gs_plan *plan = gs_engine_plan_of(engine, replay->root);
  if (!plan) return gs_engine_replay(engine, replay, err);  // which says why not
  const gs_run_record *record = &plan->latest;
  const gs_run *live = gs_live_run_of(record);
  replay->last_event = live && !live->nodes_are_done ? GS_MAX(live->events, 1) : 0;
  if (at.step >= 0) GS_TRY(find_run(plan, at, &record, &replay->last_event, err));
  if (!record->plan) return gs_had_no_run(plan->graph, at.step, err);
  replay->looks_ahead = replay->last_event;
  replay->step = record->step;
  replay->run = record->run;
  return GS_OK;
}

// ---- What runs compute

static gs_id id_of(const gs_observation *seen) { return (gs_id)(seen->value - seen->root->values.items); }

// Borrowed, if the value is at hand with no computing.
static gs_tensor *at_hand(const gs_run_record *record, gs_id id, bool sources_only) {
  const gs_plan *plan = record->plan;
  for (size_t i = 0; i < plan->sources.count; i++)
    if (plan->sources.items[i] == id) return record->sources[i];
  if (sources_only) return NULL;
  gs_run *live = gs_live_run_of(record);
  if (live) {
    gs_run_settle(live);
    gs_id producer = plan->graph->values.items[id].producer;
    return live->scheduler && producer != GS_NONE && gs_scheduler_is_ahead(live->scheduler, producer)
               ? NULL
               : live->values[id];
  }
  gs_ids outputs = plan->graph->blocks.items[0].outputs;
  for (size_t i = 0; record == &plan->latest && record->completed && i < outputs.count; i++)
    if (outputs.items[i] == id) return plan->outputs[i];
  return NULL;
}

static gs_status heed_cancelling(void *engine, const gs_position *at, const gs_node_report *report,
                                 gs_error *err) {
  (void)report;
  return at->event % 1024
             ? GS_OK
             : gs_debugger_progress(((gs_engine *)engine)->debugger, "replaying a run", 0, 0, err);
}

// Leaves `out` as it is if the replay does not make the value.
static gs_status compute(const gs_run_record *record, gs_run run, gs_observation *out) {
  run.wanted = id_of(out);
  run.observer = &(gs_observer){.node = heed_cancelling, .context = record->plan->engine};
  gs_status status = gs_replay_run(&run, record);
  if (status != GS_OK || !run.found) return gs_tensor_release(run.found), status;
  gs_tensor_replace(&out->tensor, run.found);
  out->trip = run.found_trip;
  out->ahead = run.first_event;
  out->stale = run.found_is_stale && !out->ahead;
  out->event = out->ahead ? run.found_event + 1 : run.last_event;
  return GS_OK;
}

static gs_status read_in(const gs_run_record *record, uint64_t last_event, gs_observation *out,
                         gs_error *err) {
  if (!record->plan) return GS_OK;
  out->event = last_event;
  out->step = record->step;
  out->run = record->run;
  out->tensor = gs_tensor_retain(at_hand(record, id_of(out), last_event || out->value->block));
  return out->tensor
             ? GS_OK
             : compute(record, (gs_run){.err = err, .looks_ahead = last_event, .last_event = last_event},
                       out);
}

static bool is_still_to_come(const gs_run *live, const gs_value *value) {
  const gs_node *turn = live->position.depth ? live->frames[0].node : live->position.node;
  return !value->block && (!turn || value->producer >= turn->id);
}

static gs_status read_in_live_run(const gs_run *live, gs_observation *out, gs_error *err) {
  const gs_run_record *record = &live->plan->latest;
  uint64_t now = GS_MAX(live->events, 1);
  out->step = record->step;
  out->run = record->run;
  if ((out->tensor = gs_tensor_retain(at_hand(record, id_of(out), false)))) {
    out->trip = gs_position_trip(&live->position, out->value->block);
    out->event = out->value->block ? now : 0;
    return GS_OK;
  }
  if (!is_still_to_come(live, out->value))
    GS_TRY(compute(record, (gs_run){.err = err, .last_event = now}, out));
  if ((out->tensor && !out->stale) || !gs_is_foreseen(record)) return GS_OK;
  gs_status status = compute(record, (gs_run){.err = err, .first_event = now}, out);
  if (status != GS_OK) gs_tensor_replace(&out->tensor, NULL);
  return status;
}

static gs_status read_present(gs_plan *plan, gs_observation *out, gs_error *err) {
  const gs_run *live = gs_live_run_of(&plan->latest);
  GS_TRY(live && !live->nodes_are_done ? read_in_live_run(live, out, err)
                                       : read_in(&plan->latest, 0, out, err));
  if (out->tensor) return GS_OK;
  GS_TRY(read_in(&plan->before, 0, out, err));
  out->stale = true;
  return GS_OK;
}

static gs_status read_past(gs_plan *plan, gs_moment at, gs_observation *out, gs_error *err) {
  const gs_run_record *record;
  uint64_t last_event;
  GS_TRY(find_run(plan, at, &record, &last_event, err));
  GS_TRY(read_in(record, last_event, out, err));
  out->stale |= !at.root && out->step != at.step;
  return GS_OK;
}

// ---- Parameters

static void take(gs_observation *out, gs_tensor *current, gs_tensor *previous, bool is_assigned) {
  out->tensor = gs_tensor_retain(current);
  out->previous = gs_tensor_retain(previous);
  out->updated = is_assigned || (current->stamp.root && current->stamp.step == out->step);
}

// Whether the root's run, which has committed, assigned to the variable.
static bool has_assigned(const gs_plan *plan, const gs_variable *variable) {
  GS_EACH (id, plan->graph->updated)
    if (plan->variables[*id] == variable) return true;
  return false;
}

// A host's past is only the records of its runs.
static gs_status read_host_parameter(gs_plan *plan, gs_moment at, gs_observation *out, gs_error *err) {
  const gs_value *parameter = out->value;
  bool is_own = !at.root || !strcmp(at.root, plan->graph->name);
  GS_TRY(read_past(plan, (gs_moment){.step = at.step}, out, err));
  if (!at.updated || !is_own || parameter->update == GS_NONE) return GS_OK;
  gs_observation update = {.root = out->root, .value = &out->root->values.items[parameter->update]};
  gs_status status = read_past(plan, at, &update, err);
  if (status != GS_OK) gs_tensor_replace(&out->tensor, NULL);
  out->previous = out->tensor, out->tensor = update.tensor, out->updated = true;
  return status;
}

static gs_status read_parameter(gs_plan *plan, gs_moment at, gs_observation *out, gs_error *err) {
  gs_engine *engine = plan->engine;
  const gs_variable *variable = plan->variables[id_of(out)];
  gs_plan *home;
  GS_TRY(plan_of_moment(plan, at, &home, err));
  bool is_between_runs = engine->last_plan && !engine->live && engine->last_plan->latest.completed;
  if (at.step < 0 ||
      (at.step == engine->step && home == engine->last_plan && at.updated == is_between_runs)) {
    out->step = engine->step;
    out->run = plan->latest.run;
    take(out, variable->current, variable->previous,
         is_between_runs && has_assigned(engine->last_plan, variable));
    return GS_OK;
  }
  if (!engine->driver.run_step) return read_host_parameter(plan, at, out, err);
  GS_TRY(gs_past_recall_variables(home, at.step, at.updated, err));
  const gs_past_variable *then = &engine->past.variables.list.items[variable->index];
  out->step = at.step;
  out->run = engine->past.variables.runs.items[plan->index];
  take(out, then->current, then->previous, at.updated && has_assigned(home, variable));
  return GS_OK;
}

gs_status gs_engine_read(void *context, gs_observation *out, gs_moment at, gs_error *err) {
  gs_engine *engine = context;
  GS_EACH (trace, engine->traces) {
    if (gs_trace_graph(*trace) != out->root) continue;
    if (at.step < 0 || at.step == engine->step) return gs_trace_read(*trace, out, err);
    return gs_fail(err, GS_FAILED_PRECONDITION, "root '%s' is run by its host, so its past is not kept",
                   out->root->name);
  }
  GS_TRY(gs_engine_check_files(engine, err));
  gs_plan *plan = gs_engine_plan_of(engine, out->root);
  if (!plan)
    return gs_fail(err, GS_FAILED_PRECONDITION, "root '%s' is run by its host, so its tensors are not kept",
                   out->root->name);
  GS_TRY(plan->variables[id_of(out)] ? read_parameter(plan, at, out, err)
         : at.step < 0               ? read_present(plan, out, err)
                                     : read_past(plan, at, out, err));
  gs_device_fetch(out->tensor);
  bool has_run_elsewhere = plan->least_run > (plan->latest.plan ? plan->latest.run + 1 : 0);
  out->stale |= has_run_elsewhere && at.step < 0 && !plan->variables[id_of(out)];
  if (out->tensor) return GS_OK;
  if (has_run_elsewhere)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "'%s' was computed in a run that was not replayed; step to the next", out->value->name);
  return gs_fail(err, GS_FAILED_PRECONDITION, "'%s' %s been computed yet: %s", out->value->name,
                 at.step < 0 ? "has not" : "had not",
                 at.step < 0 && !plan->latest.plan ? "its root has not run"
                 : out->value->block ? "the body that it is in has not got there, or was not taken"
                                     : "the run has not got there");
}
