// Values that are gone are had by running again from a run's record, in separate buffers and with no hits.
#include <inttypes.h>

#include "exec/plan.h"
#include "exec/support.h"

gs_run *gs_live_run_of(const gs_run_record *record) {
  gs_run *live = record->plan ? record->plan->engine->live : NULL;
  return live && record == &live->plan->latest ? live : NULL;
}

bool gs_is_foreseen(const gs_run_record *record) {
  return gs_live_run_of(record) && record->plan->engine->foreseen == record->ordinal + 1;
}

gs_status gs_run_apart(gs_run *run, const gs_run_record *record, gs_status (*then)(gs_run *run)) {
  gs_plan *plan = run->plan = record->plan;
  if (plan->engine->live) gs_run_settle(plan->engine->live);  // a node's binding is for one thread at a time
  run->is_replay = true;
  run->serial = ++plan->engine->replays;
  run->values = calloc(plan->graph->values.count + 1, sizeof *run->values);
  run->block_keys = calloc(plan->graph->blocks.count, sizeof *run->block_keys);
  gs_status status = run->values && run->block_keys ? gs_run_root(run, record) : gs_out_of_memory(run->err);
  if (run->reached_limit) status = GS_OK;
  if (status == GS_OK && then) status = then(run);
  if (run->values) gs_run_release_values(run);
  free(run->values);
  free(run->block_keys);
  return status;
}

static gs_status replay_so_far(gs_run *run, const gs_run_record *record, gs_status (*then)(gs_run *run)) {
  const gs_run *live = gs_live_run_of(record);
  uint64_t reached = live ? live->events : record->events;
  bool whole = live ? live->nodes_are_done || gs_is_foreseen(record) : record->completed;
  whole |=
      run->looks_ahead && record->plan->engine->is_for_program;  // a host's operators may have side effects
  if (!whole && (!run->last_event || run->last_event > reached)) run->last_event = GS_MAX(reached, 1);
  GS_TRY(gs_engine_check_files(record->plan->engine, run->err));
  return gs_run_apart(run, record, then);
}

gs_status gs_replay_run(gs_run *run, const gs_run_record *record) { return replay_so_far(run, record, NULL); }

gs_status gs_replay_record(const gs_run_record *record, gs_replay *replay, gs_error *err) {
  gs_run run = {.err = err,
                .observer = replay->observer,
                .variation = replay->variation,
                .last_event = replay->last_event,
                .looks_ahead = replay->looks_ahead,
                .wanted = GS_NONE};
  replay->step = record->step;
  replay->run = record->run;
  gs_status status = replay_so_far(&run, record, gs_run_observe_end);
  replay->complete = run.nodes_are_done;
  return status;
}

gs_status gs_had_no_run(const gs_graph *root, int64_t step, gs_error *err) {
  return step < 0 ? gs_fail(err, GS_NOT_FOUND, "root '%s' has not run", root->name)
                  : gs_fail(err, GS_NOT_FOUND, "root '%s' had not run by step %" PRId64, root->name, step);
}

static gs_status run_stand_in(gs_engine *engine, gs_replay *replay, gs_error *err) {
  const gs_stand_in *stand_in = replay->stand_in;
  gs_plan *plan;
  GS_TRY(gs_refuse_unsupported(engine, &stand_in->graph, 1, err));
  GS_TRY(gs_plan_create_apart(engine, stand_in->graph, &plan, err));
  if (stand_in->draws) gs_plan_borrow_draws(plan, replay->root, stand_in->draws);
  gs_run_record *record = &plan->latest;
  record->plan = plan, record->step = replay->step, record->run = replay->run, record->completed = true;
  for (size_t i = 0; i < plan->sources.count; i++) {
    gs_id id = plan->sources.items[i];
    record->sources[i] = gs_tensor_retain(stand_in->sources[id] ? stand_in->sources[id]
                                                                : plan->graph->values.items[id].initial);
  }
  gs_status status = gs_replay_record(record, replay, err);
  gs_plan_destroy(plan);
  return status;
}

gs_status gs_engine_replay(void *engine, gs_replay *replay, gs_error *err) {
  gs_plan *plan = gs_engine_plan_of(engine, replay->root);
  if (!plan)
    return gs_fail(err, GS_UNIMPLEMENTED, "root '%s' is run by its host, and cannot be replayed",
                   replay->root->name);
  if (replay->stand_in) return run_stand_in(engine, replay, err);
  const gs_run_record *record;
  GS_TRY(gs_past_find(plan, replay->step, replay->run, &record, err));
  return record ? gs_replay_record(record, replay, err) : gs_had_no_run(plan->graph, replay->step, err);
}

gs_status gs_engine_scan(void *context, const gs_observer *observer, gs_error *err) {
  gs_engine *engine = context;
  if (!engine->last_plan) return GS_OK;
  GS_TRY(gs_past_visit(engine, 0, engine->step, observer, NULL, NULL, err));
  // The present step may not be over, so its runs are replayed as far as they have got.
  for (uint64_t ordinal = engine->ordinal - GS_MIN(engine->ordinal, engine->plans.count);
       ordinal < engine->ordinal; ordinal++) {
    GS_EACH (plan, engine->plans) {
      const gs_run_record *record = &(*plan)->latest;
      if (!record->plan || record->ordinal != ordinal || record->step != engine->step) continue;
      gs_run run = {.err = err, .observer = observer, .wanted = GS_NONE};
      bool whole = record->completed || gs_is_foreseen(record) ||
                   (gs_live_run_of(record) && engine->live->nodes_are_done);
      GS_TRY(whole ? gs_run_apart(&run, record, gs_run_observe_end) : gs_replay_run(&run, record));
    }
  }
  return GS_OK;
}

static gs_status run_nested(gs_call *nested) {
  return gs_dispatch_nested(&((gs_engine *)nested->executor)->dispatcher, nested);
}

static gs_call call_of(gs_engine *engine, const gs_node *node, const gs_node_report *report, gs_error *err) {
  static const gs_services services = {.run_nested = run_nested};
  return (gs_call){.op = gs_engine_find_op(engine, node),
                   .node = node,
                   .inputs = report->inputs,
                   .input_count = node->inputs.count,
                   .outputs = (gs_tensor **)report->outputs,
                   .output_count = node->outputs.count,
                   .pool = engine->pool,
                   .services = &services,
                   .executor = engine,
                   .err = err};
}

gs_status gs_engine_sources(void *engine, const gs_node *node, const gs_node_report *report, size_t output,
                            size_t offset, gs_sources *out_sources, gs_error *err) {
  gs_call call = call_of(engine, node, report, err);
  return gs_op_sources(&call, output, offset, out_sources);
}

gs_status gs_engine_decompose(void *engine, const gs_node *node, const gs_node_report *report,
                              gs_decomposition *out, gs_error *err) {
  gs_call call = call_of(engine, node, report, err);
  return gs_op_decompose(&call, out);
}
