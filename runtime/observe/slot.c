// Nodes that are learnt as they run. A slot has one for each set of sources that it has had, since probes are
// bound to those; its other inputs follow its latest operands.
#include <string.h>

#include "debug/match.h"
#include "observe/state.h"

// A node whose operands keep changing is no reason to keep sending the graph, or to keep growing it.
enum { PUBLISHED_REWIRINGS = 3, MOST_VARIANTS = 256 };

static const char *const phase_names[GS_PHASE_LIMIT] = {NULL, "forward", "backward", "optimizer"};

gs_status gs_root_add_slot(gs_traced_root *root, const gs_slot_plan *plan, gs_slot **out_slot,
                           gs_error *err) {
  gs_arena *arena = &root->graph->arena;
  const gs_node *given = &plan->node;
  gs_slot *slot = GS_ARENA_NEW(arena, gs_slot, 1);
  gs_source_line *lines = GS_ARENA_NEW(arena, gs_source_line, given->source.count);
  if (arena->failed || !gs_vector_push(&root->slots, slot)) return gs_out_of_memory(err);
  GS_EACH (output, given->outputs) root->graph->values.items[*output].is_temporary = plan->is_temporary;
  for (size_t i = 0; i < given->source.count; i++) {
    const gs_source_line *line = &given->source.items[i];
    lines[i] = (gs_source_line){gs_arena_string(arena, line->file), gs_arena_string(arena, line->function),
                                gs_arena_string(arena, line->text), line->line};
  }
  gs_id *outputs = gs_arena_copy(arena, given->outputs.items, given->outputs.count, sizeof *outputs);
  *slot = (gs_slot){.root = root,
                    .kernel = plan->kernel ? gs_arena_string(arena, plan->kernel) : NULL,
                    .traits = plan->kernel ? gs_traits_named(plan->kernel) : gs_traits_of(given),
                    .phase = plan->phase,
                    .model = {.name = gs_arena_string(arena, given->name),
                              .op = gs_arena_string(arena, given->op),
                              .domain = gs_arena_string(arena, given->domain),
                              .scope = gs_arena_string(arena, given->scope),
                              .phase = phase_names[plan->phase],
                              .opset = given->opset,
                              .outputs = {outputs, given->outputs.count},
                              .source = {lines, given->source.count}}};
  *out_slot = slot;
  return arena->failed ? gs_out_of_memory(err) : GS_OK;
}

const gs_node *gs_slot_model(const gs_slot *slot) { return &slot->model; }

// ---- Inputs

static bool is_source(const gs_graph *graph, gs_id value) {
  return value != GS_NONE && gs_value_is_source(&graph->values.items[value]);
}

static bool can_take(const gs_graph *graph, const gs_node *node, gs_ids inputs) {
  if (node->inputs.count != inputs.count) return false;
  for (size_t i = 0; i < inputs.count; i++)
    if (node->inputs.items[i] != inputs.items[i] &&
        (is_source(graph, node->inputs.items[i]) || is_source(graph, inputs.items[i])))
      return false;
  return true;
}

static const gs_node *rewire(gs_slot *slot, gs_ids inputs) {
  const gs_graph *graph = slot->root->graph;
  GS_EACH (id, slot->variants) {
    gs_node *node = &graph->nodes.items[*id];
    if (!can_take(graph, node, inputs)) continue;
    for (size_t i = 0; i < inputs.count; i++) {
      if (node->inputs.items[i] == inputs.items[i] || inputs.items[i] == GS_NONE) continue;
      node->inputs.items[i] = inputs.items[i];
      slot->root->has_changed |= slot->rewirings++ < PUBLISHED_REWIRINGS;
    }
    return node;
  }
  return NULL;
}

static gs_status add_variant(gs_slot *slot, gs_ids inputs, const gs_node **out_node, gs_error *err) {
  gs_traced_root *root = slot->root;
  gs_graph *graph = root->graph;
  gs_node node = slot->model;
  node.id = (gs_id)graph->nodes.count;
  for (size_t number = GS_MAX(slot->variants.count + 1, 2);
       node.name && gs_graph_find_node(graph, node.name) != GS_NONE; number++)
    node.name = gs_arena_format(&graph->arena, "%s#%zu", slot->model.name, number);
  node.inputs =
      (gs_ids){gs_arena_copy(&graph->arena, inputs.items, inputs.count, sizeof(gs_id)), inputs.count};
  if (graph->arena.failed || !gs_vector_reserve(&slot->variants, 1)) return gs_out_of_memory(err);
  GS_TRY(gs_graph_add_node(graph, &node, err));
  GS_EACH (output, node.outputs) graph->values.items[*output].producer = node.id;
  slot->variants.items[slot->variants.count++] = node.id;
  *out_node = &graph->nodes.items[node.id];
  // The nodes may have moved.
  gs_debugger_return_to_run(root->tracer->debugger, &(gs_position){root->tracer->step, root->run, graph,
                                                                   *out_node, .event = root->event});
  return gs_root_announce(root, (gs_ids){0}, err);
}

gs_status gs_slot_wire(gs_slot *slot, gs_ids inputs, const gs_node **out_node, gs_error *err) {
  return (*out_node = rewire(slot, inputs)) ? GS_OK : add_variant(slot, inputs, out_node, err);
}

gs_status gs_tracer_wire(gs_tracer *tracer, gs_slot *slot, const gs_node **out_node, gs_error *err) {
  tracer->inputs.count = 0;
  if (!gs_vector_reserve(&tracer->inputs, tracer->operands.count)) return gs_out_of_memory(err);
  GS_EACH (operand, tracer->operands)
    GS_TRY(gs_root_value_of_record(slot->root, operand->record, &tracer->inputs.items[tracer->inputs.count++],
                                   err));
  gs_ids inputs = {tracer->inputs.items, tracer->inputs.count};
  if (slot->variants.count < MOST_VARIANTS) return gs_slot_wire(slot, inputs, out_node, err);
  if ((*out_node = rewire(slot, inputs))) return GS_OK;
  *out_node = &slot->root->graph->nodes.items[slot->variants.items[MOST_VARIANTS - 1]];
  if (gs_debugger_wants(tracer->debugger) & GS_WANTS_TENSORS)
    gs_debugger_report_unchecked(tracer->debugger, "it has had more different ones than the graph keeps",
                                 "some inputs and parameters of node '%s'", slot->model.name);
  return GS_OK;
}

// ---- Attributes

static size_t item_size(const gs_attribute *a) {
  return a->type == GS_ATTRIBUTE_FLOATS ? sizeof *a->floats : sizeof *a->ints;
}

static bool same_attribute(const gs_attribute *a, const gs_attribute *b) {
  if (strcmp(a->name, b->name) != 0 || a->type != b->type || a->count != b->count) return false;
  if (a->type != GS_ATTRIBUTE_STRINGS) return !a->count || !memcmp(a->ints, b->ints, a->count * item_size(a));
  for (size_t i = 0; i < a->count; i++)
    if (strcmp(a->strings[i], b->strings[i]) != 0) return false;
  return true;
}

// Running out of memory shows in the arena.
static void copy_items(gs_arena *arena, gs_attribute *a) {
  if (a->type != GS_ATTRIBUTE_STRINGS) {
    a->ints = gs_arena_copy(arena, a->ints, a->count, item_size(a));
    return;
  }
  const char **strings = GS_ARENA_NEW(arena, const char *, a->count);
  for (size_t i = 0; strings && i < a->count; i++) strings[i] = gs_arena_string(arena, a->strings[i]);
  a->strings = strings;
}

gs_status gs_root_set_attributes(gs_traced_root *root, gs_id id, const gs_node *model, bool *out_changed,
                                 gs_error *err) {
  gs_node *node = &root->graph->nodes.items[id];
  gs_arena *arena = &root->graph->arena;
  size_t count = model->attributes.count;
  *out_changed = node->attributes.count != count || node->opset != model->opset;
  for (size_t i = 0; !*out_changed && i < count; i++)
    *out_changed = !same_attribute(&node->attributes.items[i], &model->attributes.items[i]);
  if (!*out_changed) return GS_OK;
  gs_attribute *copies = gs_arena_copy(arena, model->attributes.items, count, sizeof *copies);
  for (size_t i = 0; copies && i < count; i++) {
    copies[i].name = gs_arena_string(arena, copies[i].name);
    copy_items(arena, &copies[i]);
  }
  if (arena->failed) return gs_out_of_memory(err);
  node->attributes.items = copies;
  node->attributes.count = count;
  node->opset = model->opset;
  root->has_changed = true;
  return GS_OK;
}
