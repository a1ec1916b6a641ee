#include "analysis/draws.h"

#include <string.h>

#include "graph/lookup.h"
#include "ops/op.h"
#include "tensor/convert.h"

bool gs_node_draws(const gs_graph *graph, const gs_node *node) {
  const gs_op *op = gs_op_find(node);
  if (!gs_node_is(node, "Dropout")) return op && op->flags & GS_OP_RANDOM;
  if (node->opset < 7) return !gs_attribute_int(node, "is_test", 1);
  if (node->inputs.count < 3 || node->inputs.items[2] == GS_NONE) return false;
  const gs_tensor *is_training = gs_graph_constant(graph, node->inputs.items[2]);
  return !is_training || is_training->count != 1 ||
         gs_element_get(is_training->dtype, is_training->data, 0) != 0;
}

typedef enum likeness { SAME_NAME, SAME_OP, ANY } likeness;

static bool are_alike(const gs_node *a, const gs_node *b, likeness wanted) {
  return wanted == ANY || (!strcmp(a->op, b->op) && (wanted == SAME_OP || !strcmp(a->name, b->name)));
}

const gs_id *gs_pair_draws(const gs_graph *graph, const gs_graph *original, gs_arena *arena) {
  gs_id *partners = GS_ARENA_NEW(arena, gs_id, graph->nodes.count);
  gs_ids unpaired = {GS_ARENA_NEW(arena, gs_id, original->nodes.count), 0};
  if (!partners || !unpaired.items) return NULL;
  memset(partners, 0xff, graph->nodes.count * sizeof *partners);
  GS_EACH (node, original->nodes)
    if (gs_node_draws(original, node)) unpaired.items[unpaired.count++] = node->id;
  for (likeness wanted = SAME_NAME; unpaired.count && wanted <= ANY; wanted++)
    GS_EACH (node, graph->nodes) {
      if (partners[node->id] != GS_NONE || !gs_node_draws(graph, node)) continue;
      size_t i = 0;
      while (i < unpaired.count && !are_alike(node, &original->nodes.items[unpaired.items[i]], wanted)) i++;
      if (i == unpaired.count) continue;
      partners[node->id] = unpaired.items[i];
      gs_vector_remove(&unpaired, i);
    }
  return partners;
}
