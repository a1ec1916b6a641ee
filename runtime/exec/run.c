// One run of a root, live or replayed: its nodes in turn, and the bodies that they call for.
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "exec/device.h"
#include "exec/flow.h"
#include "exec/scout.h"
#include "tensor/summary.h"

// A node's inputs and then its outputs, on the stack unless there are many.
typedef struct operands {
  gs_tensor **inputs, **outputs, *few[16];
} operands;

static gs_status gather(const gs_run *run, const gs_node *node, operands *o, gs_error *err) {
  size_t count = node->inputs.count + node->outputs.count;
  if (!(o->inputs = count <= GS_COUNT(o->few) ? o->few : malloc(count * sizeof *o->inputs)))
    return gs_out_of_memory(err);
  o->outputs = o->inputs + node->inputs.count;
  for (size_t i = 0; i < node->inputs.count; i++)
    o->inputs[i] = node->inputs.items[i] == GS_NONE ? NULL : run->values[node->inputs.items[i]];
  for (size_t i = 0; i < node->outputs.count; i++) o->outputs[i] = NULL;
  return GS_OK;
}

static void discard(operands *o) {
  if (o->inputs != o->few) free(o->inputs);
}

// Takes the reference.
static void store(gs_run *run, gs_id value, gs_tensor *tensor) {
  if (run->is_replay && value == run->wanted) gs_tensor_replace(&run->found, gs_tensor_retain(tensor));
  gs_tensor_replace(&run->values[value], tensor);
}

// ---- Computing a node, on any thread

static gs_status run_body(gs_call *call, gs_id block, int64_t iteration, gs_tensor *const *inputs,
                          gs_tensor **outputs);

static gs_status run_nested(gs_call *nested) {
  return gs_dispatch_nested(&((gs_run *)nested->executor)->plan->engine->dispatcher, nested);
}

static const gs_services services = {run_body, run_nested};

// Works out what the debugger will ask, while the output is in this thread's cache.
static void look_ahead(const gs_call *call, gs_tensor *output, unsigned needs) {
  if (call->op->flags & GS_OP_PERMUTES && output == call->outputs[0])
    gs_tensor_inherit_summary(output, call->inputs[0]);
  if (call->op->flags & GS_OP_COPIES) gs_tensor_inherit_finiteness(output, call->inputs, call->input_count);
  if (needs & GS_NEEDS_SUMMARY)
    gs_tensor_summary(output, call->pool);
  else
    gs_tensor_is_finite(output, call->pool);
}

gs_status gs_run_compute(gs_run *run, const gs_node *node, float *out_seconds, gs_error *err) {
  gs_engine *engine = run->plan->engine;
  gs_planned_node *planned = &run->plan->nodes[node->id];
  operands o;
  GS_TRY(gather(run, node, &o, err));
  gs_call call = {.op = planned->op,
                  .node = node,
                  .graph = run->plan->graph,
                  .inputs = o.inputs,
                  .input_count = node->inputs.count,
                  .outputs = o.outputs,
                  .output_count = node->outputs.count,
                  .random_key = planned->op->flags & GS_OP_RANDOM
                                    ? gs_random_bits(run->block_keys[node->block], node->id)
                                    : 0,
                  .pool = engine->pool,
                  .allocator = engine->recycler,
                  .services = &services,
                  .executor = run,
                  .err = err};
  unsigned needs =
      run->needs ? atomic_load_explicit(&run->needs[node->id], memory_order_relaxed) : GS_NEEDS_TIME;
  call.wants_finiteness = (needs & (GS_NEEDS_SUMMARY | GS_NEEDS_FINITENESS)) == GS_NEEDS_FINITENESS;
  int64_t start_ns = needs & GS_NEEDS_TIME ? gs_monotonic_ns() : 0;
  gs_status status = gs_dispatch(&engine->dispatcher, &planned->seat, &call);
  *out_seconds = start_ns ? (float)(gs_monotonic_ns() - start_ns) / GS_NS_PER_S : 0;

  for (size_t i = 0; i < node->outputs.count; i++) {
    if (status != GS_OK || node->outputs.items[i] == GS_NONE) {
      gs_tensor_release(o.outputs[i]);
      continue;
    }
    if (needs & (GS_NEEDS_SUMMARY | GS_NEEDS_FINITENESS) && !planned->seat.backend->memory)
      look_ahead(&call, o.outputs[i], needs);
    store(run, node->outputs.items[i], o.outputs[i]);
  }
  discard(&o);
  return status;
}

// ---- Taking turns, on the run's own thread

void gs_run_settle(gs_run *run) {
  if (run->flow) gs_flow_halt(run->flow);
  if (run->scout) gs_scout_halt(run->scout);
}

static gs_status count_event(gs_run *run) {
  bool found_for_good = run->found && !run->plan->graph->values.items[run->wanted].block;
  return ++run->events == run->last_event || found_for_good ? GS_CANCELLED : GS_OK;
}

static gs_status announce(gs_run *run, gs_tensor *const *inputs, bool flows) {
  GS_TRY(count_event(run));
  if (run->is_replay) return GS_OK;
  gs_debugger *debugger = run->plan->engine->debugger;
  GS_TRY(gs_debugger_before(debugger, &run->position, inputs));
  if ((!flows && !run->scout) || gs_debugger_is_stepping(debugger)) return GS_OK;
  if (run->scout) gs_scout_resume(run->scout);
  if (flows) gs_flow_resume(run->flow);
  return GS_OK;
}

static gs_status report(gs_run *run, const gs_node_report *what) {
  if (run->visit) run->visit(run->visit_context, &run->position, what);
  GS_TRY(count_event(run));
  return run->is_replay ? GS_OK : gs_debugger_after(run->plan->engine->debugger, &run->position, what);
}

// Only the innermost node is named.
static void blame(gs_run *run, const gs_node *node, gs_tensor *const *inputs) {
  if (run->failure_named) return;
  run->failure_named = true;
  if (node->source.count)
    gs_error_prefix(run->err, "node '%s' (%s, %s:%u)", node->name, node->op, node->source.items->file,
                    node->source.items->line);
  else
    gs_error_prefix(run->err, "node '%s' (%s)", node->name, node->op);
  if (!run->is_replay)
    gs_debugger_failed(run->plan->engine->debugger, &run->position, inputs, run->err->message);
}

static gs_status compute_and_report(gs_run *run, const gs_node *node, operands *o, bool flows) {
  gs_node_report what = {o->inputs, o->outputs, NULL, 0};
  gs_status status = flows ? gs_flow_complete(run->flow, node, &what.seconds)
                           : gs_run_compute(run, node, &what.seconds, run->err);
  run->position.node = node;
  if (status != GS_OK && status != GS_CANCELLED) blame(run, node, o->inputs);
  GS_TRY(status);
  what.backend = run->plan->nodes[node->id].seat.backend->name;
  for (size_t i = 0; i < node->outputs.count; i++)
    if (node->outputs.items[i] != GS_NONE) o->outputs[i] = run->values[node->outputs.items[i]];
  return report(run, &what);
}

static gs_status take_turn(gs_run *run, const gs_node *node, bool flows) {
  operands o;
  GS_TRY(gather(run, node, &o, run->err));
  run->position.node = node;
  gs_status status = announce(run, o.inputs, flows);
  if (status == GS_OK) status = compute_and_report(run, node, &o, flows);
  discard(&o);
  GS_TRY(status);
  GS_EACH (dead, run->plan->nodes[node->id].last_uses) gs_tensor_replace(&run->values[*dead], NULL);
  return GS_OK;
}

static gs_status run_block(gs_run *run, gs_id block) {
  const gs_graph *graph = run->plan->graph;
  int64_t start_ns = 0;
  bool flows = run->flow && gs_flow_enter(run->flow, block, &start_ns);
  GS_EACH (node, graph->blocks.items[block].nodes) GS_TRY(take_turn(run, &graph->nodes.items[*node], flows));
  if (run->flow) gs_flow_leave(run->flow, block, start_ns);
  GS_EACH (output, graph->blocks.items[block].outputs) {
    if (run->plan->engine->dispatcher.has_devices) gs_device_fetch(run->values[*output]);
  }
  return GS_OK;
}

static gs_status run_body(gs_call *call, gs_id id, int64_t iteration, gs_tensor *const *inputs,
                          gs_tensor **outputs) {
  gs_run *run = call->executor;
  const gs_graph *graph = run->plan->graph;
  const gs_block *block = &graph->blocks.items[id];
  if (!block->nodes.count) {
    GS_TRY(count_event(run));
    if (!run->is_replay) GS_TRY(gs_debugger_poll(run->plan->engine->debugger));
  }
  for (size_t i = 0; i < block->inputs.count; i++)
    store(run, block->inputs.items[i], gs_tensor_retain(inputs[i]));
  run->block_keys[id] = gs_random_bits(run->block_keys[call->node->block] + id, (uint64_t)iteration);
  run->frames[run->position.depth++] = (gs_frame){call->node, iteration, iteration < 0 ? block->label : NULL};
  gs_status status = run_block(run, id);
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

gs_status gs_run_root(gs_run *run, const gs_record *record) {
  const gs_plan *plan = run->plan;
  run->position = (gs_position){record->step, record->run, plan->graph, NULL, run->frames, 0, 0};
  run->block_keys[0] = gs_run_key(plan->engine->seed, plan->graph, record->step, record->run);
  for (size_t i = 0; i < plan->sources.count; i++)
    store(run, plan->sources.items[i], gs_tensor_retain(record->sources[i]));
  if (!run->is_replay) GS_TRY(gs_debugger_begin_run(plan->engine->debugger, &run->position));
  gs_status status = run_block(run, 0);
  gs_run_settle(run);
  return status;
}

void gs_run_release_values(gs_run *run) {
  for (size_t i = 0; i < run->plan->graph->values.count; i++)
    if (run->values[i]) gs_tensor_replace(&run->values[i], NULL);
}
