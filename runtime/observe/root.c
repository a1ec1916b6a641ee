// A tracer's life, its roots, and their values.
#include <string.h>

#include "base/clock.h"
#include "observe/state.h"

gs_status gs_tracer_create(gs_debugger *debugger, const gs_tracer_options *options, gs_tracer **out_tracer,
                           gs_error *err) {
  if (!(*out_tracer = malloc(sizeof **out_tracer))) return gs_out_of_memory(err);
  **out_tracer = (gs_tracer){debugger, *options, .journal.capacity = options->records};
  return GS_OK;
}

static void destroy_root(gs_traced_root *root) {
  GS_EACH (value, root->values) {
    gs_record_release(&root->tracer->journal, value->latest);
    gs_record_release(&root->tracer->journal, value->last_origin);
  }
  GS_EACH (slot, root->slots) gs_vector_free(&(*slot)->variants);
  gs_vector_free(&root->slots);
  gs_vector_free(&root->values);
  gs_vector_free(&root->inputs);
  gs_vector_free(&root->updated);
  gs_map_free(&root->stand_ins);
  gs_graph_destroy(root->graph);
}

void gs_tracer_destroy(gs_tracer *tracer) {
  if (!tracer) return;
  GS_EACH (operand, tracer->operands) gs_record_release(&tracer->journal, operand->record);
  GS_EACH (record, tracer->unused) gs_record_release(&tracer->journal, *record);
  GS_EACH (suspect, tracer->suspects) {
    gs_record_release(&tracer->journal, suspect->victim);
    gs_record_release(&tracer->journal, suspect->guarded);
  }
  gs_record_release(&tracer->journal, tracer->awaited);
  gs_map_cursor cursor = {0};
  for (gs_traced_variable *variable; (variable = gs_map_next(&tracer->variables, &cursor));)
    gs_record_release(&tracer->journal, variable->latest);
  GS_EACH (root, tracer->roots) destroy_root(*root);
  gs_journal_free(&tracer->journal);
  gs_map_free(&tracer->variables);
  gs_vector_free(&tracer->roots);
  gs_vector_free(&tracer->unused);
  gs_vector_free(&tracer->suspects);
  gs_vector_free(&tracer->operands);
  gs_vector_free(&tracer->inputs);
  gs_arena_free(&tracer->arena);
  free(tracer);
}

bool gs_tracer_has_records(const gs_tracer *tracer) { return tracer->journal.added; }

void gs_tracer_set_rank(gs_tracer *tracer, uint32_t rank) { tracer->has_rank = true, tracer->rank = rank; }

// ---- Roots

// Probes are bound to every parameter in the graph's `updated`, which for that moment has only the new ones.
gs_status gs_root_announce(gs_traced_root *root, gs_ids newly_updated, gs_error *err) {
  root->has_changed = true;
  root->graph->updated = newly_updated;
  gs_status status = gs_debugger_add_root(root->tracer->debugger, root->graph, err);
  root->graph->updated = (gs_ids){root->updated.items, root->updated.count};
  return status;
}

gs_status gs_tracer_add_root(gs_tracer *tracer, const char *name, const char *family,
                             gs_traced_root **out_root, gs_error *err) {
  gs_traced_root *root = GS_ARENA_NEW(&tracer->arena, gs_traced_root, 1);
  if (!root || !(root->family = gs_arena_string(&tracer->arena, family)) ||
      !gs_vector_reserve(&tracer->roots, 1))
    return gs_out_of_memory(err);
  GS_TRY(gs_graph_create(name, &root->graph, err));
  *out_root = tracer->roots.items[tracer->roots.count++] = root;
  root->tracer = tracer;
  root->graph->grows = true;
  root->graph->has_rank = tracer->has_rank;
  root->graph->rank = tracer->rank;
  GS_TRY(gs_graph_add_block(root->graph, &(gs_block){.owner = GS_NONE, .label = ""}, err));
  return gs_root_announce(root, (gs_ids){0}, err);
}

const gs_graph *gs_root_graph(const gs_traced_root *root) { return root->graph; }

gs_traced_root *gs_tracer_root_of(const gs_tracer *tracer, const gs_graph *graph) {
  GS_EACH (root, tracer->roots)
    if ((*root)->graph == graph) return *root;
  return NULL;
}

void gs_tracer_publish(gs_tracer *tracer, bool must) {
  if (!must && gs_monotonic_ns() < tracer->publish_due_ns) return;
  GS_EACH (each, tracer->roots) {
    gs_traced_root *root = *each;
    if (!root->has_changed || !root->graph->nodes.count ||
        gs_graph_finish(root->graph, &(gs_error){0}) != GS_OK)
      continue;
    root->has_changed = false;
    gs_debugger_publish_root(tracer->debugger, root->graph);
    tracer->publish_due_ns = gs_monotonic_ns() + GS_NS_PER_S;
  }
}

void gs_tracer_set_step(gs_tracer *tracer, int64_t step) { tracer->step = step; }
int64_t gs_tracer_step(const gs_tracer *tracer) { return tracer->step; }

gs_status gs_tracer_begin_run(gs_traced_root *root, int64_t run) {
  root->run = run;
  root->event = 0;
  const gs_node *first = root->graph->nodes.count ? root->graph->nodes.items : NULL;
  return gs_debugger_begin_run(root->tracer->debugger,
                               &(gs_position){root->tracer->step, run, root->graph, .node = first});
}

// ---- Values

static gs_status find_or_add_value(gs_traced_root *root, gs_value value, gs_id *out_id, gs_error *err) {
  gs_graph *graph = root->graph;
  const char *name = value.name;
  if ((*out_id = gs_graph_find_value(graph, name)) != GS_NONE) return GS_OK;
  value.update = value.producer = GS_NONE;
  if (!(value.name = gs_arena_string(&graph->arena, name)) || !gs_vector_reserve(&root->values, 1) ||
      !gs_vector_reserve(&root->inputs, 1))
    return gs_out_of_memory(err);
  graph->blocks.items[0].inputs.items = root->inputs.items;
  if (strcmp(value.name, name) != 0)
    return gs_fail(err, GS_INVALID_ARGUMENT, "the name '%s' is not UTF-8", value.name);
  *out_id = (gs_id)graph->values.count;
  GS_TRY(gs_graph_add_value(graph, &value, err));
  root->values.items[root->values.count++] = (gs_value_state){.faulty_until = -1};
  if (value.kind == GS_INPUT) root->inputs.items[root->inputs.count++] = *out_id;
  graph->blocks.items[0].inputs.count = root->inputs.count;
  return gs_root_announce(root, (gs_ids){0}, err);
}

gs_status gs_root_value(gs_traced_root *root, const char *name, gs_kind kind, gs_id *out_id, gs_error *err) {
  return find_or_add_value(root, (gs_value){.name = name, .kind = kind}, out_id, err);
}

void gs_root_learn_type(gs_traced_root *root, gs_id value, gs_dtype dtype, const gs_shape *shape) {
  gs_type *type = &root->graph->values.items[value].type;
  if (type->dtype || !dtype || !gs_dtype_in(dtype, GS_ELEMENTS)) return;
  const int64_t *dims = gs_arena_copy(&root->graph->arena, shape->dims, shape->rank, sizeof *dims);
  if (dims) *type = (gs_type){dtype, true, .rank = shape->rank, .dims = dims};
  root->has_changed = true;
}

gs_status gs_root_learn_update(gs_traced_root *root, gs_id parameter, gs_id new_value, gs_error *err) {
  gs_value *value = &root->graph->values.items[parameter];
  root->has_changed |= value->update != new_value;
  value->update = new_value;
  if (value->updated) return GS_OK;
  if (!gs_vector_push(&root->updated, parameter)) return gs_out_of_memory(err);
  value->updated = true;
  return gs_root_announce(root, (gs_ids){&parameter, 1}, err);
}

gs_record *gs_root_latest(const gs_traced_root *root, gs_id value) {
  const gs_value_state *state = &root->values.items[value];
  return state->variable ? state->variable->latest : state->latest;
}

gs_tag gs_root_latest_tag(const gs_traced_root *root, gs_id value) {
  const gs_record *latest = gs_root_latest(root, value);
  return latest ? latest->tag : 0;
}

void gs_root_forget(gs_traced_root *root, gs_id value) {
  gs_value_state *state = &root->values.items[value];
  gs_record_replace(&root->tracer->journal, &state->latest, NULL);
  if (state->variable) gs_record_replace(&root->tracer->journal, &state->variable->latest, NULL);
}

// ---- Values that stand for variables, and for other roots' values

gs_status gs_tracer_variable(gs_tracer *tracer, const gs_source *source, gs_traced_variable **out_variable,
                             gs_error *err) {
  gs_arena scratch = {0};
  const char *full_name = gs_arena_format(&scratch, "%s.%s", source->root->family, source->name);
  gs_traced_variable *variable = full_name ? gs_map_get(&tracer->variables, full_name) : NULL;
  if (full_name && !variable && (variable = GS_ARENA_NEW(&tracer->arena, gs_traced_variable, 1))) {
    *variable = (gs_traced_variable){.name = gs_arena_string(&tracer->arena, source->name),
                                     .full_name = gs_arena_string(&tracer->arena, full_name),
                                     .home = source->root,
                                     .is_buffer = source->provenance == GS_FROM_BUFFER,
                                     .is_shared = source->is_shared};
    if (tracer->arena.failed || !gs_map_put(&tracer->variables, variable->full_name, variable))
      variable = NULL;
  }
  gs_arena_free(&scratch);
  return (*out_variable = variable) ? GS_OK : gs_out_of_memory(err);
}

const char *gs_variable_name_in(const gs_traced_variable *variable, const gs_traced_root *root) {
  return strcmp(root->family, variable->home->family) != 0 ? variable->full_name : variable->name;
}

static gs_id stand_in(const gs_traced_root *root, const void *key) {
  return (gs_id)(uintptr_t)gs_map_get_id(&root->stand_ins, (uintptr_t)key) - 1;
}

static gs_status add_stand_in(gs_traced_root *root, const void *key, gs_value value, const gs_record *example,
                              gs_id *out_id, gs_error *err) {
  GS_TRY(value.name ? find_or_add_value(root, value, out_id, err) : gs_out_of_memory(err));
  if (example) gs_root_learn_type(root, *out_id, example->dtype, &example->shape);
  return gs_map_put_id(&root->stand_ins, (uintptr_t)key, (void *)(uintptr_t)(*out_id + 1))
             ? GS_OK
             : gs_out_of_memory(err);
}

gs_status gs_root_value_of_variable(gs_traced_root *root, gs_traced_variable *variable, gs_id *out_id,
                                    gs_error *err) {
  if ((*out_id = stand_in(root, variable)) != GS_NONE) return GS_OK;
  const char *name = gs_variable_name_in(variable, root);
  gs_value value = {
      .name = name, .kind = GS_PARAMETER, .shared = name == variable->name && variable->is_shared};
  GS_TRY(add_stand_in(root, variable, value, variable->latest, out_id, err));
  root->values.items[*out_id].variable = variable;
  return GS_OK;
}

// What another root made is an input here, or stays a gradient.
static gs_status value_of_foreigner(gs_traced_root *root, gs_record *record, gs_id *out_id, gs_error *err) {
  gs_tracer *tracer = root->tracer;
  const gs_graph *home = record->root->graph;
  const gs_value *original = &home->values.items[record->value];
  if ((*out_id = stand_in(root, original->name)) == GS_NONE) {
    gs_value value = {.name = gs_arena_format(&tracer->arena, "%s/%s", home->name, original->name),
                      .kind = original->kind == GS_GRADIENT ? GS_GRADIENT : GS_INPUT};
    GS_TRY(add_stand_in(root, original->name, value, record, out_id, err));
    GS_TRY(gs_debugger_connect(tracer->debugger, root->graph, *out_id, home, record->value, err));
  }
  gs_record_replace(&tracer->journal, &root->values.items[*out_id].latest, record);
  return GS_OK;
}

// What an earlier step left, such as an optimizer's state, gets no edge, which would close a circle.
gs_status gs_root_value_of_record(gs_traced_root *root, gs_record *record, gs_id *out_id, gs_error *err) {
  *out_id = GS_NONE;
  if (record && record->variable) return gs_root_value_of_variable(root, record->variable, out_id, err);
  if (!record || (record->step != root->tracer->step && record->slot)) return GS_OK;
  if (record->root != root) return value_of_foreigner(root, record, out_id, err);
  *out_id = record->value;
  return GS_OK;
}
