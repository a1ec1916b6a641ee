#include "onnx/functions.h"

#include <string.h>

#include "graph/graph.h"

const char *gs_onnx_domain(const char *domain) {
  return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

static const char *function_key(gs_onnx_functions *functions, const char *domain, const char *name,
                                const char *overload) {
  return gs_arena_format(&functions->source->arena, "%s:%s:%s", gs_onnx_domain(domain), gs_onnx_text(name),
                         gs_onnx_text(overload));
}

const Onnx__Function *gs_onnx_function_of(gs_onnx_functions *functions, const Onnx__Node *node) {
  const char *key =
      functions->by_key.count ? function_key(functions, node->domain, node->op, node->overload) : NULL;
  return key ? gs_map_get(&functions->by_key, key) : NULL;
}

// How many nodes these become once each call has its own copy of its function, up to just past the limit.
// `sizes` has each function's, plus one, so that a small file that would unfold to billions is refused at
// once.
static size_t unfolded_size(gs_onnx_functions *functions, gs_map *sizes, Onnx__Node *const *nodes,
                            size_t count, size_t depth) {
  size_t size = count;
  for (size_t i = 0; i < count && size <= GS_MAX_NODES && depth <= GS_MAX_NESTING; i++) {
    const Onnx__Function *function = gs_onnx_function_of(functions, nodes[i]);
    for (size_t j = 0; !function && j < nodes[i]->n_attributes; j++) {
      const Onnx__Graph *body = nodes[i]->attributes[j]->graph;
      if (body) size += unfolded_size(functions, sizes, body->nodes, body->n_nodes, depth + 1);
    }
    if (!function) continue;
    uintptr_t key = (uintptr_t)function, known = (uintptr_t)gs_map_get_id(sizes, key);
    if (!known && gs_map_put_id(sizes, key, (void *)1)) {  // so that one that calls itself is counted once
      known = 1 + unfolded_size(functions, sizes, function->nodes, function->n_nodes, depth + 1);
      (void)gs_map_put_id(sizes, key, (void *)known);
    }
    size += known - (known > 0);
  }
  return GS_MIN(size, GS_MAX_NODES + 1);
}

gs_status gs_onnx_check_unfolding(gs_onnx_functions *functions, const Onnx__Graph *message, gs_error *err) {
  if (!functions->by_key.count) return GS_OK;
  gs_map sizes = {0};
  size_t size = unfolded_size(functions, &sizes, message->nodes, message->n_nodes, 0);
  gs_map_free(&sizes);
  if (size <= GS_MAX_NODES) return GS_OK;
  return gs_fail(err, GS_RESOURCE_EXHAUSTED, "has too many nodes, with those of each call: the limit is %d",
                 GS_MAX_NODES);
}

gs_status gs_onnx_index_functions(gs_onnx_functions *functions, gs_error *err) {
  const Onnx__Model *model = functions->source->message;
  for (size_t i = 0; i < model->n_functions; i++) {
    Onnx__Function *function = model->functions[i];
    const char *key = function_key(functions, function->domain, function->name, function->overload);
    if (!key || !gs_map_put(&functions->by_key, key, function)) return gs_out_of_memory(err);
  }
  return GS_OK;
}

void gs_onnx_functions_free(gs_onnx_functions *functions) { gs_map_free(&functions->by_key); }
