#include "conformance/interpreter.h"

#include "base/random.h"

static gs_status compute(void *context, gs_call *call) {
  const gs_backend *const *choice = ((interpreter *)context)->backends;
  while (!(*choice)->accepts(*choice, call)) choice++;
  const gs_backend *backend = *choice;
  void *kernel = NULL;
  gs_tensor *packed = NULL;
  if (backend->build) GS_TRY(backend->build(backend, call, &kernel));
  gs_status status = backend->pack ? backend->pack(backend, kernel, call, &packed) : GS_OK;
  if (status == GS_OK) status = backend->run(backend, kernel, packed, call);
  gs_tensor_release(packed);
  if (backend->destroy) backend->destroy(backend, kernel);
  return status;
}

static gs_status run_nested(gs_call *call) { return gs_op_apply(call, compute, call->executor); }

static gs_status run_body(gs_call *call, gs_id block, int64_t iteration, gs_tensor *const *inputs,
                          gs_tensor **outputs);

static gs_status run_node(interpreter *self, const gs_node *node, gs_error *err) {
  static const gs_services services = {run_body, run_nested};
  gs_tensor **tensors = calloc(node->inputs.count + node->outputs.count + 1, sizeof *tensors);
  if (!tensors) return gs_out_of_memory(err);
  for (size_t i = 0; i < node->inputs.count; i++)
    if (node->inputs.items[i] != GS_NONE) tensors[i] = self->values[node->inputs.items[i]];
  gs_call call = {.op = gs_op_find(node),
                  .node = node,
                  .graph = self->graph,
                  .inputs = tensors,
                  .input_count = node->inputs.count,
                  .outputs = tensors + node->inputs.count,
                  .output_count = node->outputs.count,
                  .random_key = gs_mix(node->id),
                  .services = &services,
                  .executor = self,
                  .err = err};
  if (call.op && self->before_node) self->before_node(&call);
  gs_status status = call.op ? run_nested(&call) : gs_fail(err, GS_UNIMPLEMENTED, "not supported");
  if (status == GS_OK && self->after_node) status = self->after_node(&call);
  for (size_t i = 0; i < node->outputs.count; i++) {
    gs_id id = node->outputs.items[i];
    if (id == GS_NONE)
      gs_tensor_release(call.outputs[i]);
    else
      gs_tensor_replace(&self->values[id], call.outputs[i]);
  }
  free(tensors);
  if (status != GS_OK) gs_error_prefix(err, "%s", node->op);
  return status;
}

static gs_status run_block(interpreter *self, gs_id id, gs_tensor *const *inputs, gs_tensor **outputs,
                           gs_error *err) {
  const gs_block *block = &self->graph->blocks.items[id];
  for (size_t i = 0; i < block->inputs.count; i++)
    gs_tensor_replace(&self->values[block->inputs.items[i]], gs_tensor_retain(inputs[i]));
  GS_EACH (node, block->nodes) GS_TRY(run_node(self, &self->graph->nodes.items[*node], err));
  for (size_t i = 0; i < block->outputs.count; i++)
    outputs[i] = gs_tensor_retain(self->values[block->outputs.items[i]]);
  return GS_OK;
}

static gs_status run_body(gs_call *call, gs_id block, int64_t iteration, gs_tensor *const *inputs,
                          gs_tensor **outputs) {
  (void)iteration;
  return run_block(call->executor, block, inputs, outputs, call->err);
}

gs_status interpret(interpreter *self, gs_tensor *const *inputs, gs_tensor **outputs, gs_error *err) {
  size_t count = self->graph->values.count;
  self->values = calloc(count, sizeof *self->values);
  if (!self->values) return gs_out_of_memory(err);
  for (size_t i = 0; i < count; i++) self->values[i] = gs_tensor_retain(self->graph->values.items[i].initial);
  gs_status status = run_block(self, 0, inputs, outputs, err);
  for (size_t i = 0; i < count; i++) gs_tensor_release(self->values[i]);
  free(self->values);
  return status;
}
