#include "debug/probe.h"

#include <stdlib.h>

void *gs_probe_track(gs_probe *probe, uint64_t key, size_t bytes) {
  void *track = gs_map_get_id(&probe->tracks, key);
  if (track || !(track = gs_arena_alloc(&probe->arena, 1, bytes))) return track;
  return gs_map_put_id(&probe->tracks, key, track) ? track : NULL;
}

void gs_probe_forget(gs_probe *probe) {
  GS_EACH (taints, probe->taints) gs_vector_free(taints);
  gs_vector_free(&probe->taints);
  gs_map_free(&probe->tracks);
}

bool gs_track_note(gs_track *track, const gs_watch *watch, bool holds, int64_t step) {
  if (holds && !track->holding) track->since_step = step;
  track->holding = holds;
  return holds && step - track->since_step >= watch->for_steps - 1;
}

static void free_contents(gs_probe *probe) {
  gs_probe_forget(probe);
  gs_watch_destroy(probe->watch);
  gs_breakpoint_destroy(probe->breakpoint);
  gs_arena_free(&probe->arena);
}

static void remove_at(gs_probes *probes, size_t index) {
  gs_probe *probe = probes->in_order.items[index];
  gs_map_remove_id(&probes->by_id[probe->kind], probe->id);
  gs_vector_remove(&probes->in_order, index);
  probes->changes++;
  if (probes->removed) probes->removed(probes->context, probe);
  free_contents(probe);
  free(probe);
}

void gs_probes_remove(gs_probes *probes, gs_probe_kind kind, uint64_t id) {
  const gs_probe *probe = gs_probes_find(probes, kind, id);
  if (!probe) return;
  size_t index = probes->in_order.count - 1;
  while (probes->in_order.items[index] != probe) index--;
  remove_at(probes, index);
}

void gs_probes_remove_servers(gs_probes *probes) {
  for (size_t i = probes->in_order.count; i--;)
    if (probes->in_order.items[i]->id < GS_FIRST_LOCAL_ID) remove_at(probes, i);
}

void gs_probes_free(gs_probes *probes) {
  while (probes->in_order.count) remove_at(probes, probes->in_order.count - 1);
  gs_vector_free(&probes->in_order);
  for (gs_probe_kind kind = 0; kind < GS_PROBE_KINDS; kind++) gs_map_free(&probes->by_id[kind]);
}

gs_status gs_probes_set(gs_probes *probes, gs_probe model, gs_error *err) {
  gs_probes_remove(probes, model.kind, model.id);
  gs_probe *probe = malloc(sizeof *probe);
  if (!probe || model.arena.failed || !gs_vector_reserve(&probes->in_order, 1) ||
      !gs_map_put_id(&probes->by_id[model.kind], model.id, probe)) {
    free_contents(&model);
    free(probe);
    return gs_out_of_memory(err);
  }
  *probe = model;
  probe->serial = ++probes->changes;
  probes->in_order.items[probes->in_order.count++] = probe;
  if (probes->added && !probes->added(probes->context, probe)) {
    remove_at(probes, probes->in_order.count - 1);
    return gs_out_of_memory(err);
  }
  probes->watches_had += probe->watch && probe->id != GS_GOAL_ID;
  return GS_OK;
}
