#include "exec/engine.h"

#include "exec/device.h"

#include "exec/buffer_pool.h"
#include "exec/plan.h"
#include "exec/support.h"
#include "exec/trace.h"

static void settle(void *context) {
  gs_engine *engine = context;
  engine->vitals.step_began_ns = 0;
  engine->must_check_files = true;
  if (engine->live) gs_run_settle(engine->live);
  if (engine->tracing) gs_tracer_publish(engine->tracer, true);
}

static gs_status explain(void *engine, const gs_graph *root, gs_id value, gs_cause *cause, gs_error *err) {
  return gs_tracer_explain(((gs_engine *)engine)->tracer, root, value, cause, err);
}

static bool ask_host(void *context, bool is_stopped) {
  const gs_engine *engine = context;
  return engine->may_stop(engine->host, is_stopped);
}

static void offer_abilities(gs_engine *engine) {
  gs_abilities abilities = {.read = gs_engine_read,
                            .replay = gs_engine_replay,
                            .locate = gs_engine_locate,
                            .return_to = gs_engine_return_to,
                            .sources = gs_engine_sources,
                            .decompose = gs_engine_decompose,
                            .earliest = gs_past_earliest,
                            .write = gs_engine_write,
                            .scan = engine->is_for_program ? gs_engine_scan : NULL,
                            .travel = engine->is_for_program ? gs_engine_travel : NULL,
                            .settle = settle,
                            .explain = engine->is_for_program ? NULL : explain,
                            .fetch = engine->dispatcher.has_devices ? gs_device_fetch : NULL,
                            .may_stop = engine->may_stop ? ask_host : NULL,
                            .context = engine,
                            .pool = engine->pool};
  gs_debugger_set_executor(engine->debugger, &abilities);
}

static gs_status start(gs_engine *engine, const gs_engine_options *options, gs_error *err) {
  GS_TRY(gs_dispatcher_init(&engine->dispatcher, err));
  for (size_t i = 0; i < options->placement_count; i++)
    GS_TRY(gs_engine_add_placement(engine, options->placements[i], err));
  GS_TRY(gs_pool_create(options->threads, &engine->pool, err));
  if (!(engine->buffer_pool = gs_buffer_pool_create())) return gs_out_of_memory(err);
  gs_debugger_acquire(engine->debugger);
  offer_abilities(engine);
  gs_debugger_release(engine->debugger);
  return GS_OK;
}

gs_status gs_engine_create(const gs_engine_options *options, bool is_for_program, gs_debugger *debugger,
                           gs_engine **out_engine, gs_error *err) {
  gs_engine *engine = calloc(1, sizeof *engine);
  if (!engine) return gs_out_of_memory(err);
  *engine =
      (gs_engine){.debugger = debugger,
                  .seed = options->seed,
                  .kernel_by_kernel = options->kernel_by_kernel,
                  .may_stop = options->may_stop,
                  .host = options->context,
                  .is_for_program = is_for_program,
                  .vitals.record = options->records_health ? gs_debugger_health(debugger) : NULL,
                  .past.budget_bytes = options->history_bytes ? options->history_bytes : (size_t)256 << 20};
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
  gs_past_free(&engine->past);
  GS_EACH (plan, engine->plans) gs_plan_destroy(*plan);
  GS_EACH (trace, engine->traces) gs_trace_destroy(*trace);
  gs_vector_free(&engine->traces);
  gs_tracer_destroy(engine->tracer);
  GS_EACH (variable, engine->variables) {
    gs_tensor_release((*variable)->current);
    gs_tensor_release((*variable)->previous);
  }
  gs_vector_free(&engine->plans);
  gs_vector_free(&engine->variables);
  gs_vector_free(&engine->host_ops);
  gs_map_free(&engine->shared_variables);
  gs_dispatcher_free(&engine->dispatcher);
  gs_buffer_pool_close(engine->buffer_pool);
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
  if (status != GS_OK) {
    gs_plan_destroy(*out_plan);
    return status;
  }
  (*out_plan)->index = engine->plans.count;
  engine->plans.items[engine->plans.count++] = *out_plan;
  GS_EACH (node, graph->nodes) gs_report_if_too_new(engine, node);
  return GS_OK;
}

void gs_plan_skip_to(gs_plan *plan, int64_t run) { plan->least_run = run; }

gs_tensor *gs_plan_exchange(gs_plan *plan, gs_id parameter, gs_tensor *tensor) {
  gs_tensor *old = plan->variables[parameter]->current;
  plan->variables[parameter]->current = tensor;
  return old;
}

void gs_plan_borrow_draws(gs_plan *plan, const gs_graph *other, const gs_id *nodes) {
  plan->borrowed_draws.graph = other;
  plan->borrowed_draws.nodes = nodes;
}

gs_tensor *const *gs_plan_outputs(const gs_plan *plan) { return plan->completed_runs ? plan->outputs : NULL; }
int64_t gs_plan_completed_runs(const gs_plan *plan) { return plan->completed_runs; }
