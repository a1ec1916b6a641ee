#include "debug/taints.h"

#include "graph/downstream.h"

typedef struct spreading {
  gs_taint *taints, taint;
} spreading;

static bool taint_value(void *context, gs_id value) {
  const spreading *s = context;
  if (s->taints[value].run_serial == s->taint.run_serial) return false;
  s->taints[value] = s->taint;
  return true;
}

void gs_taints_spread(gs_taints *taints, const gs_graph *graph, gs_id start, gs_taint taint) {
  while (taints->count < graph->values.count)
    if (!gs_vector_push(taints, (gs_taint){0})) return;
  gs_graph_visit_downstream(graph, start, taint_value, &(spreading){taints->items, taint});
}

uint64_t gs_taints_find(const gs_taints *taints, uint64_t run_serial, gs_ids values) {
  GS_EACH (value, values) {
    if (*value < taints->count && taints->items[*value].run_serial == run_serial)
      return taints->items[*value].group;
  }
  return 0;
}
