#include "exec/engine.h"

#include <inttypes.h>

#include "exec/device.h"
#include "exec/fit.h"
#include "exec/flow.h"
#include "exec/recycler.h"
#include "exec/scout.h"
#include "exec/support.h"
#include "exec/trace.h"

static void settle(void *context) {
  const gs_engine *engine = context;
  if (engine->live) gs_run_settle(engine->live);
  if (engine->tracing) gs_trace_publish(engine->tracing);
}

static void offer_abilities(gs_engine *engine) {
  gs_abilities abilities = {.read = gs_engine_read,
                            .replay = gs_engine_replay,
                            .settle = settle,
                            .fetch = engine->dispatcher.has_devices ? gs_device_fetch : NULL,
                            .context = engine,
                            .pool = engine->pool};
  gs_debugger_set_executor(engine->debugger, &abilities);
}

static gs_status start(gs_engine *engine, const gs_engine_options *options, gs_error *err) {
  GS_TRY(gs_dispatcher_init(&engine->dispatcher, err));
  for (size_t i = 0; i < options->placement_count; i++)
    GS_TRY(gs_engine_add_placement(engine, options->placements[i], err));
  GS_TRY(gs_pool_create(options->threads, &engine->pool, err));
  if (!(engine->recycler = gs_recycler_create())) return gs_out_of_memory(err);
  gs_debugger_acquire(engine->debugger);
  offer_abilities(engine);
  gs_debugger_release(engine->debugger);
  return GS_OK;
}

gs_status gs_engine_create(const gs_engine_options *options, gs_debugger *debugger, gs_engine **out_engine,
                           gs_error *err) {
  gs_engine *engine = calloc(1, sizeof *engine);
  if (!engine) return gs_out_of_memory(err);
  *engine =
      (gs_engine){.debugger = debugger, .seed = options->seed, .kernel_by_kernel = options->kernel_by_kernel};
  gs_status status = start(engine, options, err);
  if (status == GS_OK)
    *out_engine = engine;
  else
    gs_engine_destroy(engine);
  return status;
}

void gs_engine_destroy(gs_engine *engine) {
  if (!engine) return;
  gs_debugger_acquire(engine->debugger);
  gs_debugger_set_executor(engine->debugger, NULL);
  gs_debugger_release(engine->debugger);
  GS_EACH (plan, engine->plans) gs_plan_destroy(*plan);
  GS_EACH (trace, engine->traces) gs_trace_destroy(*trace);
  gs_vector_free(&engine->traces);
  GS_EACH (variable, engine->variables) {
    gs_tensor_release((*variable)->current);
    gs_tensor_release((*variable)->previous);
  }
  gs_vector_free(&engine->plans);
  gs_vector_free(&engine->variables);
  gs_vector_free(&engine->host_ops);
  gs_map_free(&engine->shared_variables);
  gs_dispatcher_free(&engine->dispatcher);
  gs_recycler_close(engine->recycler);
  gs_pool_destroy(engine->pool);
  gs_arena_free(&engine->arena);
  free(engine);
}

gs_status gs_engine_add_op(gs_engine *engine, const gs_op *op, gs_error *err) {
  return gs_vector_push(&engine->host_ops, op) ? GS_OK : gs_out_of_memory(err);
}

gs_status gs_engine_add_backend(gs_engine *engine, const gs_backend *backend, gs_error *err) {
  GS_TRY(gs_placement_add_backend(&engine->dispatcher.placement, backend, err));
  engine->dispatcher.has_devices |= backend->memory != NULL;
  offer_abilities(engine);
  return GS_OK;
}

gs_status gs_engine_add_placement(gs_engine *engine, const char *rule, gs_error *err) {
  return gs_placement_add_rule(&engine->dispatcher.placement, rule, err);
}

gs_status gs_engine_add_root(gs_engine *engine, const gs_graph *graph, gs_plan **out_plan, gs_error *err) {
  GS_TRY(gs_refuse_unsupported(engine, &graph, 1, err));
  if (!gs_vector_reserve(&engine->plans, 1)) return gs_out_of_memory(err);
  GS_TRY(gs_plan_create(engine, graph, out_plan, err));
  gs_status status = gs_debugger_add_root(engine->debugger, graph, err);
  if (status == GS_OK)
    engine->plans.items[engine->plans.count++] = *out_plan;
  else
    gs_plan_destroy(*out_plan);
  return status;
}

// ---- Running

static void begin_record(gs_plan *plan, int64_t step, gs_tensor *const *inputs) {
  gs_record record = {step, plan->latest.exists ? plan->latest.run + 1 : 0, plan->before.sources,
                      .exists = true};
  size_t input_count = plan->graph->blocks.items[0].inputs.count;
  for (size_t i = 0; i < plan->sources.count; i++) {
    gs_tensor *source = i < input_count ? inputs[i] : plan->variables[plan->sources.items[i]]->current;
    if (record.sources[i] != source) gs_tensor_replace(&record.sources[i], gs_tensor_retain(source));
  }
  plan->before = plan->latest;
  plan->latest = record;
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

static gs_status commit(gs_run *run) {
  gs_plan *plan = run->plan;
  const gs_graph *graph = plan->graph;
  GS_TRY(check_updates(run));
  GS_EACH (id, graph->updated) {
    gs_variable *variable = plan->variables[*id];
    gs_tensor_replace(&variable->previous, variable->current);
    variable->current = gs_tensor_retain(run->values[graph->values.items[*id].update]);
    if (plan->engine->dispatcher.has_devices) gs_device_fetch(variable->current);
    gs_debugger_update(plan->engine->debugger, *id, variable->previous, variable->current);
  }
  gs_ids outputs = graph->blocks.items[0].outputs;
  for (size_t i = 0; i < outputs.count; i++)
    gs_tensor_replace(&plan->outputs[i], gs_tensor_retain(run->values[outputs.items[i]]));
  plan->latest.completed = true;
  plan->completed_runs++;
  return GS_OK;
}

static gs_status run_live(gs_plan *plan, gs_error *err) {
  gs_engine *engine = plan->engine;
  gs_run run = {.plan = plan,
                .values = plan->values,
                .block_keys = plan->block_keys,
                .err = err,
                .needs = gs_debugger_needs(engine->debugger, plan->graph),
                .flow = plan->flow};
  if (run.flow) gs_flow_begin_run(run.flow, &run);
  if (!plan->before.exists && gs_pool_threads(engine->pool) > 1)
    run.scout = gs_scout_create(plan, &plan->latest);
  engine->live = &run;
  gs_status status = gs_run_root(&run, &plan->latest);
  if (status == GS_OK) status = commit(&run);
  engine->live = NULL;
  plan->latest.events = run.events;
  gs_scout_destroy(run.scout);
  gs_run_release_values(&run);
  return status == GS_OK ? gs_debugger_end_run(engine->debugger) : status;
}

gs_status gs_engine_run(gs_plan *plan, int64_t step, gs_tensor *const *inputs, gs_error *err) {
  const gs_graph *graph = plan->graph;
  gs_ids declared = graph->blocks.items[0].inputs;
  gs_status status = GS_OK;
  for (size_t i = 0; status == GS_OK && i < declared.count; i++)
    status =
        gs_input_check(&graph->values.items[declared.items[i]], inputs[i]->dtype, &inputs[i]->shape, err);
  if (status == GS_OK) {
    plan->engine->step = step;
    begin_record(plan, step, inputs);
    status = run_live(plan, err);
  }
  if (status == GS_CANCELLED) return gs_fail(err, status, "the debugger ended the run");
  if (status != GS_OK) gs_error_prefix(err, "root '%s', step %" PRId64, graph->name, step);
  return status;
}

gs_tensor *const *gs_plan_outputs(const gs_plan *plan) { return plan->completed_runs ? plan->outputs : NULL; }
int64_t gs_plan_completed_runs(const gs_plan *plan) { return plan->completed_runs; }
size_t gs_engine_peak_bytes(const gs_engine *engine) { return gs_recycler_peak_bytes(engine->recycler); }
