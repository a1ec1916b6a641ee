// The groups of a debugger's hits: see debug/taints.h. Parameters and fed inputs carry a group into later
// runs.
#include "debug/state.h"

void gs_group_spread(gs_probe *probe, const gs_root_state *root, gs_id start, uint64_t group) {
  while (probe->taints.count <= root->index)
    if (!gs_vector_push(&probe->taints, (gs_taints){0})) return;
  gs_taints_spread(&probe->taints.items[root->index], root->graph, start,
                   (gs_taint){root->run_serial, group});
}

static uint64_t inherited_group(const gs_probe *probe, const gs_root_state *root, gs_ids sources) {
  if (root->index >= probe->taints.count) return 0;
  return gs_taints_find(&probe->taints.items[root->index], root->run_serial, sources);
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
