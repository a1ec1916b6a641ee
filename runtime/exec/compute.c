// Computing one node of a run, on any thread.
#include <string.h>

#include "base/clock.h"
#include "exec/device.h"
#include "exec/plan.h"
#include "tensor/summary.h"

gs_status gs_operands_gather(const gs_run *run, const gs_node *node, gs_operands *o, gs_error *err) {
  size_t count = node->inputs.count + node->outputs.count;
  if (!(o->inputs = count <= GS_COUNT(o->few) ? o->few : malloc(count * sizeof *o->inputs)))
    return gs_out_of_memory(err);
  o->outputs = o->inputs + node->inputs.count;
  for (size_t i = 0; i < node->inputs.count; i++)
    o->inputs[i] = node->inputs.items[i] == GS_NONE ? NULL : run->values[node->inputs.items[i]];
  for (size_t i = 0; i < node->outputs.count; i++) o->outputs[i] = NULL;
  return GS_OK;
}

void gs_operands_free(gs_operands *o) {
  if (o->inputs != o->few) free(o->inputs);
}

// Only a run that goes one node at a time has edits or a variation, so its count of events is steady here.
static gs_status alter(gs_run *run, gs_id value, gs_tensor **tensor, gs_error *err) {
  GS_EACH (edit, run->plan->engine->past.edits) {
    if (edit->ordinal != run->ordinal || edit->plan != run->plan || edit->value != value ||
        (edit->is_ahead ? run->events < edit->event : run->events != edit->event))
      continue;
    if (edit->is_ahead && run->is_replay && edit->replay == run->serial) continue;
    edit->replay = run->serial;
    if (!run->is_replay) edit->is_ahead = false, edit->event = run->events;
    gs_tensor_replace(tensor, gs_tensor_retain(edit->tensor));
  }
  const gs_variation *variation = run->variation;
  if (!variation || !variation->alter) return GS_OK;
  gs_device_fetch(*tensor);
  return variation->alter(variation->context, &run->position, value, tensor, err);
}

gs_status gs_run_store(gs_run *run, gs_id value, gs_tensor *tensor, gs_error *err) {
  gs_status status = run->is_edited || run->variation ? alter(run, value, &tensor, err) : GS_OK;
  if (run->is_replay && value == run->wanted && run->events >= run->first_event &&
      !(run->first_event && run->found)) {
    gs_tensor_replace(&run->found, gs_tensor_retain(tensor));
    run->found_event = run->events;
    run->found_trip = gs_position_trip(&run->position, run->plan->graph->values.items[value].block);
    run->found_is_stale = false;
  }
  gs_tensor_replace(&run->values[value], tensor);
  return status;
}

// With GS_UNTYPED, each gets its usual type.
static gs_status retype(const gs_run *run, gs_call *call, gs_tensor **tensors, gs_ids values,
                        gs_dtype dtype) {
  const gs_dtype *usual = run->variation->usual_types;
  for (size_t i = 0; i < values.count; i++) {
    gs_dtype to = dtype ? dtype : tensors[i] ? usual[values.items[i]] : GS_UNTYPED;
    if (!tensors[i] || !gs_dtype_in(tensors[i]->dtype, GS_FLOATS) || !to) continue;
    gs_tensor *converted;
    gs_device_fetch(tensors[i]);
    gs_summary summary = usual && gs_dtype_size(to) < gs_dtype_size(tensors[i]->dtype)
                             ? gs_tensor_summary(tensors[i], NULL)
                             : (gs_summary){0};
    if (gs_summary_absmax(&summary) > gs_dtype_table[to].highest)
      return gs_fail(call->err, GS_OUT_OF_RANGE, "it computes only in %s, for which an operand is too large",
                     gs_dtype_name(to));
    GS_TRY(gs_tensor_cast(call->allocator, tensors[i], to, &converted, call->err));
    gs_tensor_replace(&tensors[i], converted);
  }
  return GS_OK;
}

// It takes a binding of its own, so that the node's stays as the live run needs it.
static gs_status compute_in_type(const gs_run *run, gs_call call, gs_dtype dtype) {
  const gs_node *node = call.node;
  gs_operands o;
  GS_TRY(gs_operands_gather(run, node, &o, call.err));
  call.inputs = o.inputs;
  gs_kernel_binding binding = {0};
  gs_dtype cast_to = gs_dtype_from_onnx(gs_attribute_int(node, "to", 0));
  for (size_t i = 0; i < call.input_count; i++) gs_tensor_retain(o.inputs[i]);
  gs_status status = retype(run, &call, o.inputs, node->inputs, dtype);
  const gs_variation *variation = run->variation;
  for (size_t i = 0; status == GS_OK && dtype && variation->alter_operand && i < call.input_count; i++)
    if (o.inputs[i])
      status = variation->alter_operand(node, variation->usual_types[node->inputs.items[i]], &o.inputs[i],
                                        call.err);
  if (status == GS_OK && dtype && !strcmp(call.op->name, "Cast") && gs_dtype_in(cast_to, GS_FLOATS) &&
      call.input_count && o.inputs[0] && call.output_count)
    status = gs_tensor_cast(call.allocator, o.inputs[0], dtype, call.outputs, call.err);
  else if (status == GS_OK)
    status = gs_dispatch(&run->plan->engine->dispatcher, &binding, &call);
  for (size_t i = 0; i < call.input_count; i++) gs_tensor_release(o.inputs[i]);
  gs_operands_free(&o);
  gs_kernel_binding_clear(&binding);
  if (status == GS_OK && dtype) status = retype(run, &call, call.outputs, node->outputs, dtype);
  for (size_t i = 0; status != GS_OK && i < call.output_count; i++) gs_tensor_replace(&call.outputs[i], NULL);
  return status;
}

// A host's operator would take any type, and misread it; and BitCast means something else in each.
static gs_status compute_varied(const gs_run *run, const gs_call *call, gs_dtype dtype) {
  if (!run->variation->usual_types || call->node->bodies.count) return compute_in_type(run, *call, dtype);
  bool is_generic = call->op == gs_op_find(call->node) && strcmp(call->op->name, "BitCast") != 0;
  const gs_dtype types[] = {dtype, GS_FLOAT32};
  for (size_t i = 0; is_generic && i < GS_COUNT(types); i++) {
    gs_status status = compute_in_type(run, *call, types[i]);
    if (status != GS_UNIMPLEMENTED && status != GS_INVALID_ARGUMENT) return status;
  }
  return compute_in_type(run, *call, GS_UNTYPED);
}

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

static gs_status run_nested(gs_call *nested) {
  return gs_dispatch_nested(&((gs_run *)nested->executor)->plan->engine->dispatcher, nested);
}

gs_status gs_run_compute(gs_run *run, const gs_node *node, float *out_seconds, gs_error *err) {
  static const gs_services services = {gs_run_body, run_nested};
  gs_engine *engine = run->plan->engine;
  gs_planned_node *planned = &run->plan->nodes[node->id];
  gs_operands o;
  GS_TRY(gs_operands_gather(run, node, &o, err));
  gs_call call = {.op = planned->op,
                  .node = node,
                  .graph = run->plan->graph,
                  .inputs = o.inputs,
                  .input_count = node->inputs.count,
                  .outputs = o.outputs,
                  .output_count = node->outputs.count,
                  .random_key = planned->op->flags & GS_OP_RANDOM ? gs_node_key(run, node) : 0,
                  .pool = engine->pool,
                  .allocator = engine->buffer_pool,
                  .services = &services,
                  .executor = run,
                  .err = err};
  unsigned needs = run->needs      ? atomic_load_explicit(&run->needs[node->id], memory_order_relaxed)
                   : run->observer ? GS_NEEDS_TIME
                                   : 0;
  call.wants_finiteness = (needs & (GS_NEEDS_FINITENESS | GS_NEEDS_SUMMARY)) == GS_NEEDS_FINITENESS;
  int64_t start_ns = needs & GS_NEEDS_TIME ? gs_monotonic_ns() : 0;
  gs_dtype varied = run->variation && run->variation->float_type
                        ? run->variation->float_type(run->variation->context, node)
                        : GS_UNTYPED;
  gs_status status = varied ? compute_varied(run, &call, varied)
                            : gs_dispatch(&engine->dispatcher, &planned->binding, &call);
  *out_seconds = start_ns ? (float)(gs_monotonic_ns() - start_ns) / GS_NS_PER_S : 0;
  if (node->bodies.count) run->position.node = node;

  for (size_t i = 0; i < node->outputs.count; i++) {
    if (status != GS_OK || node->outputs.items[i] == GS_NONE) {
      gs_tensor_release(o.outputs[i]);
      continue;
    }
    if (needs & (GS_NEEDS_SUMMARY | GS_NEEDS_FINITENESS) && !planned->binding.backend->memory)
      look_ahead(&call, o.outputs[i], needs);
    status = gs_run_store(run, node->outputs.items[i], o.outputs[i], err);
  }
  gs_operands_free(&o);
  return status;
}
