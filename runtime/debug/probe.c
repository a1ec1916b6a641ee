// Adding and removing watches, breakpoints and pins, and binding them to their sites.
#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "debug/fault/suspicion.h"
#include "debug/match.h"
#include "debug/state.h"

// ---- Binding

typedef struct binder {
  gs_probe *probe;
  gs_root_state *root;
} binder;

static gs_sites *sites_at(gs_root_state *root, gs_id node) {
  return node == GS_NONE ? &root->update_sites : &root->sites.items[node];
}

static gs_track *track_for(gs_probe *probe, uint64_t key) {
  gs_track *track = gs_map_get_id(&probe->tracks, key);
  if (track || !(track = GS_ARENA_NEW(&probe->arena, gs_track, 1))) return track;
  if (probe->watch && gs_watch_asks(probe->watch, GS_QUANTITY_SPIKE) &&
      !(track->spikes = GS_ARENA_NEW(&probe->arena, gs_spike_history, 1)))
    return NULL;
  return gs_map_put_id(&probe->tracks, key, track) ? track : NULL;
}

static bool bind_site(void *context, gs_id node_id, gs_id value) {
  const binder *b = context;
  gs_sites *sites = sites_at(b->root, node_id);
  // A probe's sites at a node are bound together, so a repeat is among the last.
  for (size_t i = sites->count; i-- && (node_id == GS_NONE || sites->items[i].probe == b->probe);)
    if (sites->items[i].value == value && sites->items[i].probe == b->probe) return true;

  gs_site site = {.probe = b->probe, .value = value};
  if (value != GS_NONE && !(site.track = track_for(b->probe, gs_root_key(b->root, value)))) return false;
  if (value != GS_NONE && node_id != GS_NONE) {
    const gs_node *node = &b->root->graph->nodes.items[node_id];
    site.is_source = gs_value_is_source(&b->root->graph->values.items[value]);
    site.can_overflow = !site.is_source && b->probe->watch &&
                        b->probe->watch->condition.quantities >> GS_QUANTITY_OVERFLOW & 1 &&
                        gs_node_makes_from_inputs_alone(node);
    while ((site.is_source ? node->inputs : node->outputs).items[site.slot] != value) site.slot++;
  }
  if (!gs_vector_push(&b->probe->places, (struct gs_probe_place){b->root, node_id}) ||
      !gs_vector_push(sites, site))
    return false;
  if (node_id != GS_NONE) {
    b->root->needs.items[node_id] |= gs_site_needs(&site, &b->root->graph->nodes.items[node_id]);
    return true;
  }
  for (gs_site *at = &sites->items[sites->count - 1]; at > sites->items && at[-1].value > value; at--)
    at[0] = at[-1], at[-1] = site;
  return true;
}

// A pin with no root follows a shared parameter into every one. A root that grows may not show where it takes
// a parameter, so there the updates are sampled too.
static bool bind_pin(binder *b, gs_id first_node) {
  const gs_graph *graph = b->root->graph;
  assert(b->probe->pin_root);
  gs_id id = gs_graph_find_value(graph, b->probe->pin_tensor);
  if (id == GS_NONE) return true;
  const gs_value *value = &graph->values.items[id];
  if ((!value->shared || !graph->grows) && *b->probe->pin_root &&
      strcmp(b->probe->pin_root, graph->name) != 0)
    return true;
  for (gs_id node = first_node; node < graph->nodes.count; node++) {
    gs_ids ids =
        gs_value_is_source(value) ? graph->nodes.items[node].inputs : graph->nodes.items[node].outputs;
    GS_EACH (each, ids)
      if (*each == id && !bind_site(b, node, id)) return false;
  }
  return value->update == GS_NONE || !graph->grows || bind_site(b, GS_NONE, id);
}

static bool bind(gs_debugger *d, gs_probe *probe, gs_root_state *root, gs_id first_node) {
  binder b = {probe, root};
  if (probe->watch && gs_watch_asks(probe->watch, GS_QUANTITY_MISTAKE) && !d->abilities.finds_mistakes)
    gs_debugger_report_unchecked(d, "mistakes are looked for only in PyTorch jobs", "the watch '%s'",
                                 probe->watch->text);
  if (probe->watch)
    return gs_watch_is_verdict(probe->watch) ||
           gs_watch_each_site(probe->watch, root->graph, first_node, bind_site, &b);
  if (probe->breakpoint)
    return gs_breakpoint_each_node(probe->breakpoint, root->graph, first_node, bind_site, &b);
  return bind_pin(&b, first_node);
}

gs_status gs_probes_bind(gs_debugger *d, gs_root_state *root, gs_id first_node, gs_error *err) {
  GS_EACH (probe, d->probes_in_order)
    if (!bind(d, *probe, root, first_node)) return gs_out_of_memory(err);
  if (!first_node) gs_fault_watch_update(d, root->index);
  return GS_OK;
}

static void unbind(gs_probe *probe) {
  GS_EACH (place, probe->places) {
    gs_sites *sites = sites_at(place->root, place->node);
    size_t kept = 0;
    GS_EACH (site, *sites)
      if (site->probe != probe) sites->items[kept++] = *site;
    sites->count = kept;
    if (place->node != GS_NONE) gs_root_update_needs(place->root, place->node);
  }
  gs_vector_free(&probe->places);
  GS_EACH (taints, probe->taints) gs_vector_free(taints);
  gs_vector_free(&probe->taints);
  gs_map_free(&probe->tracks);
}

void gs_probes_forget_roots(gs_debugger *d) {
  GS_EACH (probe, d->probes_in_order) {
    (*probe)->places.count = 0;  // the sites go with their roots
    unbind(*probe);
  }
}

// ---- Adding and removing

static void destroy(gs_probe *probe) {
  unbind(probe);
  gs_vector_free(&probe->stretches);
  gs_watch_destroy(probe->watch);
  gs_breakpoint_destroy(probe->breakpoint);
  gs_arena_free(&probe->arena);
  free(probe);
}

static void remove_probe(gs_debugger *d, gs_probe_kind kind, uint64_t id) {
  gs_probe *probe = gs_map_remove_id(&d->probes[kind], id);
  if (!probe) return;
  size_t index = d->probes_in_order.count - 1;
  while (d->probes_in_order.items[index] != probe) index--;
  gs_vector_remove(&d->probes_in_order, index);
  d->probes_changed = true;
  if (probe->watch) gs_visits_forget_watch(d, id);
  if (probe->watch && gs_watch_is_fault(probe->watch)) gs_fault_watch_update(d, 0);
  destroy(probe);
}

// Takes what `model` points to.
static gs_status set_probe(gs_debugger *d, gs_probe model, gs_error *err) {
  remove_probe(d, model.kind, model.id);
  gs_probe *probe = malloc(sizeof *probe);
  if (!probe || model.arena.failed || !gs_vector_reserve(&d->probes_in_order, 1) ||
      !gs_map_put_id(&d->probes[model.kind], model.id, probe)) {
    gs_watch_destroy(model.watch);
    gs_breakpoint_destroy(model.breakpoint);
    gs_arena_free(&model.arena);
    free(probe);
    return gs_out_of_memory(err);
  }
  *probe = model;
  probe->first_serial = d->run_serial;
  probe->first_node = d->nodes_done;
  probe->since = gs_present_place(d);
  d->probes_in_order.items[d->probes_in_order.count++] = probe;
  d->probes_changed = true;
  if (probe->watch && gs_watch_is_fault(probe->watch)) gs_fault_watch_update(d, 0);
  GS_EACH (root, d->roots) {
    if (bind(d, probe, *root, 0)) continue;
    remove_probe(d, model.kind, model.id);
    return gs_out_of_memory(err);
  }
  d->watches_had += probe->watch && probe->id != GS_GOAL_ID;
  if (gs_probe_is_own_watch(probe)) {
    GS_TELL(d, own_watch_set, probe->id, probe->watch->text);
  }
  return GS_OK;
}

gs_status gs_debugger_set_watch(gs_debugger *d, uint64_t id, gs_watch *watch, gs_error *err) {
  return set_probe(d, (gs_probe){.kind = GS_WATCH, .id = id, .watch = watch}, err);
}

gs_status gs_debugger_set_goal(gs_debugger *d, gs_watch *watch, gs_error *err) {
  return gs_debugger_set_watch(d, GS_GOAL_ID, watch, err);
}

gs_status gs_debugger_set_breakpoint(gs_debugger *d, uint64_t id, gs_breakpoint *breakpoint, gs_error *err) {
  return set_probe(d, (gs_probe){.kind = GS_BREAKPOINT, .id = id, .breakpoint = breakpoint}, err);
}

gs_status gs_debugger_set_pin(gs_debugger *d, uint64_t id, const char *root, const char *tensor,
                              gs_error *err) {
  gs_probe pin = {.kind = GS_PIN, .id = id};
  pin.pin_root = gs_arena_string(&pin.arena, root);
  pin.pin_tensor = gs_arena_string(&pin.arena, tensor);
  return set_probe(d, pin, err);
}

void gs_debugger_set_advisory(gs_debugger *d, uint64_t watch_id, bool is_advisory) {
  gs_probe *probe = gs_map_get_id(&d->probes[GS_WATCH], watch_id);
  if (probe) probe->is_advisory = is_advisory;
}

void gs_debugger_remove_watch(gs_debugger *d, uint64_t id) { remove_probe(d, GS_WATCH, id); }
void gs_debugger_remove_breakpoint(gs_debugger *d, uint64_t id) { remove_probe(d, GS_BREAKPOINT, id); }
void gs_debugger_remove_pin(gs_debugger *d, uint64_t id) { remove_probe(d, GS_PIN, id); }

void gs_probes_remove_below(gs_debugger *d, uint64_t id_limit) {
  for (gs_probe_kind kind = 0; kind < GS_PROBE_KINDS; kind++) {
    gs_map_cursor cursor = {0};
    for (gs_probe *probe; (probe = gs_map_next(&d->probes[kind], &cursor));)
      if (probe->id < id_limit) remove_probe(d, kind, probe->id);
  }
}

// No operator's output is named like this.
static bool names_outer_tensor(const char *name) {
  static const char *const endings[] = {"weight", "bias", "weight.grad", "bias.grad"};
  for (size_t i = 0; i < GS_COUNT(endings); i++)
    if (gs_ends_with(name, endings[i]) && !strchr(name, '/')) return true;
  return !strcmp(name, "loss");
}

static bool is_inner(const gs_watch *watch) {
  if (gs_watch_asks_change(watch) || !(watch->kinds & (1U << GS_ACTIVATION | 1U << GS_GRADIENT)))
    return watch->ops.count;
  bool is_outer = watch->globs.count;
  GS_EACH (glob, watch->globs) is_outer &= names_outer_tensor(*glob);
  return !is_outer || watch->ops.count;
}

static unsigned wanted_by(const gs_probe *probe) {
  const gs_watch *watch = probe->watch;
  if (probe->breakpoint) return GS_WANTS_STOPS | GS_WANTS_INNER;
  if (!watch) return GS_WANTS_TENSORS | (names_outer_tensor(probe->pin_tensor) ? 0 : GS_WANTS_INNER);
  if (gs_watch_is_verdict(watch)) return gs_watch_is_fault(watch) ? GS_WANTS_FAULTS : GS_WANTS_MISTAKES;
  if (gs_watch_is_on_losses(watch)) return GS_WANTS_SPIKES;
  return GS_WANTS_TENSORS | (gs_watch_asks(watch, GS_QUANTITY_SPIKE) ? GS_WANTS_SPIKES : 0) |
         (gs_watch_asks_change(watch) ? GS_WANTS_CHANGE : 0) | (is_inner(watch) ? GS_WANTS_INNER : 0);
}

unsigned gs_debugger_wants(gs_debugger *d) {
  if (d->probes_changed) {
    d->probes_want = 0;
    GS_EACH (probe, d->probes_in_order) d->probes_want |= wanted_by(*probe);
    d->probes_changed = false;
  }
  bool may_stop = d->pause_wanted || d->destination.mode != GS_RESUME_CONTINUE ||
                  (!d->started && d->options.stop_at_start) || atomic_load(&d->killed);
  return d->probes_want | (may_stop ? GS_WANTS_STOPS : 0);
}

size_t gs_debugger_ranges(const gs_debugger *d, double (*out_ranges)[2], size_t room) {
  size_t count = 0;
  GS_EACH (probe, d->probes_in_order)
    for (size_t i = 0; (*probe)->watch && i < (*probe)->watch->condition.test_count; i++) {
      const gs_test *test = &(*probe)->watch->condition.tests[i];
      if (test->quantity != GS_QUANTITY_WITHIN || count == room) continue;
      out_ranges[count][0] = test->low;
      out_ranges[count++][1] = test->high;
    }
  return count;
}

void gs_probes_free(gs_debugger *d) {
  GS_EACH (probe, d->probes_in_order) destroy(*probe);
  gs_vector_free(&d->probes_in_order);
  for (gs_probe_kind kind = 0; kind < GS_PROBE_KINDS; kind++) gs_map_free(&d->probes[kind]);
}
