// Which hits have one cause. A hit taints all that is computed from its tensor in that run, and a hit of the
// same watch on a tainted value joins its group. Parameters and fed inputs carry a group into later runs.
// Running out of memory here only makes more groups.
#include "debug/state.h"

static gs_taint *taints_of(gs_probe *probe, const gs_root_state *root) {
  while (probe->taints.count <= root->index)
    if (!gs_vector_push(&probe->taints, (struct gs_taints){0})) return NULL;
  struct gs_taints *taints = &probe->taints.items[root->index];
  while (taints->values.count < root->graph->values.count)
    if (!gs_vector_push(&taints->values, (gs_taint){0})) return NULL;
  return taints->values.items;
}

typedef struct flood {
  gs_taint *taints, taint;
  GS_VECTOR(gs_id) front;
} flood;

static void reach(flood *f, gs_ids values) {
  GS_EACH (value, values) {
    if (*value != GS_NONE && f->taints[*value].run_serial != f->taint.run_serial &&
        gs_vector_push(&f->front, *value))
      f->taints[*value] = f->taint;
  }
}

static void pass_through(flood *f, const gs_graph *graph, gs_id id) {
  const gs_node *node = &graph->nodes.items[id];
  reach(f, node->outputs);
  GS_EACH (body, node->bodies) reach(f, graph->blocks.items[*body].inputs);
}

void gs_group_spread(gs_probe *probe, const gs_root_state *root, gs_id start, uint64_t group) {
  const gs_graph *graph = root->graph;
  flood f = {.taints = taints_of(probe, root), .taint = {root->run_serial, group}};
  if (f.taints) reach(&f, (gs_ids){&start, 1});
  while (f.front.count) {
    gs_id id = f.front.items[--f.front.count];
    const gs_value *value = &graph->values.items[id];
    const gs_block *block = &graph->blocks.items[value->block];
    GS_EACH (consumer, value->consumers) pass_through(&f, graph, *consumer);
    if (value->block)
      GS_EACH (output, block->outputs)
        if (*output == id) pass_through(&f, graph, block->owner);
  }
  gs_vector_free(&f.front);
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
