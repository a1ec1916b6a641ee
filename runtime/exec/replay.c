// Values that are gone are had by running again from a run's record, in separate buffers and with no hits.
#include <inttypes.h>

#include "exec/device.h"
#include "exec/plan.h"
#include "exec/scheduler.h"
#include "exec/support.h"
#include "exec/trace.h"

static gs_run *live_run_of(const gs_run_record *record) {
  gs_run *live = record->plan->engine->live;
  return live && record == &live->plan->latest ? live : NULL;
}

gs_status gs_run_apart(gs_run *run, const gs_run_record *record, gs_status (*then)(gs_run *run)) {
  gs_plan *plan = run->plan = record->plan;
  if (plan->engine->live) gs_run_settle(plan->engine->live);  // a node's binding is for one thread at a time
  run->is_replay = true;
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
  const gs_run *live = live_run_of(record);
  uint64_t reached = live ? live->events : record->events;
  bool whole = live ? live->nodes_are_done : record->completed;
  if (!whole && (!run->last_event || run->last_event > reached)) run->last_event = GS_MAX(reached, 1);
  return gs_run_apart(run, record, then);
}

gs_status gs_replay_run(gs_run *run, const gs_run_record *record) { return replay_so_far(run, record, NULL); }

gs_status gs_replay_record(const gs_run_record *record, gs_replay *replay, gs_error *err) {
  gs_run run = {.err = err,
                .observer = replay->observer,
                .variation = replay->variation,
                .last_event = replay->last_event,
                .wanted = GS_NONE};
  replay->step = record->step;
  replay->run = record->run;
  gs_status status = replay_so_far(&run, record, gs_run_observe_end);
  replay->complete = run.nodes_are_done;
  return status;
}

static gs_status no_run(const gs_graph *root, int64_t step, gs_error *err) {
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
  return record ? gs_replay_record(record, replay, err) : no_run(plan->graph, replay->step, err);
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
      bool whole = record->completed || (live_run_of(record) && engine->live->nodes_are_done);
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

// ---- Reading

// Borrowed, if the value is at hand with no computing.
static gs_tensor *at_hand(const gs_run_record *record, gs_id id) {
  const gs_plan *plan = record->plan;
  for (size_t i = 0; i < plan->sources.count; i++)
    if (plan->sources.items[i] == id) return record->sources[i];
  gs_run *live = live_run_of(record);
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

static bool is_still_to_come(const gs_run_record *record, const gs_value *value) {
  const gs_run *live = live_run_of(record);
  if (!live || value->block || live->nodes_are_done) return false;
  const gs_node *turn = live->position.depth ? live->frames[0].node : live->position.node;
  return !turn || value->producer >= turn->id;
}

static gs_status find_in(const gs_run_record *record, uint64_t last_event, gs_observation *out,
                         gs_error *err) {
  if (!record || !record->plan) return GS_OK;
  gs_id id = (gs_id)(out->value - out->root->values.items);
  out->step = record->step;
  out->run = record->run;
  out->tensor = last_event ? NULL : gs_tensor_retain(at_hand(record, id));
  if (out->tensor || (!last_event && is_still_to_come(record, out->value))) return GS_OK;
  gs_run run = {.err = err, .wanted = id, .last_event = last_event};
  gs_status status = gs_replay_run(&run, record);
  if (status == GS_OK)
    out->tensor = run.found;
  else
    gs_tensor_release(run.found);
  return status;
}

typedef struct variable_reading {
  const gs_variable *variable;
  gs_observation *out;
} variable_reading;

static void read_variable(void *context) {
  variable_reading *r = context;
  r->out->tensor = gs_tensor_retain(r->variable->current);
  r->out->previous = gs_tensor_retain(r->variable->previous);
}

static gs_status read_past(gs_plan *plan, const gs_variable *variable, gs_moment at, gs_observation *out,
                           gs_error *err) {
  gs_engine *engine = plan->engine;
  if (variable && !at.event && engine->driver.run_step && at.step <= engine->past.furthest_step) {
    out->step = at.step;
    return gs_past_visit(engine, at.step, at.step, &(gs_observer){0}, read_variable,
                         &(variable_reading){variable, out}, err);
  }
  const gs_run_record *record;
  GS_TRY(gs_past_find(plan, at.step, -1, &record, err));
  if (!record) return no_run(plan->graph, at.step, err);
  out->stale = record->step != at.step;
  return find_in(record, at.event, out, err);
}

gs_status gs_engine_read(void *context, gs_observation *out, gs_moment at, gs_error *err) {
  const gs_engine *engine = context;
  GS_EACH (trace, engine->traces) {
    if (gs_trace_graph(*trace) != out->root) continue;
    if (at.step < 0 || at.step == engine->step) return gs_trace_read(*trace, out, err);
    return gs_fail(err, GS_FAILED_PRECONDITION, "root '%s' is run by its host, so its past is not kept",
                   out->root->name);
  }
  gs_plan *plan = gs_engine_plan_of(engine, out->root);
  const gs_variable *variable = plan->variables[out->value - plan->graph->values.items];
  if (at.step >= 0) {
    GS_TRY(read_past(plan, variable, at, out, err));
  } else if (variable) {
    read_variable(&(variable_reading){variable, out});
    out->step = engine->step;
    out->run = plan->latest.run;
  } else {
    GS_TRY(find_in(&plan->latest, 0, out, err));
    out->stale = !out->tensor;
    if (out->stale) GS_TRY(find_in(&plan->before, 0, out, err));
  }
  gs_device_fetch(out->tensor);
  if (out->tensor) return GS_OK;
  return gs_fail(err, GS_FAILED_PRECONDITION, "'%s' has not been computed yet: %s", out->value->name,
                 !plan->latest.plan  ? "its root has not run"
                 : out->value->block ? "the body that it is in has not got there, or was not taken"
                                     : "the run has not got there");
}
