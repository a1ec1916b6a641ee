#include "graph/graph.h"

#include <inttypes.h>

#include "base/text.h"

const char *const gs_kind_names[GS_KIND_LIMIT] = {[GS_ACTIVATION] = "activation",
                                                  [GS_INPUT] = "input",
                                                  [GS_PARAMETER] = "parameter",
                                                  [GS_GRADIENT] = "gradient"};

gs_status gs_graph_create(const char *name, gs_graph **out_graph, gs_error *err) {
  gs_graph *graph = calloc(1, sizeof *graph);
  if (!graph || !(graph->name = gs_arena_string(&graph->arena, name))) {
    free(graph);
    return gs_out_of_memory(err);
  }
  *out_graph = graph;
  return GS_OK;
}

void gs_graph_destroy(gs_graph *graph) {
  if (!graph) return;
  GS_EACH (tensor, graph->tensors) gs_tensor_release(*tensor);
  gs_vector_free(&graph->tensors);
  gs_vector_free(&graph->files);
  gs_vector_free(&graph->nodes);
  gs_vector_free(&graph->values);
  gs_vector_free(&graph->blocks);
  gs_map_free(&graph->node_ids);
  gs_map_free(&graph->value_ids);
  gs_map_free(&graph->scopes);
  gs_arena_free(&graph->arena);
  free(graph);
}

// The maps hold a number plus one, so that a miss comes out as GS_NONE.
static gs_id find(const gs_map *ids, const char *name) { return (gs_id)(uintptr_t)gs_map_get(ids, name) - 1; }

gs_id gs_graph_find_node(const gs_graph *graph, const char *name) { return find(&graph->node_ids, name); }
gs_id gs_graph_find_value(const gs_graph *graph, const char *name) { return find(&graph->value_ids, name); }

bool gs_graph_has_scope(const gs_graph *graph, const char *path) { return gs_map_get(&graph->scopes, path); }

static gs_status enter_name(gs_map *ids, const char *what, const char *name, size_t limit, gs_error *err) {
  if (ids->count >= limit)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the graph has more than %zu %s", limit, what);
  if (find(ids, name) != GS_NONE)
    return gs_fail(err, GS_INVALID_ARGUMENT, "two %s are named '%s'", what, name);
  return gs_map_put(ids, name, (void *)(uintptr_t)(ids->count + 1)) ? GS_OK : gs_out_of_memory(err);
}

gs_status gs_graph_add_node(gs_graph *graph, const gs_node *node, gs_error *err) {
  if (!gs_vector_reserve(&graph->nodes, 1) || !gs_map_put(&graph->scopes, node->scope, graph))
    return gs_out_of_memory(err);
  GS_TRY(enter_name(&graph->node_ids, "nodes", node->name, GS_MAX_NODES, err));
  graph->nodes.items[graph->nodes.count++] = *node;
  return GS_OK;
}

gs_status gs_graph_add_value(gs_graph *graph, const gs_value *value, gs_error *err) {
  if (!gs_vector_reserve(&graph->values, 1)) return gs_out_of_memory(err);
  GS_TRY(enter_name(&graph->value_ids, "values", value->name, (size_t)4 * GS_MAX_NODES, err));
  graph->values.items[graph->values.count++] = *value;
  return GS_OK;
}

gs_status gs_graph_add_block(gs_graph *graph, const gs_block *block, gs_error *err) {
  return gs_vector_push(&graph->blocks, *block) ? GS_OK : gs_out_of_memory(err);
}

gs_status gs_graph_keep(gs_graph *graph, gs_tensor *tensor, gs_error *err) {
  if (gs_vector_push(&graph->tensors, tensor)) return GS_OK;
  gs_tensor_release(tensor);
  return gs_out_of_memory(err);
}

gs_type_text gs_type_format(const gs_type *type) {
  gs_type_text out = {""};
  gs_append(out.text, sizeof out.text, "%s%s%s", type->optional ? "optional " : "",
            type->sequence ? "sequence of " : "", gs_dtype_name(type->dtype));
  if (!type->has_shape) return out;
  gs_append(out.text, sizeof out.text, "[");
  for (size_t axis = 0; axis < type->rank; axis++) {
    const char *separator = axis ? ", " : "", *name = type->dim_names ? type->dim_names[axis] : "";
    if (type->dims[axis] >= 0)
      gs_append(out.text, sizeof out.text, "%s%" PRId64, separator, type->dims[axis]);
    else
      gs_append(out.text, sizeof out.text, "%s%s", separator, *name ? name : "?");
  }
  gs_append(out.text, sizeof out.text, "]");
  return out;
}
