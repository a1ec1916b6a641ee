// A root's run from its record to its commit, and a program's steps.
#include <inttypes.h>

#include "exec/device.h"
#include "exec/fit.h"
#include "exec/prewarmer.h"
#include "exec/scheduler.h"
#include "exec/vitals.h"

static void begin_record(gs_plan *plan, int64_t step, gs_tensor *const *inputs) {
  gs_engine *engine = plan->engine;
  gs_run_record record = {plan, step, GS_MAX(plan->latest.plan ? plan->latest.run + 1 : 0, plan->least_run),
                          engine->ordinal++, .sources = plan->before.sources};
  size_t input_count = plan->graph->blocks.items[0].inputs.count;
  for (size_t i = 0; i < plan->sources.count; i++) {
    gs_tensor *source = i < input_count ? inputs[i] : plan->variables[plan->sources.items[i]]->current;
    if (record.sources[i] != source) gs_tensor_replace(&record.sources[i], gs_tensor_retain(source));
  }
  GS_EACH (edit, engine->past.edits)
    if (edit->ordinal == record.ordinal) gs_edit_apply_to_sources(edit, &record);
  plan->before = plan->latest;
  plan->latest = record;
  engine->last_plan = plan;
  engine->step = step;
}

static gs_status check_updates(const gs_run *run) {
  const gs_graph *graph = run->plan->graph;
  GS_EACH (id, graph->updated) {
    const gs_value *parameter = &graph->values.items[*id];
    const gs_tensor *old = run->plan->variables[*id]->current, *fresh = run->values[parameter->update];
    if (fresh->dtype != old->dtype || !gs_shape_equal(&fresh->shape, &old->shape))
      return gs_fail(run->err, GS_INVALID_ARGUMENT,
                     "cannot update '%s', which is %s%s, from '%s', which is %s%s", parameter->name,
                     gs_dtype_name(old->dtype), gs_shape_format(&old->shape).text,
                     graph->values.items[parameter->update].name, gs_dtype_name(fresh->dtype),
                     gs_shape_format(&fresh->shape).text);
  }
  return GS_OK;
}

// Marks a result with its run, so that a cause can be followed back into it. One that the run only passed on
// from a file gets a header of its own for that; one from an earlier run keeps that run's mark.
static gs_status stamp(gs_run *run, gs_id id) {
  gs_tensor **result = &run->values[id], *own;
  if (run->plan->engine->dispatcher.has_devices) gs_device_fetch(*result);
  gs_stamp mark = {run->plan->graph, run->position.step, run->position.run, id, 0};
  for (; (*result)->dtype == GS_SEQUENCE && mark.member < (*result)->count; mark.member++) {
    gs_tensor *member = gs_tensor_members(result).items[mark.member];
    if (!member->stamp.root && member->allocator == run->plan->engine->buffer_pool) member->stamp = mark;
  }
  if ((*result)->stamp.root || !gs_tensor_has_elements(*result)) return GS_OK;
  if ((*result)->allocator != run->plan->engine->buffer_pool) {
    GS_TRY(gs_tensor_reshape(*result, &(*result)->shape, &own, run->err));
    gs_tensor_replace(result, own);
  }
  (*result)->stamp = mark;
  return GS_OK;
}

static gs_status commit(gs_run *run) {
  gs_plan *plan = run->plan;
  const gs_graph *graph = plan->graph;
  gs_ids outputs = graph->blocks.items[0].outputs;
  GS_TRY(check_updates(run));
  GS_EACH (output, outputs) GS_TRY(stamp(run, *output));
  GS_EACH (id, graph->updated) {
    gs_variable *variable = plan->variables[*id];
    gs_tensor_replace(&variable->previous, variable->current);
    variable->current = gs_tensor_retain(run->values[graph->values.items[*id].update]);
    if (!run->is_replay)
      gs_debugger_update(plan->engine->debugger, *id, variable->previous, variable->current);
  }
  for (size_t i = 0; i < outputs.count; i++)
    gs_tensor_replace(&plan->outputs[i], gs_tensor_retain(run->values[outputs.items[i]]));
  plan->latest.completed = true;
  plan->latest.events = run->events;
  plan->completed_runs++;
  return run->is_replay ? gs_run_observe_end(run) : GS_OK;
}

static gs_status run_live(gs_plan *plan, gs_error *err) {
  gs_engine *engine = plan->engine;
  gs_run run = {.plan = plan,
                .values = plan->values,
                .block_keys = plan->block_keys,
                .err = err,
                .needs = gs_debugger_needs(engine->debugger, plan->graph),
                .scheduler = plan->scheduler,
                .is_seeking = engine->is_seeking};
  if (run.scheduler) gs_scheduler_begin_run(run.scheduler, &run);
  if (!plan->latest.run && gs_pool_threads(engine->pool) > 1)
    run.prewarmer = gs_kernel_prewarmer_create(plan, &plan->latest);
  engine->live = &run;
  gs_vitals_begin_run(&run);
  gs_status status = gs_run_root(&run, &plan->latest);
  if (status == GS_OK && run.vitals) gs_vitals_end_run(&run);
  if (status == GS_OK && run.is_seeking && !engine->seek_target.updated) status = gs_run_arrive(&run, true);
  if (status == GS_OK) status = gs_engine_check_files(engine, err);
  if (status == GS_OK && !run.is_seeking) status = gs_debugger_judge(engine->debugger, run.values);
  if (status == GS_OK) status = commit(&run);
  engine->live = NULL;
  plan->latest.events = run.events;
  gs_kernel_prewarmer_destroy(run.prewarmer);
  gs_run_release_values(&run);
  if (status == GS_OK && !engine->is_for_program) gs_past_keep(engine, &plan->latest);
  GS_TRY(status);
  run.position.updated = true;
  return run.is_seeking ? gs_run_arrive(&run, true) : gs_debugger_end_run(engine->debugger);
}

static bool is_on_the_way(const gs_engine *engine, const gs_plan *plan) {
  const gs_seek_target *to = &engine->seek_target;
  return engine->is_seeking &&
         (engine->step < to->step || (engine->step == to->step && to->root && to->root != plan->graph));
}

static gs_status run(gs_plan *plan, gs_error *err) {
  gs_engine *engine = plan->engine;
  if (engine->visitor || is_on_the_way(engine, plan))
    return gs_run_apart(&(gs_run){.err = err, .observer = engine->visitor, .wanted = GS_NONE}, &plan->latest,
                        commit);
  gs_status status = run_live(plan, err);
  while (engine->is_seeking && !engine->must_rewind && gs_debugger_begin_seek(engine->debugger))
    status = run_live(plan, err);  // it has been edited, or has a fault
  return status;
}

gs_status gs_engine_run(gs_plan *plan, int64_t step, gs_tensor *const *inputs, gs_error *err) {
  const gs_graph *graph = plan->graph;
  gs_ids declared = graph->blocks.items[0].inputs;
  gs_status status = plan->engine->must_check_files ? gs_engine_check_files(plan->engine, err) : GS_OK;
  for (size_t i = 0; status == GS_OK && i < declared.count; i++)
    status =
        gs_input_check(&graph->values.items[declared.items[i]], inputs[i]->dtype, &inputs[i]->shape, err);
  if (status == GS_OK) {
    begin_record(plan, step, inputs);
    status = run(plan, err);
  }
  if (status != GS_OK && status != GS_CANCELLED)
    gs_error_prefix(err, "root '%s', step %" PRId64, graph->name, step);
  return status;
}

// A seek that is cancelled ends at the start of the step that it has got to.
static gs_status run_step(gs_engine *engine, int64_t step, gs_error *err) {
  gs_seek_target *to = &engine->seek_target;
  if (!engine->is_seeking)
    gs_past_begin_step(engine, step);
  else if (gs_debugger_progress(engine->debugger, "replaying steps", step, to->step, err) != GS_OK)
    *to = (gs_seek_target){.step = step, .event = 1, .reason = GS_STOP_PAUSE};
  gs_vitals_begin_step(engine);
  GS_TRY(engine->driver.run_step(engine->driver.context, step, err));
  gs_vitals_end_step(engine, step);
  return GS_OK;
}

gs_status gs_engine_drive(gs_engine *engine, const gs_driver *driver, gs_error *err) {
  gs_debugger *debugger = engine->debugger;
  engine->driver = *driver;
  for (int64_t step = 0;;) {
    gs_status status = GS_OK;
    while (status == GS_OK && step < driver->steps && !gs_debugger_goal_met(debugger)) {
      if ((status = run_step(engine, step, err)) != GS_OK) break;
      step++;
      if (!engine->is_seeking) status = gs_debugger_admit_controllers(debugger);
    }
    engine->must_check_files = true;
    if (status == GS_OK) status = gs_engine_check_files(engine, err);
    bool failed = status != GS_OK && status != GS_CANCELLED;
    engine->is_at_end = status == GS_OK;
    if (engine->is_at_end) gs_debugger_stop_at_end(debugger);
    engine->is_at_end = false;
    if (!engine->must_rewind || !gs_debugger_begin_seek(debugger)) {
      if (status == GS_CANCELLED) gs_error_set(err, "the debugger ended the run");
      gs_debugger_end(debugger, step, failed ? err->message : NULL);
      return status;
    }
    engine->must_rewind = false;
    step = gs_past_rewind(engine, engine->seek_target.step);
  }
}
