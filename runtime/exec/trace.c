#include "exec/trace.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "debug/match.h"
#include "exec/device.h"
#include "exec/plan.h"
#include "exec/support.h"
#include "graph/learn.h"
#include "ops/signature.h"

typedef struct kept {
  gs_tensor *tensor, *previous;
  int64_t step, run;
  bool is_lent;
} kept;

struct gs_trace {
  gs_engine *engine;
  gs_graph *graph;
  bool unpublished;                       // clients have not seen all of the graph
  GS_VECTOR(gs_kernel_binding) bindings;  // by node
  GS_VECTOR(kept) values;                 // by value
  size_t kept_bytes, next_to_drop;

  gs_position position;
  size_t calls;  // in this run
  bool in_node;
  int64_t began_ns;
  GS_VECTOR(gs_id) ids;             // of the node in progress: its inputs, then its outputs
  GS_VECTOR(gs_tensor *) operands;  // likewise; each is a reference
};

// ---- Keeping tensors

static void set_kept(gs_trace *t, gs_tensor **place, gs_tensor *tensor) {
  t->kept_bytes += (tensor ? gs_tensor_bytes(tensor) : 0) - (*place ? gs_tensor_bytes(*place) : 0);
  gs_tensor_replace(place, gs_tensor_retain(tensor));
}

// Values are numbered as they are first made, so going round them drops about the oldest.
static void keep_to_budget(gs_trace *t) {
  for (size_t tried = 0; t->kept_bytes > GS_TRACE_KEPT_BYTES && tried < t->values.count; tried++) {
    kept *k = &t->values.items[t->next_to_drop++ % t->values.count];
    set_kept(t, &k->tensor, NULL);
    set_kept(t, &k->previous, NULL);
  }
}

static void keep(gs_trace *t, gs_id id, const gs_traced_tensor *operand) {
  kept *k = &t->values.items[id];
  if (t->graph->values.items[id].kind == GS_PARAMETER && k->tensor != operand->tensor) {
    set_kept(t, &k->previous, k->tensor);
    gs_debugger_touch(t->engine->debugger, id);
  }
  set_kept(t, &k->tensor, operand->tensor);
  k->step = t->position.step;
  k->run = t->position.run;
  k->is_lent = operand->is_lent;
}

static void forget_if_lent(gs_trace *t, gs_id id) {
  if (id != GS_NONE && t->values.items[id].is_lent) set_kept(t, &t->values.items[id].tensor, NULL);
}

void gs_trace_leave_node(gs_trace *t) {
  GS_EACH (id, t->ids) forget_if_lent(t, *id);
  GS_EACH (tensor, t->operands) gs_tensor_release(*tensor);
  t->ids.count = t->operands.count = 0;
  t->in_node = false;
  keep_to_budget(t);
}

gs_status gs_trace_read(gs_trace *t, gs_observation *out, gs_error *err) {
  size_t id = (size_t)(out->value - t->graph->values.items);
  const kept *k = id < t->values.count ? &t->values.items[id] : NULL;
  if (!k || !k->tensor)
    return gs_fail(
        err, GS_FAILED_PRECONDITION,
        "'%s' is not at hand, and this root cannot be replayed; stop at a node that makes or uses it",
        out->value->name);
  gs_device_fetch(k->tensor);
  gs_device_fetch(k->previous);
  if (k->is_lent)  // a client may still be reading when the host goes on
    GS_TRY(gs_tensor_from(k->tensor->dtype, &k->tensor->shape, k->tensor->data, &out->tensor, err));
  else
    out->tensor = gs_tensor_retain(k->tensor);
  out->previous = gs_tensor_retain(k->previous);
  out->step = k->step;
  out->run = k->run;
  out->stale = k->run != t->position.run && out->value->kind != GS_PARAMETER;
  return GS_OK;
}

// ---- The graph

const gs_graph *gs_trace_graph(const gs_trace *t) { return t->graph; }

// This waits for a stop or the end of the run, as it takes time in proportion to the whole graph.
void gs_trace_publish(gs_trace *t) {
  if (!t->unpublished || gs_graph_finish(t->graph, &(gs_error){0}) != GS_OK) return;
  t->unpublished = false;
  gs_debugger_publish_root(t->engine->debugger, t->graph);
}

static gs_status learn_value(gs_trace *t, const char *node_name, const char *role, size_t slot,
                             const gs_traced_tensor *operand, gs_kind kind, gs_error *err) {
  char made_up[1024] = "";
  if (!operand->name)
    gs_append(made_up, sizeof made_up, slot ? "%.1000s.%s%zu" : "%.1000s.%s", node_name, role, slot);
  if (!gs_vector_reserve(&t->values, 1)) return gs_out_of_memory(err);
  gs_id *id = &t->ids.items[t->ids.count];
  gs_status status =
      gs_graph_learn_value(t->graph, operand->name ? operand->name : made_up, kind, operand->tensor, id, err);
  if (t->values.count < t->graph->values.count) t->values.items[t->values.count++] = (kept){0};
  t->ids.count += status == GS_OK;
  return status;
}

static gs_status learn_operands(gs_trace *t, const char *name, const gs_traced *traced, gs_error *err) {
  size_t count = traced->input_count + traced->output_count + 1;
  if (!gs_vector_reserve(&t->ids, count) || !gs_vector_reserve(&t->operands, count))
    return gs_out_of_memory(err);
  for (size_t i = 0; i < traced->input_count; i++) {
    const gs_traced_tensor *input = &traced->inputs[i];
    t->operands.items[t->operands.count++] = gs_tensor_retain(input->tensor);
    if (input->tensor)  // one that no node has made is an input, whatever it was elsewhere
      GS_TRY(
          learn_value(t, name, "in", i, input, input->kind == GS_PARAMETER ? GS_PARAMETER : GS_INPUT, err));
    else
      t->ids.items[t->ids.count++] = GS_NONE;
  }
  for (size_t i = 0; i < traced->output_count; i++) {
    const gs_traced_tensor *output = &traced->outputs[i];
    t->operands.items[t->operands.count++] = NULL;
    GS_TRY(learn_value(t, name, "out", i, output, output->kind == GS_GRADIENT ? GS_GRADIENT : GS_ACTIVATION,
                       err));
    const gs_value *value = &t->graph->values.items[t->ids.items[t->ids.count - 1]];
    if (gs_value_is_source(value))
      return gs_fail(err, GS_INVALID_ARGUMENT, "node '%s' cannot name its output '%s', which is a%s %s", name,
                     value->name, value->kind == GS_INPUT ? "n" : "", gs_kind_names[value->kind]);
  }
  return GS_OK;
}

static gs_status learn(gs_trace *t, const gs_traced *traced, gs_error *err) {
  char made_up[256] = "";
  gs_node seen = traced->node;
  if (!seen.name) gs_append(made_up, sizeof made_up, "%.200s_%zu", seen.op, t->calls);
  if (!seen.name) seen.name = made_up;
  GS_TRY(learn_operands(t, seen.name, traced, err));
  seen.inputs = (gs_ids){t->ids.items, traced->input_count};
  seen.outputs = (gs_ids){t->ids.items + traced->input_count, traced->output_count};
  gs_id id;
  bool changed;
  if (!gs_vector_reserve(&t->bindings, 1)) return gs_out_of_memory(err);
  GS_TRY(gs_graph_learn_node(t->graph, &seen, &id, &changed, err));
  t->position.node = &t->graph->nodes.items[id];
  t->unpublished |= changed;
  if (id == t->bindings.count) {
    t->bindings.items[t->bindings.count++] =
        (gs_kernel_binding){.ruled = gs_placement_ruled(&t->engine->dispatcher.placement, t->position.node)};
    return gs_debugger_add_root(t->engine->debugger, t->graph, err);
  }
  if (changed) gs_kernel_binding_clear(&t->bindings.items[id]);
  return GS_OK;
}

// ---- Runs and nodes

static gs_status start(gs_trace *t, const char *name, gs_error *err) {
  GS_TRY(gs_graph_create(name, &t->graph, err));
  GS_TRY(gs_graph_add_block(t->graph, &(gs_block){.owner = GS_NONE, .label = ""}, err));
  GS_TRY(gs_graph_finish(t->graph, err));
  t->position = (gs_position){.run = -1, .root = t->graph};
  return gs_debugger_add_root(t->engine->debugger, t->graph, err);
}

gs_status gs_engine_trace(gs_engine *engine, const char *name, gs_trace **out_trace, gs_error *err) {
  GS_EACH (known, engine->traces) {
    *out_trace = *known;
    if (!strcmp((*known)->graph->name, name)) return GS_OK;
  }
  gs_trace *t = gs_vector_reserve(&engine->traces, 1) ? calloc(1, sizeof *t) : NULL;
  if (!t) return gs_out_of_memory(err);
  t->engine = engine;
  gs_status status = start(t, name, err);
  if (status == GS_OK)
    *out_trace = engine->traces.items[engine->traces.count++] = t;
  else
    gs_trace_destroy(t);
  return status;
}

void gs_trace_destroy(gs_trace *t) {
  gs_trace_leave_node(t);
  GS_EACH (binding, t->bindings) gs_kernel_binding_clear(binding);
  GS_EACH (k, t->values) {
    gs_tensor_release(k->tensor);
    gs_tensor_release(k->previous);
  }
  gs_vector_free(&t->bindings);
  gs_vector_free(&t->values);
  gs_vector_free(&t->ids);
  gs_vector_free(&t->operands);
  gs_graph_destroy(t->graph);
  free(t);
}

gs_status gs_engine_end_trace(gs_engine *engine) {
  gs_trace *t = engine->tracing;
  if (!t) return GS_OK;
  gs_trace_leave_node(t);
  gs_trace_publish(t);
  gs_status status = gs_debugger_judge(engine->debugger, NULL);
  engine->tracing = NULL;
  return status == GS_OK ? gs_debugger_end_run(engine->debugger) : status;
}

static gs_status enter_node(gs_trace *t, int64_t step, const gs_traced *traced, gs_error *err) {
  gs_engine *engine = t->engine;
  if (engine->tracing != t) {
    GS_TRY(gs_engine_end_trace(engine));
    t->position = (gs_position){.step = engine->step = step, .run = t->position.run + 1, .root = t->graph};
    t->calls = 0;
    GS_TRY(gs_debugger_begin_run(engine->debugger, &t->position));
    engine->tracing = t;
  }
  GS_TRY(learn(t, traced, err));
  t->calls++;
  t->in_node = true;
  for (size_t i = 0; i < traced->input_count; i++)
    if (traced->inputs[i].tensor) keep(t, t->ids.items[i], &traced->inputs[i]);
  return gs_debugger_before(engine->debugger, &t->position, t->operands.items);
}

gs_status gs_trace_before(gs_trace *t, int64_t step, const gs_traced *traced, gs_error *err) {
  if (t->in_node)
    return gs_fail(err, GS_FAILED_PRECONDITION, "node '%s' has begun, and has not ended",
                   t->position.node->name);
  gs_status status = enter_node(t, step, traced, err);
  if (status != GS_OK) gs_trace_leave_node(t);
  t->began_ns = gs_monotonic_ns();
  return status;
}

static gs_status report(gs_trace *t, const gs_traced_tensor *outputs, const char *backend, gs_error *err) {
  float seconds = (float)(gs_monotonic_ns() - t->began_ns) / GS_NS_PER_S;
  const gs_node *node = t->position.node;
  gs_tensor **made = t->operands.items + node->inputs.count;
  for (size_t i = 0; i < node->outputs.count; i++) {
    gs_id id = node->outputs.items[i];
    if (!outputs[i].tensor) continue;
    gs_tensor_replace(&made[i], gs_tensor_retain(outputs[i].tensor));
    keep(t, id, &outputs[i]);
    GS_TRY(gs_graph_learn_value(t->graph, t->graph->values.items[id].name, GS_ACTIVATION, made[i], &id, err));
  }
  return gs_debugger_after(t->engine->debugger, &t->position,
                           &(gs_node_report){t->operands.items, made, backend, seconds, NULL});
}

gs_status gs_trace_after(gs_trace *t, const gs_traced_tensor *outputs, size_t count, gs_error *err) {
  if (!t->in_node)
    return gs_fail(err, GS_FAILED_PRECONDITION, "no node of root '%s' has begun", t->graph->name);
  const gs_node *node = t->position.node;
  gs_status status = count == node->outputs.count
                         ? report(t, outputs, "host", err)
                         : gs_fail(err, GS_INVALID_ARGUMENT, "node '%s' has %zu outputs, not %zu", node->name,
                                   node->outputs.count, count);
  gs_trace_leave_node(t);
  return status;
}

static gs_status run_nested(gs_call *nested) { return gs_dispatch_nested(nested->executor, nested); }

static gs_status compute(gs_trace *t, const gs_op *op, gs_traced_tensor *out_outputs, gs_error *err) {
  static const gs_services services = {.run_nested = run_nested};
  gs_engine *engine = t->engine;
  const gs_node *node = t->position.node;
  uint64_t run_key = gs_run_key(engine->seed, t->graph, t->position.step, t->position.run);
  gs_call call = {.op = op,
                  .node = node,
                  .inputs = t->operands.items,
                  .input_count = node->inputs.count,
                  .outputs = t->operands.items + node->inputs.count,
                  .output_count = node->outputs.count,
                  .random_key = gs_random_bits(run_key, t->calls),
                  .pool = engine->pool,
                  .allocator = engine->buffer_pool,
                  .services = &services,
                  .executor = &engine->dispatcher,
                  .err = err};
  gs_kernel_binding *binding = &t->bindings.items[node->id];
  gs_status status = gs_dispatch(&engine->dispatcher, binding, &call);
  if (status != GS_OK) {
    gs_error_prefix(err, "node '%s' (%s)", node->name, node->op);
    gs_debugger_failed(engine->debugger, &t->position, call.inputs, err->message);
    return status;
  }
  for (size_t i = 0; i < node->outputs.count; i++) {
    const gs_value *value = &t->graph->values.items[node->outputs.items[i]];
    out_outputs[i] = (gs_traced_tensor){value->name, value->kind, call.outputs[i], false};
  }
  GS_TRY(report(t, out_outputs, binding->backend->name, err));

  for (size_t i = 0; i < node->outputs.count; i++) gs_tensor_retain(out_outputs[i].tensor);
  return GS_OK;
}

// This comes before the node is learnt, so that one which is refused leaves no mark on the graph.
static gs_status check_signature(const gs_op *op, const gs_traced *traced, gs_error *err) {
  gs_id *ids = calloc(traced->input_count + traced->output_count + 1, sizeof *ids);
  if (!ids) return gs_out_of_memory(err);
  for (size_t i = 0; i < traced->input_count; i++) ids[i] = traced->inputs[i].tensor ? 0 : GS_NONE;
  gs_node node = traced->node;
  node.inputs = (gs_ids){ids, traced->input_count};
  node.outputs = (gs_ids){ids + traced->input_count, traced->output_count};
  gs_status status = gs_signature_check(op, &node, true, err);
  free(ids);
  if (status != GS_OK) gs_error_prefix(err, "%s", node.op);
  return status;
}

gs_status gs_trace_call(gs_trace *t, int64_t step, const gs_traced *traced, gs_traced_tensor *out_outputs,
                        gs_error *err) {
  const gs_node *node = &traced->node;
  const gs_op *op = gs_engine_find_op(t->engine, node);
  if (!op || op->flags & GS_OP_BODIES)
    return gs_fail(err, GS_UNIMPLEMENTED, "%s%s%s %s", node->domain, *node->domain ? "." : "", node->op,
                   op ? "has bodies, so it cannot be called by itself" : "is not supported");
  GS_TRY(check_signature(op, traced, err));
  gs_report_if_too_new(t->engine, node);
  GS_TRY(gs_trace_before(t, step, traced, err));
  gs_status status = compute(t, op, out_outputs, err);
  gs_trace_leave_node(t);
  return status;
}

gs_status gs_trace_update(gs_trace *t, const gs_traced_tensor *parameter, const gs_traced_tensor *replacement,
                          gs_error *err) {
  gs_id id = gs_graph_find_value(t->graph, parameter->name ? parameter->name : "");
  gs_id from = gs_graph_find_value(t->graph, replacement->name ? replacement->name : "");
  if (t->engine->tracing != t || id == GS_NONE || from == GS_NONE ||
      t->graph->values.items[id].kind != GS_PARAMETER)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "an update needs a parameter that the run in progress used, and a value that it made");
  gs_value *value = &t->graph->values.items[id];
  if (value->update != from) {
    value->update = from;
    value->updated = t->unpublished = true;
    GS_TRY(gs_graph_finish(t->graph, err));
    GS_TRY(gs_debugger_add_root(t->engine->debugger, t->graph, err));
  }
  kept *k = &t->values.items[id];
  set_kept(t, &k->previous, parameter->is_lent ? NULL : parameter->tensor);
  set_kept(t, &k->tensor, replacement->is_lent ? NULL : replacement->tensor);
  k->is_lent = false;
  gs_device_fetch(parameter->tensor);
  gs_debugger_update(t->engine->debugger, id, parameter->tensor, replacement->tensor);
  return GS_OK;
}
