// Binding a debugger's watches, breakpoints and pins to their sites, and what they want of its executor.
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
  gs_track *track = gs_probe_track(probe, key, sizeof *track);
  if (!track || track->spikes || !probe->watch || !gs_watch_asks(probe->watch, GS_QUANTITY_SPIKE))
    return track;
  return (track->spikes = GS_ARENA_NEW(&probe->arena, gs_spike_history, 1)) ? track : NULL;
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
  if (!gs_vector_push(&b->probe->binding->places, (struct gs_probe_place){b->root, node_id}) ||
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
  GS_EACH (probe, d->probes.in_order)
    if (!bind(d, *probe, root, first_node)) return gs_out_of_memory(err);
  if (!first_node) gs_fault_watch_update(d, root->index);
  return GS_OK;
}

static void unbind(gs_probe *probe) {
  GS_EACH (place, probe->binding->places) {
    gs_sites *sites = sites_at(place->root, place->node);
    size_t kept = 0;
    GS_EACH (site, *sites)
      if (site->probe != probe) sites->items[kept++] = *site;
    sites->count = kept;
    if (place->node != GS_NONE) gs_root_update_needs(place->root, place->node);
  }
  gs_vector_free(&probe->binding->places);
  gs_probe_forget(probe);
}

void gs_probes_forget_roots(gs_debugger *d) {
  GS_EACH (probe, d->probes.in_order) {
    (*probe)->binding->places.count = 0;  // the sites go with their roots
    unbind(*probe);
  }
}

// ---- Adding and removing

static bool on_added(void *context, gs_probe *probe) {
  gs_debugger *d = context;
  if (!(probe->binding = malloc(sizeof *probe->binding))) return false;
  *probe->binding = (struct gs_binding){d->run_serial, d->nodes_done, .since = gs_present_place(d)};
  if (probe->watch && gs_watch_is_fault(probe->watch)) gs_fault_watch_update(d, 0);
  GS_EACH (root, d->roots)
    if (!bind(d, probe, *root, 0)) return false;
  if (gs_probe_is_own_watch(probe)) {
    GS_TELL(d, own_watch_set, probe->id, probe->watch->text);
  }
  return true;
}

static void on_removed(void *context, gs_probe *probe) {
  gs_debugger *d = context;
  if (!probe->binding) return;
  if (probe->watch) gs_visits_forget_watch(d, probe->id);
  if (probe->watch && gs_watch_is_fault(probe->watch)) gs_fault_watch_update(d, 0);
  unbind(probe);
  gs_vector_free(&probe->binding->stretches);
  free(probe->binding);
}

void gs_probes_start(gs_debugger *d) {
  d->probes = (gs_probes){.added = on_added, .removed = on_removed, .context = d};
}

gs_probes *gs_debugger_probes(gs_debugger *d) { return &d->probes; }

gs_status gs_debugger_set_watch(gs_debugger *d, uint64_t id, gs_watch *watch, gs_error *err) {
  return gs_probes_set(&d->probes, (gs_probe){.kind = GS_WATCH, .id = id, .watch = watch}, err);
}

gs_status gs_debugger_set_goal(gs_debugger *d, gs_watch *watch, gs_error *err) {
  return gs_debugger_set_watch(d, GS_GOAL_ID, watch, err);
}

// ---- What they want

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
  if (d->wanted_at != d->probes.changes) {
    d->probes_want = 0;
    GS_EACH (probe, d->probes.in_order) d->probes_want |= wanted_by(*probe);
    d->wanted_at = d->probes.changes;
  }
  bool may_stop = d->pause_wanted || d->destination.mode != GS_RESUME_CONTINUE ||
                  (!d->started && d->options.stop_at_start) || atomic_load(&d->killed);
  return d->probes_want | (may_stop ? GS_WANTS_STOPS : 0);
}

size_t gs_debugger_ranges(const gs_debugger *d, double (*out_ranges)[2], size_t room) {
  size_t count = 0;
  GS_EACH (probe, d->probes.in_order)
    for (size_t i = 0; (*probe)->watch && i < (*probe)->watch->condition.test_count; i++) {
      const gs_test *test = &(*probe)->watch->condition.tests[i];
      if (test->quantity != GS_QUANTITY_WITHIN || count == room) continue;
      out_ranges[count][0] = test->low;
      out_ranges[count++][1] = test->high;
    }
  return count;
}
