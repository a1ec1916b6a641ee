#include "exec/prewarmer.h"

struct gs_kernel_prewarmer {
  gs_plan *plan;
  gs_offer offer;
  bool offered;
  atomic_bool busy;  // the rest belongs to the thread that set this
  size_t next;
  GS_VECTOR(gs_tensor *) operands;
  gs_tensor *values[];
};

static bool gather(gs_kernel_prewarmer *prewarmer, const gs_node *node) {
  prewarmer->operands.count = 0;
  if (!gs_vector_reserve(&prewarmer->operands, node->inputs.count + node->outputs.count + 1)) return false;
  GS_EACH (input, node->inputs) {
    if (*input != GS_NONE && !prewarmer->values[*input])
      return false;  // it comes after a node that was passed over
    prewarmer->operands.items[prewarmer->operands.count++] =
        *input == GS_NONE ? NULL : prewarmer->values[*input];
  }
  for (size_t i = 0; i < node->outputs.count; i++)
    prewarmer->operands.items[prewarmer->operands.count++] = NULL;
  return true;
}

static void look_at(gs_kernel_prewarmer *prewarmer, const gs_node *node) {
  gs_plan *plan = prewarmer->plan;
  gs_planned_node *planned = &plan->nodes[node->id];
  if (planned->waits_for_turn || !gather(prewarmer, node)) return;
  gs_error dropped;
  gs_call call = {.op = planned->op,
                  .node = node,
                  .graph = plan->graph,
                  .inputs = prewarmer->operands.items,
                  .input_count = node->inputs.count,
                  .outputs = prewarmer->operands.items + node->inputs.count,
                  .output_count = node->outputs.count,
                  .shapes_only = true,
                  .err = &dropped};
  gs_id weights = node->inputs.count > 1 ? node->inputs.items[1] : GS_NONE;
  bool ok = gs_dispatch_ahead(&plan->engine->dispatcher, &planned->binding, &call,
                              weights != GS_NONE && plan->variables[weights]) == GS_OK;
  for (size_t i = 0; i < node->outputs.count; i++) {
    if (ok && node->outputs.items[i] != GS_NONE)
      prewarmer->values[node->outputs.items[i]] = call.outputs[i];
    else
      gs_tensor_release(call.outputs[i]);
  }
}

static bool work(void *context) {
  gs_kernel_prewarmer *prewarmer = context;
  if (atomic_exchange(&prewarmer->busy, true)) return false;
  const gs_graph *graph = prewarmer->plan->graph;
  bool more = prewarmer->next < graph->blocks.items[0].nodes.count;
  if (more) {
    gs_id node = graph->blocks.items[0].nodes.items[prewarmer->next++];
    look_at(prewarmer, &graph->nodes.items[node]);
    GS_EACH (dead, prewarmer->plan->nodes[node].last_uses) gs_tensor_replace(&prewarmer->values[*dead], NULL);
  }
  atomic_store(&prewarmer->busy, false);
  return more;
}

gs_kernel_prewarmer *gs_kernel_prewarmer_create(gs_plan *plan, const gs_run_record *record) {
  gs_kernel_prewarmer *prewarmer =
      calloc(1, sizeof *prewarmer + plan->graph->values.count * sizeof *prewarmer->values);
  if (!prewarmer) return NULL;
  prewarmer->plan = plan;
  prewarmer->offer = (gs_offer){.work = work, .context = prewarmer};
  for (size_t i = 0; i < plan->sources.count; i++)
    prewarmer->values[plan->sources.items[i]] = gs_tensor_retain(record->sources[i]);
  return prewarmer;
}

void gs_kernel_prewarmer_destroy(gs_kernel_prewarmer *prewarmer) {
  if (!prewarmer) return;
  gs_kernel_prewarmer_halt(prewarmer);
  for (size_t i = 0; i < prewarmer->plan->graph->values.count; i++) gs_tensor_release(prewarmer->values[i]);
  gs_vector_free(&prewarmer->operands);
  free(prewarmer);
}

void gs_kernel_prewarmer_resume(gs_kernel_prewarmer *prewarmer) {
  if (!prewarmer->offered) gs_pool_offer(prewarmer->plan->engine->pool, &prewarmer->offer);
  prewarmer->offered = true;
}

void gs_kernel_prewarmer_halt(gs_kernel_prewarmer *prewarmer) {
  if (prewarmer->offered) gs_pool_withdraw(prewarmer->plan->engine->pool, &prewarmer->offer);
  prewarmer->offered = false;
}
