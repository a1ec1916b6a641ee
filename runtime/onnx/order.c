#include "onnx/order.h"

#include "base/text.h"
#include "base/vector.h"

typedef GS_VECTOR(const char *) names;

typedef struct entry {
  size_t next_need, end_of_needs;  // in the list of all needs
  enum { UNSEEN, OPEN, PLACED } state;
  struct entry *waiter;  // the open node that needs this one
} entry;

static bool add_needs(const Onnx__Node *node, names *needs);

static bool define(gs_map *defined, const char *name) {
  return gs_map_put(defined, gs_onnx_text(name), defined);
}

// What a body uses and does not define.
static bool add_captures(const Onnx__Graph *body, names *needs) {
  gs_map defined = {0};
  size_t first = needs->count, kept = first;
  bool ok = true;
  for (size_t i = 0; ok && i < body->n_inputs; i++) ok = define(&defined, body->inputs[i]->name);
  for (size_t i = 0; ok && i < body->n_initializers; i++) ok = define(&defined, body->initializers[i]->name);
  for (size_t i = 0; ok && i < body->n_outputs; i++)
    ok = gs_vector_push(needs, gs_onnx_text(body->outputs[i]->name));
  for (size_t i = 0; ok && i < body->n_nodes; i++) {
    ok = add_needs(body->nodes[i], needs);
    for (size_t j = 0; ok && j < body->nodes[i]->n_outputs; j++)
      ok = define(&defined, body->nodes[i]->outputs[j]);
  }
  for (size_t i = first; i < needs->count; i++)
    if (!gs_map_get(&defined, needs->items[i])) needs->items[kept++] = needs->items[i];
  needs->count = kept;
  gs_map_free(&defined);
  return ok;
}

static bool add_needs(const Onnx__Node *node, names *needs) {
  for (size_t i = 0; i < node->n_inputs; i++)
    if (*node->inputs[i] && !gs_vector_push(needs, node->inputs[i])) return false;
  for (size_t i = 0; i < node->n_attributes; i++)
    if (node->attributes[i]->graph && !add_captures(node->attributes[i]->graph, needs)) return false;
  return true;
}

static gs_status report_cycle(const Onnx__Graph *graph, const entry *entries, const entry *from,
                              const entry *to, gs_error *err) {
  gs_error_set(err, "the graph has a cycle: ");
  for (const entry *at = from;; at = at->waiter) {
    const Onnx__Node *node = graph->nodes[at - entries];
    if (*gs_onnx_text(node->name))
      gs_append(err->message, sizeof err->message / 2, "'%s'", node->name);
    else
      gs_append(err->message, sizeof err->message / 2, "'%s_%td'", gs_onnx_text(node->op), at - entries);
    gs_append(err->message, sizeof err->message / 2, at == to ? " -> back to the first" : " -> ");
    if (at == to) return GS_INVALID_ARGUMENT;
  }
}

// Depth first, with the stack kept in the entries, as a chain may be a million long.
static gs_status place_all(const Onnx__Graph *graph, entry *entries, const names *needs,
                           const gs_map *producers, size_t *order, gs_error *err) {
  for (size_t start = 0; start < graph->n_nodes; start++) {
    for (entry *at = &entries[start]; at && at->state != PLACED;) {
      at->state = OPEN;
      if (at->next_need == at->end_of_needs) {
        at->state = PLACED;
        *order++ = (size_t)(at - entries);
        at = at->waiter;
        continue;
      }
      entry *needed = gs_map_get(producers, needs->items[at->next_need++]);
      if (!needed || needed->state == PLACED) continue;
      if (needed->state == OPEN) return report_cycle(graph, entries, at, needed, err);
      needed->waiter = at;
      at = needed;
    }
  }
  return GS_OK;
}

gs_status gs_onnx_order_nodes(const Onnx__Graph *graph, size_t *out_order, gs_error *err) {
  entry *entries = calloc(graph->n_nodes + 1, sizeof *entries);
  names needs = {0};
  gs_map producers = {0};
  bool ok = entries && gs_vector_reserve(&needs, graph->n_nodes + 1);
  for (size_t i = 0; ok && i < graph->n_nodes; i++) {
    const Onnx__Node *node = graph->nodes[i];
    entries[i].next_need = needs.count;
    ok = add_needs(node, &needs);
    entries[i].end_of_needs = needs.count;
    for (size_t j = 0; ok && j < node->n_outputs; j++)
      if (!gs_map_get(&producers, node->outputs[j]))
        ok = gs_map_put(&producers, node->outputs[j], &entries[i]);
  }
  gs_status status =
      ok ? place_all(graph, entries, &needs, &producers, out_order, err) : gs_out_of_memory(err);
  gs_map_free(&producers);
  gs_vector_free(&needs);
  free(entries);
  return status;
}
