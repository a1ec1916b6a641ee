// Running a guarded run again, in the engine.
#include <string.h>

#include "exec/fit.h"
#include "graph/lookup.h"
#include "guard/state.h"

gs_status gs_trial_load(gs_trial *t, gs_error *err) {
  gs_guard *guard = t->guard;
  gs_guarded_root *root = t->root;
  gs_graph *graph = NULL;
  gs_plan *plan = NULL;
  gs_error why;
  if (root->graph) return GS_OK;
  if (!gs_vector_reserve(&guard->graphs, 1)) return gs_out_of_memory(err);
  if (gs_model_file_load(t->run->model, root->name, &graph, &why) != GS_OK ||
      gs_engine_add_root(guard->engine, graph, &plan, &why) != GS_OK) {
    gs_graph_destroy(graph);
    plan = NULL;
    if (!(root->obstacle = gs_arena_string(&guard->arena, why.message))) return gs_out_of_memory(err);
    GS_TRY(gs_model_file_outline(t->run->model, root->name, &graph, err));
  }
  guard->graphs.items[guard->graphs.count++] = graph;
  if (!plan) GS_TRY(gs_debugger_add_root(guard->debugger, graph, err));
  root->graph = graph;
  root->plan = plan;
  return GS_OK;
}

gs_status gs_trial_read_inputs(gs_trial *t, gs_error *err) {
  if (t->has_inputs) return GS_OK;
  gs_named_tensors_free(&t->inputs);
  GS_TRY(t->run->read_inputs(t->run->context, &t->inputs, err));
  t->has_inputs = true;
  return GS_OK;
}

static gs_status arrange_inputs(gs_trial *t, gs_tensor **inputs, gs_error *err) {
  const gs_graph *graph = t->root->graph;
  gs_ids declared = graph->blocks.items[0].inputs;
  for (size_t i = 0; i < declared.count; i++) {
    const gs_value *input = &graph->values.items[declared.items[i]];
    GS_EACH (given, t->inputs) {
      if (strcmp(given->name, input->name) != 0) continue;
      GS_TRY(gs_input_convert(input, &given->tensor, err));
      inputs[i] = gs_tensor_retain(given->tensor);
    }
    if (!inputs[i] && input->type.optional)
      GS_TRY(gs_tensor_create(NULL, GS_ABSENT, &(gs_shape){0}, &inputs[i], err));
    if (!inputs[i]) return gs_fail(err, GS_NOT_FOUND, "its input '%s' was not seen", input->name);
    GS_TRY(gs_input_check(input, inputs[i]->dtype, &inputs[i]->shape, err));
  }
  return GS_OK;
}

// Those that were fed in place of an initializer. Doing it twice puts them back.
static void exchange_defaults(gs_trial *t) {
  GS_EACH (given, t->inputs) {
    gs_id id = gs_graph_find_default(t->root->graph, given->name);
    if (id != GS_NONE) given->tensor = gs_plan_exchange(t->root->plan, id, given->tensor);
  }
}

gs_status gs_trial_replay(gs_trial *t, gs_error *err) {
  if (!t->root->plan) return gs_fail(err, GS_FAILED_PRECONDITION, "%s", t->root->obstacle);
  GS_TRY(gs_trial_read_inputs(t, err));
  size_t count = t->root->graph->blocks.items[0].inputs.count;
  gs_tensor **inputs = calloc(count + 1, sizeof *inputs);
  gs_status status = inputs ? arrange_inputs(t, inputs, err) : gs_out_of_memory(err);
  if (status == GS_OK) {
    exchange_defaults(t);
    gs_plan_skip_to(t->root->plan, t->number);
    status = gs_engine_run(t->root->plan, t->step, inputs, err);
    exchange_defaults(t);
  }
  for (size_t i = 0; inputs && i < count; i++) gs_tensor_release(inputs[i]);
  free(inputs);
  return status;
}

void gs_guard_undo_edits(gs_guard *guard) {
  gs_map_cursor cursor = {0};
  guard->is_edited = false;
  for (const gs_guarded_root *root; (root = gs_map_next(&guard->roots, &cursor));) {
    for (gs_id id = 0; root->plan && id < root->graph->values.count; id++) {
      const gs_value *value = &root->graph->values.items[id];
      if (value->kind == GS_PARAMETER)
        gs_tensor_release(gs_plan_exchange(root->plan, id, gs_tensor_retain(value->initial)));
    }
  }
}
