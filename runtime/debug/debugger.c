// The debugger's life, its listeners, and the roots that its executor adds.
#include <assert.h>
#include <unistd.h>

#include "base/clock.h"
#include "debug/state.h"

gs_status gs_debugger_create(const gs_debugger_options *options, gs_debugger **out_debugger, gs_error *err) {
  gs_debugger *d = calloc(1, sizeof *d);
  if (!d || !(d->health = gs_health_create())) return free(d), gs_out_of_memory(err);
  pthread_mutex_init(&d->mutex, NULL);
  gs_cond_init(&d->changed);
  d->process = getpid();
  d->options = *options;
  gs_probes_start(d);
  *out_debugger = d;
  return GS_OK;
}

void gs_debugger_destroy(gs_debugger *d) {
  if (!d) return;
  gs_debugger_set_executor(d, NULL);
  gs_probes_free(&d->probes);
  gs_vector_free(&d->listeners);
  free(d->destination.root);
  free(d->destination.node);
  pthread_cond_destroy(&d->changed);
  pthread_mutex_destroy(&d->mutex);
  gs_health_destroy(d->health);
  free(d);
}

gs_health *gs_debugger_health(const gs_debugger *d) { return d->health; }

// ---- Listeners

gs_status gs_debugger_add_listener(gs_debugger *d, const gs_listener *listener, gs_error *err) {
  if (!gs_vector_push(&d->listeners, listener)) return gs_out_of_memory(err);
  if (listener->root_added)
    GS_EACH (graph, d->graphs) listener->root_added(listener->context, *graph);
  GS_EACH (probe, d->probes.in_order)
    if (listener->own_watch_set && gs_probe_is_own_watch(*probe))
      listener->own_watch_set(listener->context, (*probe)->id, (*probe)->watch->text);
  if (listener->unchecked)
    GS_EACH (unchecked, d->unchecked) listener->unchecked(listener->context, unchecked);
  if (listener->stopped && d->stopped) listener->stopped(listener->context, &d->stop);
  return GS_OK;
}

void gs_debugger_remove_listener(gs_debugger *d, const gs_listener *listener) {
  for (size_t i = d->listeners.count; i--;)
    if (d->listeners.items[i] == listener) gs_vector_remove(&d->listeners, i);
}

// ---- The executor and its roots

static void forget_roots(gs_debugger *d) {
  gs_probes_forget_roots(d);
  GS_EACH (each, d->roots) {
    gs_root_state *root = *each;
    GS_EACH (sites, root->sites) gs_vector_free(sites);
    gs_vector_free(&root->sites);
    gs_vector_free(&root->needs);
    gs_vector_free(&root->update_sites);
    gs_vector_free(&root->variables);
    gs_vector_free(&root->counted_at);
    gs_vector_free(&root->connections);
    gs_vector_free(&root->faults.origins);
    free(root->profile.values);
    free(root->profile.nodes);
    free(root);
  }
  gs_vector_free(&d->roots);
  gs_vector_free(&d->graphs);
  gs_map_free(&d->roots_by_graph);
  gs_map_free(&d->roots_by_name);
  gs_vector_free(&d->hit_places);
  gs_map_free(&d->shared_variables);
  gs_arena_free(&d->arena);
  GS_EACH (unchecked, d->unchecked) unchecked->position = (gs_position){0};
  d->root = NULL;
  d->position = (gs_position){0};
}

void gs_debugger_set_executor(gs_debugger *d, const gs_abilities *abilities) {
  if (!abilities) forget_roots(d);
  d->abilities = abilities ? *abilities : (gs_abilities){0};
  const char **name = d->ability_names;
  if (d->abilities.read) *name++ = "read";
  if (d->abilities.replay) *name++ = "replay";
  if (d->abilities.locate) *name++ = "moments";
  if (d->abilities.explain) *name++ = "explain";
  if (d->abilities.write) *name++ = "write";
  if (d->abilities.travel) *name++ = "travel";
  *name = NULL;
}

const char *const *gs_debugger_abilities(const gs_debugger *d) { return d->ability_names; }
const gs_position *gs_debugger_position(const gs_debugger *d) { return &d->position; }

const gs_graph *const *gs_debugger_roots(const gs_debugger *d, size_t *out_count) {
  *out_count = d->graphs.count;
  return d->graphs.items;
}

gs_pool *gs_debugger_pool(const gs_debugger *d) { return d->abilities.pool; }

static gs_variable_state *variable_for(gs_debugger *d, const gs_value *parameter) {
  gs_variable_state *variable = parameter->shared ? gs_map_get(&d->shared_variables, parameter->name) : NULL;
  if (variable || !(variable = GS_ARENA_NEW(&d->arena, gs_variable_state, 1))) return variable;
  variable->version = 1;
  return !parameter->shared || gs_map_put(&d->shared_variables, parameter->name, variable) ? variable : NULL;
}

static gs_status catch_up(gs_debugger *d, gs_root_state *root, gs_error *err) {
  const gs_graph *graph = root->graph;
  size_t first_node = root->sites.count, new_nodes = graph->nodes.count - first_node,
         new_values = graph->values.count - root->variables.count;
  if (!gs_vector_reserve(&root->sites, new_nodes) || !gs_vector_reserve(&root->needs, new_nodes) ||
      !gs_vector_reserve(&root->variables, new_values) || !gs_vector_reserve(&root->counted_at, new_values))
    return gs_out_of_memory(err);
  while (root->variables.count < graph->values.count) {
    const gs_value *value = &graph->values.items[root->variables.count];
    gs_variable_state *variable = value->kind == GS_PARAMETER ? variable_for(d, value) : NULL;
    if (value->kind == GS_PARAMETER && !variable) return gs_out_of_memory(err);
    root->variables.items[root->variables.count++] = variable;
    root->counted_at.items[root->counted_at.count++] = 0;
  }
  while (root->sites.count < graph->nodes.count) {
    root->sites.items[root->sites.count++] = (gs_sites){0};
    gs_root_update_needs(root, (gs_id)root->needs.count++);
  }
  return gs_probes_bind(d, root, (gs_id)first_node, err);
}

gs_status gs_debugger_add_root(gs_debugger *d, const gs_graph *graph, gs_error *err) {
  gs_root_state *root = gs_root_of(d, graph);
  if (root) return catch_up(d, root, err);
  if (gs_map_get(&d->roots_by_name, graph->name))
    return gs_fail(err, GS_ALREADY_EXISTS, "there is already a root named '%s'", graph->name);
  if (!gs_vector_reserve(&d->roots, 1) || !gs_vector_reserve(&d->graphs, 1) ||
      !(root = calloc(1, sizeof *root)) || !gs_map_put_id(&d->roots_by_graph, (uintptr_t)graph, root) ||
      !gs_map_put(&d->roots_by_name, graph->name, root)) {
    gs_map_remove_id(&d->roots_by_graph, (uintptr_t)graph);
    free(root);
    return gs_out_of_memory(err);
  }
  *root = (gs_root_state){
      .graph = graph, .index = d->roots.count, .explains = graph->grows, .profile.root = graph};
  d->roots.items[d->roots.count++] = root;
  d->graphs.items[d->graphs.count++] = graph;
  GS_TRY(catch_up(d, root, err));
  gs_debugger_publish_root(d, graph);
  return GS_OK;
}

void gs_debugger_publish_root(gs_debugger *d, const gs_graph *graph) { GS_TELL(d, root_added, graph); }

gs_status gs_debugger_connect(gs_debugger *d, const gs_graph *graph, gs_id input, const gs_graph *from_root,
                              gs_id from_value, gs_error *err) {
  gs_root_state *root = gs_root_of(d, graph), *from = gs_root_of(d, from_root);
  assert(root && from);
  return gs_vector_push(&root->connections, (gs_connection){input, from_value, from}) ? GS_OK
                                                                                      : gs_out_of_memory(err);
}

const gs_needs *gs_debugger_needs(const gs_debugger *d, const gs_graph *graph) {
  return gs_root_of(d, graph)->needs.items;
}
