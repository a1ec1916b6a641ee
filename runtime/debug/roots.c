// Finding roots and their values, and what the debugger needs of each node.
#include <string.h>

#include "base/text.h"
#include "debug/match.h"
#include "debug/state.h"

gs_root_state *gs_root_of(const gs_debugger *d, const gs_graph *graph) {
  return gs_map_get_id(&d->roots_by_graph, (uintptr_t)graph);
}

gs_status gs_root_named(const gs_debugger *d, const char *name, gs_root_state **out_root, gs_error *err) {
  char known[512] = "";
  GS_EACH (root, d->roots) {
    *out_root = *root;
    if (*name ? !strcmp((*root)->graph->name, name) : d->roots.count == 1) return GS_OK;
    gs_append_item(known, sizeof known, (*root)->graph->name);
  }
  if (!*known) return gs_fail(err, GS_NOT_FOUND, "the target has no root yet");
  return *name ? gs_fail(err, GS_NOT_FOUND, "no root is named '%s'; the roots are %s", name, known)
               : gs_fail(err, GS_INVALID_ARGUMENT, "name one of the roots: %s", known);
}

gs_status gs_debugger_locate(const gs_debugger *d, const char *root, const char *name, gs_observation *out,
                             gs_error *err) {
  size_t index;
  gs_id value;
  GS_TRY(gs_find_tensor(d->graphs.items, d->graphs.count, root, name, &index, &value, err));
  *out =
      (gs_observation){.root = d->graphs.items[index], .value = &d->graphs.items[index]->values.items[value]};
  return GS_OK;
}

gs_status gs_debugger_read_at(gs_debugger *d, const char *root, const char *name, gs_moment at,
                              gs_observation *out, gs_error *err) {
  if (!d->abilities.read) return gs_fail(err, GS_FAILED_PRECONDITION, "this target's tensors cannot be read");
  GS_TRY(gs_debugger_locate(d, root, name, out, err));
  return d->abilities.read(d->abilities.context, out, at, err);
}

gs_status gs_debugger_read(gs_debugger *d, const char *root, const char *name, gs_observation *out,
                           gs_error *err) {
  return gs_debugger_read_at(d, root, name, GS_NOW, out, err);
}

// ---- Sites

uint64_t gs_root_key(const gs_root_state *root, gs_id value) {
  const gs_variable_state *variable = root->variables.items[value];
  return variable ? (uintptr_t)variable
                  : ((uint64_t)root->index << 32 | value) << 1 | 1;  // odd, so no address
}

uint8_t gs_site_needs(const gs_site *site, const gs_node *node) {
  const uint32_t counts = (1u << GS_QUANTITY_MIN) - 1,
                 summarised = ((1u << GS_QUANTITY_ABSMEAN) - 1) & ~counts;
  if (site->probe->kind == GS_BREAKPOINT) return GS_NEEDS_BEFORE;
  if (site->is_source) return GS_NEEDS_AFTER | (node->bodies.count ? GS_NEEDS_BEFORE : 0);
  uint32_t quantities = site->probe->watch ? site->probe->watch->condition.quantities : summarised;
  // Behind `step > 100`, say, the tensor may not be looked at.
  if (quantities & GS_POSITION_QUANTITIES) return GS_NEEDS_AFTER;
  return GS_NEEDS_AFTER | (quantities & summarised ? GS_NEEDS_SUMMARY : 0) |
         (quantities & counts ? GS_NEEDS_FINITENESS : 0);
}

void gs_root_update_needs(gs_root_state *root, gs_id node) {
  uint8_t needs = (root->profiling ? GS_NEEDS_SUMMARY | GS_NEEDS_TIME : 0) |
                  (root->faults.is_on ? GS_NEEDS_FINITENESS : 0);
  GS_EACH (site, root->sites.items[node]) needs |= gs_site_needs(site, &root->graph->nodes.items[node]);
  atomic_store_explicit(&root->needs.items[node], needs, memory_order_relaxed);
}
