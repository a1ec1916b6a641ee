// Which hits have one cause. A hit taints all that is computed from its tensor in that run, and a hit of the
// same watch on a tainted value joins its group. Parameters and fed inputs carry a group into later runs.
// Running out of memory here only makes more groups.
#include "debug/state.h"
#include "graph/downstream.h"

static gs_taint *taints_of(gs_probe *probe, const gs_root_state *root) {
  while (probe->taints.count <= root->index)
    if (!gs_vector_push(&probe->taints, (struct gs_taints){0})) return NULL;
  struct gs_taints *taints = &probe->taints.items[root->index];
  while (taints->values.count < root->graph->values.count)
    if (!gs_vector_push(&taints->values, (gs_taint){0})) return NULL;
  return taints->values.items;
}

typedef struct spreading {
  gs_taint *taints, taint;
} spreading;

static bool taint_value(void *context, gs_id value) {
  const spreading *s = context;
  if (s->taints[value].run_serial == s->taint.run_serial) return false;
  s->taints[value] = s->taint;
  return true;
}

void gs_group_spread(gs_probe *probe, const gs_root_state *root, gs_id start, uint64_t group) {
  spreading s = {taints_of(probe, root), {root->run_serial, group}};
  if (s.taints) gs_graph_visit_downstream(root->graph, start, taint_value, &s);
}

static uint64_t inherited_group(gs_probe *probe, const gs_root_state *root, gs_ids sources) {
  const gs_taint *taints = taints_of(probe, root);
  GS_EACH (source, sources) {
    if (taints && *source != GS_NONE && taints[*source].run_serial == root->run_serial)
      return taints[*source].group;
  }
  return 0;
}

static uint64_t carried_group(const gs_site *site, const gs_root_state *root) {
  GS_EACH (connection, root->connections) {
    if (connection->input != site->value) continue;
    const gs_track *from =
        gs_map_get_id(&site->probe->tracks, gs_root_key(connection->from_root, connection->from_value));
    return from && from->holding ? from->group : 0;
  }
  return 0;
}

uint64_t gs_group_of_hit(gs_debugger *d, gs_root_state *root, const gs_site *site, const gs_node *maker,
                         bool *out_inherited) {
  const gs_value *value = &root->graph->values.items[site->value];
  // A parameter's new value is the one that may be tainted.
  gs_id own = !site->is_source && value->kind == GS_PARAMETER ? value->update : site->value;
  uint64_t group = inherited_group(site->probe, root, (gs_ids){&own, 1});
  if (!group && maker)
    group = inherited_group(site->probe, root, maker->inputs);  // a growing graph has no consumers yet
  if (!group) group = carried_group(site, root);
  *out_inherited = group && group != site->track->own_group;
  if (!group && !site->track->own_group) site->track->own_group = ++d->group_count;
  site->track->group = group ? group : site->track->own_group;
  if (own == site->value) gs_group_spread(site->probe, root, own, site->track->group);
  return site->track->group;
}
