#include "exec/scout.h"

struct gs_scout {
  gs_plan *plan;
  gs_offer offer;
  bool offered;
  atomic_bool busy;  // the rest belongs to the thread that set this
  size_t next;
  GS_VECTOR(gs_tensor *) operands;
  gs_tensor *values[];
};

static bool gather(gs_scout *scout, const gs_node *node) {
  scout->operands.count = 0;
  if (!gs_vector_reserve(&scout->operands, node->inputs.count + node->outputs.count + 1)) return false;
  GS_EACH (input, node->inputs) {
    if (*input != GS_NONE && !scout->values[*input])
      return false;  // it comes after a node that was passed over
    scout->operands.items[scout->operands.count++] = *input == GS_NONE ? NULL : scout->values[*input];
  }
  for (size_t i = 0; i < node->outputs.count; i++) scout->operands.items[scout->operands.count++] = NULL;
  return true;
}

static void look_at(gs_scout *scout, const gs_node *node) {
  gs_plan *plan = scout->plan;
  gs_planned_node *planned = &plan->nodes[node->id];
  if (planned->waits_for_turn || !gather(scout, node)) return;
  gs_error dropped;
  gs_call call = {.op = planned->op,
                  .node = node,
                  .graph = plan->graph,
                  .inputs = scout->operands.items,
                  .input_count = node->inputs.count,
                  .outputs = scout->operands.items + node->inputs.count,
                  .output_count = node->outputs.count,
                  .shapes_only = true,
                  .err = &dropped};
  gs_id weights = node->inputs.count > 1 ? node->inputs.items[1] : GS_NONE;
  bool ok = gs_dispatch_ahead(&plan->engine->dispatcher, &planned->seat, &call,
                              weights != GS_NONE && plan->variables[weights]) == GS_OK;
  for (size_t i = 0; i < node->outputs.count; i++) {
    if (ok && node->outputs.items[i] != GS_NONE)
      scout->values[node->outputs.items[i]] = call.outputs[i];
    else
      gs_tensor_release(call.outputs[i]);
  }
}

static bool work(void *context) {
  gs_scout *scout = context;
  if (atomic_exchange(&scout->busy, true)) return false;
  const gs_graph *graph = scout->plan->graph;
  bool more = scout->next < graph->blocks.items[0].nodes.count;
  if (more) {
    gs_id node = graph->blocks.items[0].nodes.items[scout->next++];
    look_at(scout, &graph->nodes.items[node]);
    GS_EACH (dead, scout->plan->nodes[node].last_uses) gs_tensor_replace(&scout->values[*dead], NULL);
  }
  atomic_store(&scout->busy, false);
  return more;
}

gs_scout *gs_scout_create(gs_plan *plan, const gs_record *record) {
  gs_scout *scout = calloc(1, sizeof *scout + plan->graph->values.count * sizeof *scout->values);
  if (!scout) return NULL;
  scout->plan = plan;
  scout->offer = (gs_offer){.work = work, .context = scout};
  for (size_t i = 0; i < plan->sources.count; i++)
    scout->values[plan->sources.items[i]] = gs_tensor_retain(record->sources[i]);
  return scout;
}

void gs_scout_destroy(gs_scout *scout) {
  if (!scout) return;
  gs_scout_halt(scout);
  for (size_t i = 0; i < scout->plan->graph->values.count; i++) gs_tensor_release(scout->values[i]);
  gs_vector_free(&scout->operands);
  free(scout);
}

void gs_scout_resume(gs_scout *scout) {
  if (!scout->offered) gs_pool_offer(scout->plan->engine->pool, &scout->offer);
  scout->offered = true;
}

void gs_scout_halt(gs_scout *scout) {
  if (scout->offered) gs_pool_withdraw(scout->plan->engine->pool, &scout->offer);
  scout->offered = false;
}
