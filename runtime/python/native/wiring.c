// Growing a job's graphs. Values keep their names from run to run; a node follows its latest operands.
#include <string.h>

#include "base/clock.h"
#include "debug/match.h"
#include "graph/learn.h"
#include "python/native/state.h"

// A node whose operands keep changing is no reason to keep sending the graph.
enum { PUBLISHED_REWIRINGS = 3 };

static const char *const phase_names[GS_PHASE_LIMIT] = {"forward", "backward", "optimizer"};

static gs_status add_root(gs_tracer *job, const char *name, const char *family, gs_traced_root **out_root,
                          gs_error *err) {
  gs_traced_root *root = GS_ARENA_NEW(&job->arena, gs_traced_root, 1);
  if (!root || !(root->family = gs_arena_string(&job->arena, family)) || !gs_vector_reserve(&job->roots, 1))
    return gs_out_of_memory(err);
  GS_TRY(gs_graph_create(name, &root->graph, err));
  *out_root = job->roots.items[job->roots.count++] = root;
  root->graph->grows = true;
  root->graph->has_rank = job->options.has_rank;
  root->graph->rank = job->options.rank;
  GS_TRY(gs_graph_add_block(root->graph, &(gs_block){.owner = GS_NONE, .label = ""}, err));
  return gs_debugger_add_root(job->debugger, root->graph, err);
}

gs_status gs_tracer_add_root(gs_tracer *job, const char *name, const char *family, gs_traced_root **out_root,
                             gs_error *err) {
  return gs_tracer_leave(job, add_root(gs_tracer_enter(job), name, family, out_root, err));
}

void gs_root_destroy(gs_tracer *job, gs_traced_root *root) {
  GS_EACH (value, root->values) gs_fact_release(&job->facts, value->latest);
  gs_vector_free(&root->values);
  gs_vector_free(&root->inputs);
  gs_vector_free(&root->updated);
  gs_map_free(&root->stand_ins);
  gs_graph_destroy(root->graph);
}

gs_traced_root *gs_tracer_root_of(const gs_tracer *job, const gs_graph *graph) {
  GS_EACH (root, job->roots)
    if ((*root)->graph == graph) return *root;
  return NULL;
}

// ---- Values

gs_status gs_root_value(gs_traced_root *root, const char *name, gs_kind kind, gs_id *out_id, gs_error *err) {
  if (!gs_vector_reserve(&root->values, 1)) return gs_out_of_memory(err);
  GS_TRY(gs_graph_learn_value(root->graph, name, kind, NULL, out_id, err));
  if (*out_id < root->values.count) return GS_OK;
  root->values.items[root->values.count++] = (gs_value_state){.faulty_until = -1};
  root->has_changed = true;
  if (kind == GS_INPUT && !gs_vector_push(&root->inputs, *out_id)) return gs_out_of_memory(err);
  root->graph->blocks.items[0].inputs = (gs_ids){root->inputs.items, root->inputs.count};
  return GS_OK;
}

void gs_root_learn_type(gs_traced_root *root, gs_id value, const gs_tensor_record *fact) {
  gs_type *type = &root->graph->values.items[value].type;
  if (type->dtype || !fact || !fact->dtype) return;
  const int64_t *dims = gs_arena_copy(&root->graph->arena, fact->shape.dims, fact->shape.rank, sizeof *dims);
  if (dims) *type = (gs_type){fact->dtype, true, .rank = fact->shape.rank, .dims = dims};
  root->has_changed = true;
}

gs_status gs_tracer_variable(gs_tracer *job, const gs_source *source, gs_traced_variable **out_variable,
                             gs_error *err) {
  gs_arena scratch = {0};
  const char *full_name = gs_arena_format(&scratch, "%s.%s", source->root->family, source->name);
  gs_traced_variable *variable = full_name ? gs_map_get(&job->variables, full_name) : NULL;
  if (full_name && !variable && (variable = GS_ARENA_NEW(&job->arena, gs_traced_variable, 1))) {
    *variable = (gs_traced_variable){.name = gs_arena_string(&job->arena, source->name),
                                     .full_name = gs_arena_string(&job->arena, full_name),
                                     .home = source->root,
                                     .is_buffer = source->sort == GS_SOURCE_BUFFER,
                                     .is_shared = source->is_shared};
    if (job->arena.failed || !gs_map_put(&job->variables, variable->full_name, variable)) variable = NULL;
  }
  gs_arena_free(&scratch);
  return (*out_variable = variable) ? GS_OK : gs_out_of_memory(err);
}

static gs_id stand_in(const gs_traced_root *root, const void *key) {
  return (gs_id)(uintptr_t)gs_map_get_id(&root->stand_ins, (uintptr_t)key) - 1;
}

static gs_status add_stand_in(gs_traced_root *root, const void *key, const char *name, gs_kind kind,
                              gs_id *out_id, gs_error *err) {
  GS_TRY(name ? gs_root_value(root, name, kind, out_id, err) : gs_out_of_memory(err));
  return gs_map_put_id(&root->stand_ins, (uintptr_t)key, (void *)(uintptr_t)(*out_id + 1))
             ? GS_OK
             : gs_out_of_memory(err);
}

gs_status gs_root_value_of_variable(gs_traced_root *root, gs_traced_variable *variable, gs_id *out_id,
                                    gs_error *err) {
  if ((*out_id = stand_in(root, variable)) != GS_NONE) return GS_OK;
  bool is_own = !strcmp(root->family, variable->home->family);
  GS_TRY(
      add_stand_in(root, variable, is_own ? variable->name : variable->full_name, GS_PARAMETER, out_id, err));
  root->graph->values.items[*out_id].shared = is_own && variable->is_shared;
  root->values.items[*out_id].variable = variable;
  gs_root_learn_type(root, *out_id, variable->latest);
  return GS_OK;
}

// What another root made is an input here, or stays a gradient.
static gs_status value_of_foreigner(gs_tracer *job, gs_traced_root *root, gs_tensor_record *fact,
                                    gs_id *out_id, gs_error *err) {
  const gs_graph *home = fact->root->graph;
  const gs_value *value = &home->values.items[fact->value];
  if ((*out_id = stand_in(root, value->name)) == GS_NONE) {
    const char *name = gs_arena_format(&job->arena, "%s/%s", home->name, value->name);
    GS_TRY(add_stand_in(root, value->name, name, value->kind == GS_GRADIENT ? GS_GRADIENT : GS_INPUT, out_id,
                        err));
    GS_TRY(gs_debugger_connect(job->debugger, root->graph, *out_id, home, fact->value, err));
    gs_root_learn_type(root, *out_id, fact);
  }
  gs_fact_replace(&job->facts, &root->values.items[*out_id].latest, fact);
  return GS_OK;
}

// What an earlier step left, such as an optimizer's state, gets no edge, which would close a circle.
static gs_status value_of(gs_tracer *job, gs_traced_root *root, gs_tensor_record *fact, gs_id *out_id,
                          gs_error *err) {
  *out_id = GS_NONE;
  if (fact && fact->variable) return gs_root_value_of_variable(root, fact->variable, out_id, err);
  if (!fact || (fact->step != job->step && fact->slot)) return GS_OK;
  if (fact->root != root) return value_of_foreigner(job, root, fact, out_id, err);
  *out_id = fact->value;
  return GS_OK;
}

// ---- Nodes

static gs_status add_slot(gs_tracer *job, gs_traced_root *root, const gs_slot_plan *plan, gs_slot **out_slot,
                          gs_error *err) {
  gs_arena *arena = &root->graph->arena;
  gs_slot *slot = GS_ARENA_NEW(&job->arena, gs_slot, 1);
  gs_id *outputs = GS_ARENA_NEW(arena, gs_id, plan->outputs.count);
  gs_source_line *lines = GS_ARENA_NEW(arena, gs_source_line, plan->lines.count);
  if (!slot || arena->failed) return gs_out_of_memory(err);
  for (size_t i = 0; i < plan->outputs.count; i++) {
    GS_TRY(gs_root_value(root, plan->outputs.items[i], plan->kind, &outputs[i], err));
    root->graph->values.items[outputs[i]].is_temporary = plan->is_temporary;
  }
  for (size_t i = 0; i < plan->lines.count; i++) {
    const gs_source_line *line = &plan->lines.items[i];
    lines[i] = (gs_source_line){gs_arena_string(arena, line->file), gs_arena_string(arena, line->function),
                                gs_arena_string(arena, line->text), line->line};
  }
  *slot = (gs_slot){.root = root,
                    .kernel = gs_arena_string(arena, plan->kernel),
                    .phase = plan->phase,
                    .model = {.name = gs_arena_string(arena, plan->name),
                              .op = gs_arena_string(arena, plan->op),
                              .domain = "torch",
                              .scope = gs_arena_string(arena, plan->scope),
                              .phase = phase_names[plan->phase],
                              .outputs = {outputs, plan->outputs.count},
                              .source = {lines, plan->lines.count}}};
  *out_slot = slot;
  return arena->failed ? gs_out_of_memory(err) : gs_debugger_add_root(job->debugger, root->graph, err);
}

gs_status gs_tracer_add_slot(gs_tracer *job, gs_traced_root *root, const gs_slot_plan *plan,
                             gs_slot **out_slot, gs_error *err) {
  return gs_tracer_leave(job, add_slot(gs_tracer_enter(job), root, plan, out_slot, err));
}

size_t gs_slot_outputs(const gs_slot *slot) { return slot->model.outputs.count; }

static bool is_source(const gs_graph *graph, gs_id value) {
  return value != GS_NONE && gs_value_is_source(&graph->values.items[value]);
}

// Probes are bound to a node's sources, so those must stay.
static bool can_take(const gs_graph *graph, const gs_node *node, gs_ids inputs) {
  if (node->inputs.count != inputs.count) return false;
  for (size_t i = 0; i < inputs.count; i++)
    if (node->inputs.items[i] != inputs.items[i] &&
        (is_source(graph, node->inputs.items[i]) || is_source(graph, inputs.items[i])))
      return false;
  return true;
}

static void rewire(gs_slot *slot, gs_node *node, gs_ids inputs) {
  for (size_t i = 0; i < inputs.count; i++) {
    if (node->inputs.items[i] == inputs.items[i] || inputs.items[i] == GS_NONE) continue;
    node->inputs.items[i] = inputs.items[i];
    slot->root->has_changed |= slot->rewirings++ < PUBLISHED_REWIRINGS;
  }
}

static gs_status add_variant(gs_tracer *job, gs_slot *slot, gs_ids inputs, gs_error *err) {
  gs_graph *graph = slot->root->graph;
  gs_node node = slot->model;
  node.id = (gs_id)graph->nodes.count;
  if (slot->variant_count)
    node.name = gs_arena_format(&graph->arena, "%s#%zu", node.name, slot->variant_count + 1);
  node.inputs =
      (gs_ids){gs_arena_copy(&graph->arena, inputs.items, inputs.count, sizeof(gs_id)), inputs.count};
  if (graph->arena.failed) return gs_out_of_memory(err);
  GS_TRY(gs_graph_add_node(graph, &node, err));
  GS_EACH (output, node.outputs) graph->values.items[*output].producer = node.id;
  slot->variants[slot->variant_count++] = node.id;
  slot->root->has_changed = true;
  // The nodes may have moved.
  gs_debugger_return_to_run(job->debugger,
                            &(gs_position){job->step, slot->root->run, graph, &graph->nodes.items[node.id],
                                           .event = slot->root->event});
  return gs_debugger_add_root(job->debugger, graph, err);
}

gs_status gs_tracer_wire(gs_tracer *job, gs_slot *slot, const gs_node **out_node, gs_error *err) {
  gs_graph *graph = slot->root->graph;
  size_t known_values = graph->values.count, fit = 0;
  job->inputs.count = 0;
  if (!gs_vector_reserve(&job->inputs, job->operands.count)) return gs_out_of_memory(err);
  GS_EACH (operand, job->operands)
    GS_TRY(value_of(job, slot->root, operand->fact, &job->inputs.items[job->inputs.count++], err));
  if (graph->values.count > known_values) GS_TRY(gs_debugger_add_root(job->debugger, graph, err));
  gs_ids inputs = {job->inputs.items, job->inputs.count};
  while (fit < slot->variant_count && !can_take(graph, &graph->nodes.items[slot->variants[fit]], inputs))
    fit++;
  if (fit == slot->variant_count && fit < GS_MAX_VARIANTS) GS_TRY(add_variant(job, slot, inputs, err));
  gs_node *node = &graph->nodes.items[slot->variants[GS_MIN(fit, GS_MAX_VARIANTS - 1)]];
  if (fit < GS_MAX_VARIANTS) rewire(slot, node, inputs);
  *out_node = node;
  return GS_OK;
}

// Probes are bound to every parameter in the graph's `updated`, which for that moment has only the new one.
gs_status gs_tracer_learn_update(gs_tracer *job, gs_traced_root *root, gs_id parameter, gs_id new_value,
                                 gs_error *err) {
  gs_graph *graph = root->graph;
  gs_value *value = &graph->values.items[parameter];
  if (value->update != GS_NONE) return GS_OK;
  if (!gs_vector_push(&root->updated, parameter)) return gs_out_of_memory(err);
  value->update = new_value;
  value->updated = root->has_changed = true;
  graph->updated = (gs_ids){&parameter, 1};
  gs_status status = gs_debugger_add_root(job->debugger, graph, err);
  graph->updated = (gs_ids){root->updated.items, root->updated.count};
  return status;
}

void gs_tracer_publish(gs_tracer *job, bool must) {
  if (!job->link || (!must && gs_monotonic_ns() < job->publish_due_ns)) return;
  GS_EACH (each, job->roots) {
    gs_traced_root *root = *each;
    if (!root->has_changed || !root->graph->nodes.count ||
        gs_graph_finish(root->graph, &(gs_error){0}) != GS_OK)
      continue;
    root->has_changed = false;
    gs_debugger_publish_root(job->debugger, root->graph);
    job->publish_due_ns = gs_monotonic_ns() + GS_NS_PER_S;
  }
}
