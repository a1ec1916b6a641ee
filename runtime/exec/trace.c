#include "exec/trace.h"

#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "debug/match.h"
#include "exec/device.h"
#include "exec/plan.h"
#include "exec/support.h"
#include "ops/signature.h"
#include "tensor/summary.h"

enum { KEPT_RECORDS = 1 << 14 };

typedef struct kept {
  gs_tensor *tensor, *previous;
  int64_t step, run;
  bool is_lent;
} kept;

struct gs_trace {
  gs_engine *engine;
  gs_traced_root *root;
  const gs_graph *graph;
  gs_map slots;                           // by the hash of what a node is known by
  GS_VECTOR(gs_kernel_binding) bindings;  // by node
  GS_VECTOR(kept) values;                 // by value
  size_t kept_bytes, next_to_drop;

  gs_position position;
  size_t calls;  // in this run
  bool in_node;
  int64_t began_ns;
  GS_VECTOR(gs_id) ids;             // of the node in progress: its inputs, then its outputs
  GS_VECTOR(gs_tensor *) operands;  // likewise; each is a reference
  GS_VECTOR(gs_tag) tags;           // of its inputs
  GS_VECTOR(gs_traced_result) results;
  gs_slot *slot;
  bool is_recorded;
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
  gs_root_learn_type(t->root, id, operand->tensor->dtype, &operand->tensor->shape);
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

static gs_status learn_value(gs_trace *t, const char *node_name, const char *role, size_t slot,
                             const gs_traced_tensor *operand, gs_kind kind, gs_error *err) {
  char made_up[1024] = "";
  if (!operand->name)
    gs_append(made_up, sizeof made_up, slot ? "%.1000s.%s%zu" : "%.1000s.%s", node_name, role, slot);
  if (!gs_vector_reserve(&t->values, 1)) return gs_out_of_memory(err);
  gs_id *id = &t->ids.items[t->ids.count];
  gs_status status = gs_root_value(t->root, operand->name ? operand->name : made_up, kind, id, err);
  if (t->values.count < t->graph->values.count) t->values.items[t->values.count++] = (kept){0};
  t->ids.count += status == GS_OK;
  return status;
}

static gs_status learn_operands(gs_trace *t, const char *name, const gs_traced *traced, gs_error *err) {
  size_t count = traced->input_count + traced->output_count + 1;
  if (!gs_vector_reserve(&t->ids, count) || !gs_vector_reserve(&t->operands, count) ||
      !gs_vector_reserve(&t->tags, count) || !gs_vector_reserve(&t->results, count))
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

static uint64_t mix(uint64_t key, const char *text) {
  return gs_random_bits(key, gs_hash(text, strlen(text)));
}

static gs_status find_slot(gs_trace *t, gs_node seen, gs_error *err) {
  uint64_t key = gs_hash(seen.outputs.items, seen.outputs.count * sizeof(gs_id));
  key = mix(mix(mix(key, seen.name), seen.op), seen.domain);
  if ((t->slot = gs_map_get_id(&t->slots, key))) return GS_OK;
  char scope[1024] = "";
  const char *slash = strrchr(seen.name, '/');
  gs_append(scope, sizeof scope, "%.*s", slash ? (int)(slash - seen.name) : 0, seen.name);
  seen.scope = scope;
  GS_TRY(gs_root_add_slot(t->root, &(gs_slot_plan){.node = seen}, &t->slot, err));
  return gs_map_put_id(&t->slots, key, t->slot) ? GS_OK : gs_out_of_memory(err);
}

static gs_status learn(gs_trace *t, const gs_traced *traced, gs_error *err) {
  char made_up[256] = "";
  gs_node seen = traced->node;
  if (!seen.name) gs_append(made_up, sizeof made_up, "%.200s_%zu", seen.op, t->calls);
  if (!seen.name) seen.name = made_up;
  GS_TRY(learn_operands(t, seen.name, traced, err));
  seen.outputs = (gs_ids){t->ids.items + traced->input_count, traced->output_count};
  GS_TRY(find_slot(t, seen, err));
  if (!gs_vector_reserve(&t->bindings, 1)) return gs_out_of_memory(err);
  gs_status status =
      gs_slot_wire(t->slot, (gs_ids){t->ids.items, traced->input_count}, &t->position.node, err);
  if (t->bindings.count < t->graph->nodes.count)
    t->bindings.items[t->bindings.count++] =
        (gs_kernel_binding){.ruled = gs_placement_ruled(&t->engine->dispatcher.placement, t->position.node)};
  bool changed = false;
  if (status == GS_OK) status = gs_root_set_attributes(t->root, t->position.node->id, &seen, &changed, err);
  if (changed) gs_kernel_binding_clear(&t->bindings.items[t->position.node->id]);
  return status;
}

// ---- Records, for `fault` and `why`

static gs_host_tensor host_tensor_of(const gs_trace *t, gs_tensor *tensor) {
  if (!tensor) return (gs_host_tensor){0};
  gs_device_fetch(tensor);
  gs_tensor_summary(tensor, t->engine->pool);  // which it keeps
  return (gs_host_tensor){tensor->dtype, tensor->shape, .tensor = tensor};
}

static bool describe_input(void *trace, size_t index, gs_host_tensor *out) {
  const gs_trace *t = trace;
  *out = host_tensor_of(t, t->operands.items[index]);
  return out->tensor;
}

static gs_status tag_input(gs_trace *t, gs_id id, const gs_traced_tensor *input, gs_tag *out_tag,
                           gs_error *err) {
  const gs_value *value = &t->graph->values.items[id];
  const kept *k = &t->values.items[id];
  *out_tag = gs_root_latest_tag(t->root, id);
  if (!gs_value_is_source(value)) return *out_tag = input->is_lent ? *out_tag : input->tag, GS_OK;
  // A host's parameter is taken to stay as it is for a run.
  bool is_same = input->is_lent ? value->kind == GS_PARAMETER : k->tensor == input->tensor;
  if (*out_tag && is_same && k->run == t->position.run) return GS_OK;
  gs_source source = {t->root,
                      value->name,
                      value->kind == GS_PARAMETER ? GS_FROM_PARAMETER : GS_FROM_INPUT,
                      .tag = *out_tag = t->engine->last_tag += 2,
                      .from = input->tag,
                      .host_tensor = host_tensor_of(t, input->tensor)};
  return gs_tracer_note(t->engine->tracer, &source, err);
}

// Tensors on a device are not fetched for a breakpoint alone.
static gs_status take_inputs(gs_trace *t, const gs_traced *traced, gs_error *err) {
  unsigned wants = gs_debugger_wants(t->engine->debugger);
  t->is_recorded = t->engine->dispatcher.has_devices ? wants & ~(unsigned)GS_WANTS_STOPS : wants;
  for (size_t i = 0; i < traced->input_count; i++) {
    const gs_traced_tensor *input = &traced->inputs[i];
    t->tags.items[i] = 0;
    if (input->tensor && t->is_recorded) GS_TRY(tag_input(t, t->ids.items[i], input, &t->tags.items[i], err));
    if (input->tensor) keep(t, t->ids.items[i], input);
  }
  return GS_OK;
}

static gs_status record(gs_trace *t, gs_tensor *const *outputs, gs_error *err) {
  const gs_node *node = t->position.node;
  if (!t->is_recorded) {
    GS_EACH (id, t->ids)
      if (*id != GS_NONE) gs_root_forget(t->root, *id);
    return GS_OK;
  }
  for (size_t i = 0; i < node->outputs.count; i++)
    t->results.items[i] = (gs_traced_result){.host_tensor = host_tensor_of(t, outputs[i])};
  gs_traced_call call = {t->slot,
                         t->position.run,
                         .operands = t->tags.items,
                         .operand_count = node->inputs.count,
                         .describe = describe_input,
                         .context = t,
                         .results = t->results.items,
                         .first_tag = t->engine->last_tag + 2};
  t->engine->last_tag += 2 * node->outputs.count;
  return gs_tracer_record(t->engine->tracer, &call, node, err);
}

static gs_tensor *latest_tensor(void *engine, const gs_graph *root, gs_id value) {
  GS_EACH (trace, ((gs_engine *)engine)->traces)
    if ((*trace)->graph == root) return (*trace)->values.items[value].tensor;
  return NULL;
}

// ---- Runs and nodes

static gs_status start(gs_trace *t, const char *name, gs_error *err) {
  gs_engine *engine = t->engine;
  if (!engine->tracer)
    GS_TRY(gs_tracer_create(engine->debugger, &(gs_tracer_options){.records = KEPT_RECORDS}, &engine->tracer,
                            err));
  GS_TRY(gs_tracer_add_root(engine->tracer, name, name, &t->root, err));
  t->graph = gs_root_graph(t->root);
  t->position = (gs_position){.run = -1, .root = t->graph};
  return GS_OK;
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
  gs_vector_free(&t->tags);
  gs_vector_free(&t->results);
  gs_map_free(&t->slots);
  free(t);
}

gs_status gs_engine_end_trace(gs_engine *engine) {
  gs_trace *t = engine->tracing;
  if (!t) return GS_OK;
  gs_trace_leave_node(t);
  gs_tracer_publish(engine->tracer, true);
  gs_tracer_judge_run(engine->tracer, latest_tensor, engine);
  gs_status status = gs_debugger_end_run(engine->debugger);
  engine->tracing = NULL;
  return status;
}

static gs_status enter_node(gs_trace *t, int64_t step, const gs_traced *traced, gs_error *err) {
  gs_engine *engine = t->engine;
  if (engine->tracing != t) {
    GS_TRY(gs_engine_end_trace(engine));
    t->position = (gs_position){.step = engine->step = step, .run = t->position.run + 1, .root = t->graph};
    t->calls = 0;
    gs_tracer_set_step(engine->tracer, step);
    GS_TRY(gs_tracer_begin_run(t->root, t->position.run));
    engine->tracing = t;
  }
  GS_TRY(learn(t, traced, err));
  t->calls++;
  t->in_node = true;
  GS_TRY(take_inputs(t, traced, err));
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
  }
  GS_TRY(record(t, made, err));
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
    gs_debugger_failed(engine->debugger, &t->position, call.inputs, err->message, err->message);
    return status;
  }
  for (size_t i = 0; i < node->outputs.count; i++) {
    const gs_value *value = &t->graph->values.items[node->outputs.items[i]];
    out_outputs[i] = (gs_traced_tensor){value->name, value->kind, .tensor = call.outputs[i]};
  }
  GS_TRY(report(t, out_outputs, binding->backend->name, err));

  for (size_t i = 0; i < node->outputs.count; i++) {
    gs_tensor_retain(out_outputs[i].tensor);
    out_outputs[i].tag = gs_root_latest_tag(t->root, node->outputs.items[i]);
  }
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
  GS_TRY(gs_root_learn_update(t->root, id, from, err));
  GS_TRY(gs_tracer_record_assignment(t->engine->tracer, replacement->tag, err));
  gs_root_forget(t->root, id);
  if (t->is_recorded) GS_TRY(tag_input(t, id, replacement, &(gs_tag){0}, err));
  kept *k = &t->values.items[id];
  set_kept(t, &k->previous, parameter->is_lent ? NULL : parameter->tensor);
  set_kept(t, &k->tensor, replacement->is_lent ? NULL : replacement->tensor);
  k->is_lent = false;
  gs_device_fetch(parameter->tensor);
  gs_debugger_update(t->engine->debugger, id, parameter->tensor, replacement->tensor);
  return GS_OK;
}
