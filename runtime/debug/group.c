#include "debug/group.h"

#include "graph/downstream.h"

typedef struct spreading {
  gs_taint *taints, taint;
} spreading;

// A value keeps the first taint that a run gives it.
static bool taint_value(void *context, gs_id value) {
  const spreading *s = context;
  if (s->taints[value].run_serial == s->taint.run_serial) return false;
  s->taints[value] = s->taint;
  return true;
}

static void spread(gs_probe *probe, gs_group_run run, gs_id start, uint64_t group) {
  while (probe->taints.count <= run.root)
    if (!gs_vector_push(&probe->taints, (gs_taints){0})) return;
  gs_taints *taints = &probe->taints.items[run.root];
  while (taints->count < run.graph->values.count)
    if (!gs_vector_push(taints, (gs_taint){0})) return;
  gs_graph_visit_downstream(run.graph, start, taint_value, &(spreading){taints->items, {run.serial, group}});
}

// Of the first of the values that the run has tainted, or 0. They may include GS_NONE.
static uint64_t group_of(const gs_probe *probe, gs_group_run run, gs_ids values) {
  gs_taints taints = run.root < probe->taints.count ? probe->taints.items[run.root] : (gs_taints){0};
  GS_EACH (value, values) {
    if (*value < taints.count && taints.items[*value].run_serial == run.serial)
      return taints.items[*value].group;
  }
  return 0;
}

bool gs_group_join(gs_probe *probe, gs_track *track, gs_group_run run, gs_group_hit hit) {
  gs_id made = hit.is_update ? run.graph->values.items[hit.value].update : hit.value;
  uint64_t group = group_of(probe, run, (gs_ids){&made, 1});
  if (!group && hit.maker)
    group = group_of(probe, run, hit.maker->inputs);  // a growing graph has no consumers yet
  if (!group) group = hit.outside_group;
  if (!group && !track->own_group) track->own_group = ++*run.group_count;
  track->group = group ? group : track->own_group;
  if (made == hit.value) spread(probe, run, made, track->group);
  return group;
}

void gs_group_carry(gs_probe *probe, const gs_track *track, gs_group_run run, gs_id source) {
  if (track->holding && track->group) spread(probe, run, source, track->group);
}
