#include "mindspore/sites.h"

#include <string.h>

#include "debug/match.h"

typedef struct gathering {
  gs_probe *probe;
  const gs_ms_root *root;
  gs_ms_sites *sites;
  gs_map seen;  // a site's place in the list, plus 1
} gathering;

static bool add_site(void *context, gs_id node, gs_id value) {
  gathering *g = context;
  const gs_graph *graph = g->root->graph;
  if (g->root->addresses.items[value].is_constant) return true;
  gs_ms_site site = {g->probe, node, value,
                     .stage = gs_value_is_source(&graph->values.items[value]) ? GS_MS_USE : GS_MS_OUTPUT};
  if (node == GS_NONE) site.node = gs_ms_updater(graph, value), site.stage = GS_MS_UPDATE;
  uint64_t key = (uint64_t)value << 2 | site.stage;
  uintptr_t known = (uintptr_t)gs_map_get_id(&g->seen, key);
  if (!known) return gs_vector_push(g->sites, site) && gs_map_put_id(&g->seen, key, (void *)g->sites->count);
  g->sites->items[known - 1].node = GS_MIN(g->sites->items[known - 1].node, site.node);
  return true;
}

static bool add_outputs(void *context, gs_id node, gs_id none) {
  (void)none;
  GS_EACH (output, ((gathering *)context)->root->graph->nodes.items[node].outputs) {
    if (!add_site(context, node, *output)) return false;
  }
  return true;
}

static bool add_pinned(gathering *g, const char *root, const char *tensor) {
  const gs_graph *graph = g->root->graph;
  gs_id id = *root && strcmp(root, graph->name) != 0 ? GS_NONE : gs_graph_find_value(graph, tensor);
  if (id == GS_NONE) return true;
  const gs_value *value = &graph->values.items[id];
  if (value->update != GS_NONE) return add_site(g, GS_NONE, id);
  return add_site(g,
                  value->producer != GS_NONE ? value->producer
                  : value->consumers.count   ? value->consumers.items[0]
                                             : 0,
                  id);
}

// With no edges, nothing uses the inputs and parameters.
static bool add_unused(gathering *g) {
  const gs_graph *graph = g->root->graph;
  for (gs_id id = 0; !g->root->has_edges && graph->nodes.count && id < graph->values.count; id++) {
    const gs_value *value = &graph->values.items[id];
    if (gs_value_is_source(value) && gs_watch_applies(g->probe->watch, graph, NULL, value) &&
        !add_site(g, (gs_id)graph->nodes.count - 1, id))
      return false;
  }
  return true;
}

bool gs_ms_add_sites(gs_probe *probe, const gs_ms_root *root, gs_ms_sites *sites) {
  gathering g = {probe, root, sites, {0}};
  bool added = probe->watch ? gs_watch_each_site(probe->watch, root->graph, 0, add_site, &g) && add_unused(&g)
               : probe->breakpoint
                   ? gs_breakpoint_each_node(probe->breakpoint, root->graph, 0, add_outputs, &g)
                   : add_pinned(&g, probe->pin_root, probe->pin_tensor);
  gs_map_free(&g.seen);
  return added;
}

static int compare_sites(const void *a, const void *b) {
  const gs_ms_site *x = a, *y = b;
  return 8 * GS_ORDER(x->node, y->node) + 4 * GS_ORDER(x->stage, y->stage) +
         2 * GS_ORDER(x->value, y->value) + GS_ORDER(x->probe->serial, y->probe->serial);
}

void gs_ms_sites_sort(gs_ms_sites *sites) {
  if (sites->count) qsort(sites->items, sites->count, sizeof *sites->items, compare_sites);
}
