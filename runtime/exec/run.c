// One run of a root, live or replayed: its nodes in turn, and the bodies that they call for.
#include <string.h>

#include "base/random.h"
#include "exec/device.h"
#include "exec/prewarmer.h"
#include "exec/scheduler.h"
#include "exec/vitals.h"

void gs_run_settle(gs_run *run) {
  if (run->scheduler) gs_scheduler_halt(run->scheduler);
  if (run->prewarmer) gs_kernel_prewarmer_halt(run->prewarmer);
}

static void count_event(gs_run *run) { run->position.event = ++run->events; }

static gs_status check_limit(gs_run *run) {
  bool found_for_good =
      run->found && (run->first_event || !run->plan->graph->values.items[run->wanted].block);
  run->reached_limit = run->events == run->last_event || found_for_good;
  return run->reached_limit ? GS_CANCELLED : GS_OK;
}

// The target may have stood still for hours.
static gs_status after_any_stop(gs_run *run, gs_status status) {
  gs_engine *engine = run->plan->engine;
  if (status != GS_OK || !engine->must_check_files) return status;
  status = gs_engine_check_files(engine, run->err);
  run->failure_named |= status != GS_OK;
  return status;
}

gs_status gs_run_arrive(gs_run *run, bool after) {
  gs_engine *engine = run->plan->engine;
  const gs_seek_target *to = &engine->seek_target;
  bool there =
      to->node ? after != to->before_node && run->position.node == to->node : run->events >= to->event;
  if (!there && !run->nodes_are_done) return GS_OK;
  if (!there && to->node && to->before_node)
    gs_error_set(&engine->warning, "this run does not get to '%s'", to->node->name);
  run->is_seeking = engine->is_seeking = false;
  gs_stop stop = {run->position, to->reason, after, .message = engine->warning.message};
  return after_any_stop(run, gs_debugger_end_seek(engine->debugger, &stop, run->nodes_done));
}

static gs_status announce(gs_run *run, gs_tensor *const *inputs, bool is_scheduled) {
  count_event(run);
  if (run->observer && run->observer->began) run->observer->began(run->observer->context, &run->position);
  if (run->is_replay) return check_limit(run);
  if (run->is_seeking) return gs_run_arrive(run, false);
  gs_debugger *debugger = run->plan->engine->debugger;
  GS_TRY(after_any_stop(run, gs_debugger_before(debugger, &run->position, inputs)));
  if ((!is_scheduled && !run->prewarmer) || gs_debugger_is_stepping(debugger)) return GS_OK;
  if (run->prewarmer) gs_kernel_prewarmer_resume(run->prewarmer);
  if (is_scheduled) gs_scheduler_resume(run->scheduler);
  return GS_OK;
}

static gs_status report(gs_run *run, const gs_node_report *what) {
  const gs_node *node = run->position.node;
  count_event(run);
  run->nodes_done++;
  if (run->vitals) gs_vitals_note_node(run, what->outputs);
  if (run->observer && run->observer->node) {
    for (size_t i = 0; run->plan->engine->dispatcher.has_devices && i < node->outputs.count; i++)
      gs_device_fetch(what->outputs[i]);
    GS_TRY(run->observer->node(run->observer->context, &run->position, what, run->err));
  }
  if (run->is_replay) return check_limit(run);
  gs_debugger *debugger = run->plan->engine->debugger;
  if (!run->is_seeking) return after_any_stop(run, gs_debugger_after(debugger, &run->position, what));
  gs_debugger_pass(debugger, &run->position, what);
  return gs_run_arrive(run, true);
}

// Only the innermost node is named.
static void blame(gs_run *run, const gs_node *node, gs_tensor *const *inputs) {
  if (run->failure_named) return;
  run->failure_named = true;
  gs_error detail = *run->err;
  if (node->source.count)
    gs_error_prefix(run->err, "node '%s' (%s, %s:%u)", node->name, node->op, node->source.items->file,
                    node->source.items->line);
  else
    gs_error_prefix(run->err, "node '%s' (%s)", node->name, node->op);
  if (run->is_replay) return;
  run->plan->engine->is_seeking = false;
  gs_debugger_failed(run->plan->engine->debugger, &run->position, inputs, run->err->message, detail.message);
}

static gs_status compute_and_report(gs_run *run, const gs_node *node, gs_operands *o, bool is_scheduled) {
  gs_node_report what = {o->inputs, o->outputs, NULL, 0, run->values};
  gs_status status = is_scheduled ? gs_scheduler_complete(run->scheduler, node, &what.seconds)
                                  : gs_run_compute(run, node, &what.seconds, run->err);
  if (status != GS_OK && status != GS_CANCELLED) blame(run, node, o->inputs);
  GS_TRY(status);
  const gs_backend *backend = run->plan->nodes[node->id].binding.backend;
  what.backend = (backend ? backend : &gs_backend_portable)->name;
  for (size_t i = 0; i < node->outputs.count; i++)
    if (node->outputs.items[i] != GS_NONE) o->outputs[i] = run->values[node->outputs.items[i]];
  return report(run, &what);
}

static gs_status take_turn(gs_run *run, const gs_node *node, bool is_scheduled) {
  gs_operands o;
  GS_TRY(gs_operands_gather(run, node, &o, run->err));
  run->position.node = node;
  gs_status status = announce(run, o.inputs, is_scheduled);
  if (status == GS_OK) status = compute_and_report(run, node, &o, is_scheduled);
  gs_operands_free(&o);
  GS_TRY(status);
  GS_EACH (dead, run->plan->nodes[node->id].last_uses) gs_tensor_replace(&run->values[*dead], NULL);
  return GS_OK;
}

static gs_status run_block(gs_run *run, gs_id block) {
  const gs_graph *graph = run->plan->graph;
  int64_t start_ns = 0;
  bool is_scheduled = run->scheduler && gs_scheduler_enter(run->scheduler, block, &start_ns);
  GS_EACH (node, graph->blocks.items[block].nodes)
    GS_TRY(take_turn(run, &graph->nodes.items[*node], is_scheduled));
  if (run->scheduler) gs_scheduler_leave(run->scheduler, block, start_ns);
  GS_EACH (output, graph->blocks.items[block].outputs) {
    if (run->plan->engine->dispatcher.has_devices) gs_device_fetch(run->values[*output]);
  }
  return GS_OK;
}

// A body with no nodes counts as an event too, or an endless loop of it could be neither paused nor replayed.
static gs_status pass_empty_body(gs_run *run) {
  count_event(run);
  if (run->is_replay) return check_limit(run);
  return run->is_seeking ? gs_run_arrive(run, false) : gs_debugger_poll(run->plan->engine->debugger, NULL);
}

static uint64_t body_key(uint64_t outer, gs_id block, int64_t iteration) {
  return gs_random_bits(outer + block, (uint64_t)iteration);
}

static bool is_within(const gs_graph *graph, gs_id block, gs_id outer) {
  while (block && block != outer) block = graph->nodes.items[graph->blocks.items[block].owner].block;
  return block == outer;
}

static gs_status enter(gs_run *run, gs_id id, gs_tensor *const *inputs) {
  const gs_graph *graph = run->plan->graph;
  const gs_block *block = &graph->blocks.items[id];
  run->found_is_stale |= run->found && is_within(graph, graph->values.items[run->wanted].block, id);
  for (size_t i = 0; i < block->inputs.count; i++)
    GS_TRY(gs_run_store(run, block->inputs.items[i], gs_tensor_retain(inputs[i]), run->err));
  if (run->observer && run->observer->entered)
    run->observer->entered(run->observer->context, &run->position, id, run->values);
  return GS_OK;
}

gs_status gs_run_body(gs_call *call, gs_id id, int64_t iteration, gs_tensor *const *inputs,
                      gs_tensor **outputs) {
  gs_run *run = call->executor;
  const gs_graph *graph = run->plan->graph;
  const gs_block *block = &graph->blocks.items[id];
  if (!block->nodes.count) GS_TRY(pass_empty_body(run));
  run->block_keys[id] = body_key(run->block_keys[call->node->block], id, iteration);
  run->frames[run->position.depth++] = (gs_frame){call->node, iteration, iteration < 0 ? block->label : NULL};
  gs_status status = enter(run, id, inputs);
  if (status == GS_OK) status = run_block(run, id);
  run->position.depth--;
  GS_TRY(status);

  for (size_t i = 0; i < block->outputs.count; i++)
    outputs[i] = gs_tensor_retain(run->values[block->outputs.items[i]]);
  GS_EACH (input, block->inputs) gs_tensor_replace(&run->values[*input], NULL);
  GS_EACH (output, block->outputs) {
    const gs_value *value = &graph->values.items[*output];
    if (value->block == id && value->producer != GS_NONE) gs_tensor_replace(&run->values[*output], NULL);
  }
  return GS_OK;
}

uint64_t gs_run_key(uint64_t seed, const gs_graph *root, int64_t step, int64_t run) {
  uint64_t root_key = gs_random_bits(seed, gs_hash(root->name, strlen(root->name)));
  return gs_random_bits(gs_random_bits(root_key, (uint64_t)step), (uint64_t)run);
}

// The key that a block of the other graph would have, in the iterations of the first `depth` frames.
static uint64_t borrowed_block_key(const gs_run *run, gs_id id, size_t depth) {
  const gs_graph *other = run->plan->borrowed_draws.graph;
  if (!id) return gs_run_key(run->plan->engine->seed, other, run->position.step, run->position.run);
  const gs_block *block = &other->blocks.items[id];
  int64_t iteration = -1;
  while (!strcmp(block->label, "body") && depth && iteration < 0) iteration = run->frames[--depth].iteration;
  return body_key(borrowed_block_key(run, other->nodes.items[block->owner].block, depth), id, iteration);
}

// A node may run ahead of its turn, so its depth is not the position's.
uint64_t gs_node_key(const gs_run *run, const gs_node *node) {
  const gs_graph *graph = run->plan->graph, *other = run->plan->borrowed_draws.graph;
  gs_id partner = other ? run->plan->borrowed_draws.nodes[node->id] : GS_NONE;
  if (partner == GS_NONE) return gs_random_bits(run->block_keys[node->block], node->id);
  size_t depth = 0;
  for (gs_id block = node->block; block; block = graph->nodes.items[graph->blocks.items[block].owner].block)
    depth++;
  return gs_random_bits(borrowed_block_key(run, other->nodes.items[partner].block, depth), partner);
}

// A host may give an input another value than its default, for one run.
static gs_status begin_live_run(gs_run *run) {
  const gs_plan *plan = run->plan;
  GS_TRY(gs_debugger_begin_run(plan->engine->debugger, &run->position));
  for (size_t i = 0; i < plan->sources.count; i++) {
    gs_id id = plan->sources.items[i];
    if (plan->latest.sources[i] != plan->before.sources[i] && plan->graph->values.items[id].input_type)
      gs_debugger_touch(plan->engine->debugger, id);
  }
  return GS_OK;
}

gs_status gs_run_root(gs_run *run, const gs_run_record *record) {
  const gs_plan *plan = run->plan;
  const gs_observer *observer = run->observer;
  run->position =
      (gs_position){.step = record->step, .run = record->run, .root = plan->graph, .frames = run->frames};
  run->ordinal = record->ordinal;
  GS_EACH (edit, plan->engine->past.edits) run->is_edited |= edit->ordinal == record->ordinal;
  if (run->is_edited || run->is_seeking) run->scheduler = NULL;
  run->block_keys[0] = gs_run_key(plan->engine->seed, plan->graph, record->step, record->run);
  for (size_t i = 0; i < plan->sources.count; i++) {
    gs_id id = plan->sources.items[i];
    GS_TRY(gs_run_store(run, id, gs_tensor_retain(record->sources[i]), run->err));
    if (observer && observer->source)
      GS_TRY(observer->source(observer->context, &run->position, id, &run->values[id], run->err));
  }
  if (!run->is_replay) GS_TRY(begin_live_run(run));
  gs_status status = run_block(run, 0);
  gs_run_settle(run);
  run->nodes_are_done = status == GS_OK;
  return status;
}

gs_status gs_run_observe_end(gs_run *run) {
  const gs_observer *observer = run->observer;
  return observer && observer->ended
             ? observer->ended(observer->context, &run->position, run->values, run->err)
             : GS_OK;
}

void gs_run_release_values(gs_run *run) {
  for (size_t i = 0; i < run->plan->graph->values.count; i++)
    if (run->values[i]) gs_tensor_replace(&run->values[i], NULL);
}
