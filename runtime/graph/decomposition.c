#include "graph/decomposition.h"

// Strings and tensors are those of the fused node, or of the program.
static const gs_attribute *copy_attributes(gs_arena *arena, const gs_node *node) {
  gs_attribute *copies = gs_arena_copy(arena, node->attributes.items, node->attributes.count, sizeof *copies);
  for (gs_attribute *a = copies; copies && a < copies + node->attributes.count; a++) {
    if (a->type == GS_ATTRIBUTE_INTS) a->ints = gs_arena_copy(arena, a->ints, a->count, sizeof *a->ints);
    if (a->type == GS_ATTRIBUTE_FLOATS)
      a->floats = gs_arena_copy(arena, a->floats, a->count, sizeof *a->floats);
  }
  return copies;
}

bool gs_decomposition_add(gs_decomposition *d, gs_inner_node inner) {
  inner.node.attributes.items = copy_attributes(&d->arena, &inner.node);
  inner.node.inputs.items = GS_ARENA_NEW(&d->arena, gs_id, inner.node.inputs.count);
  inner.node.outputs = (gs_ids){GS_ARENA_NEW(&d->arena, gs_id, 1), 1};
  inner.inputs = gs_arena_copy(&d->arena, inner.inputs, inner.node.inputs.count, sizeof *inner.inputs);
  if (d->arena.failed || !gs_vector_push(&d->nodes, inner)) return false;
  gs_tensor_retain(inner.output);
  return gs_map_put_id(&d->makers, (uintptr_t)inner.output, (void *)d->nodes.count);
}

const gs_inner_node *gs_decomposition_maker(const gs_decomposition *d, const gs_tensor *tensor) {
  uintptr_t place = (uintptr_t)gs_map_get_id(&d->makers, (uintptr_t)tensor);
  return place ? &d->nodes.items[place - 1] : NULL;
}

void gs_decomposition_free(gs_decomposition *d) {
  GS_EACH (inner, d->nodes) gs_tensor_release(inner->output);
  gs_vector_free(&d->nodes);
  gs_map_free(&d->makers);
  gs_arena_free(&d->arena);
  d->outputs = NULL;
}
