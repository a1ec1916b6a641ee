#include "graph/lookup.h"

#include <string.h>

#include "base/text.h"
#include "graph/attribute.h"

bool gs_node_is(const gs_node *node, const char *ops) {
  size_t length = node ? strlen(node->op) : 0;
  for (const char *at = ops; length && !*node->domain && (at = strstr(at, node->op)); at += length)
    if ((at == ops || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
  return false;
}

gs_tensor *gs_graph_constant(const gs_graph *graph, gs_id value) {
  const gs_node *node = gs_producer_of(graph, value);
  if (!node)
    return value == GS_NONE || graph->values.items[value].updated ? NULL : graph->values.items[value].initial;
  const gs_attribute *given =
      gs_node_is(node, "Constant") ? gs_attribute_find(node, "value", GS_ATTRIBUTE_TENSOR) : NULL;
  return given ? given->tensor : NULL;
}

gs_status gs_graph_find_among(const gs_graph *graph, gs_ids ids, const char *what, const char *name,
                              size_t *out_index, gs_error *err) {
  gs_id wanted = gs_graph_find_value(graph, name);
  for (*out_index = 0; *out_index < ids.count; ++*out_index)
    if (ids.items[*out_index] == wanted) return GS_OK;
  gs_nearest nearest = {.wanted = name};
  char known[400] = "";
  GS_EACH (id, ids) {
    gs_nearest_offer(&nearest, graph->values.items[*id].name);
    gs_append_item(known, sizeof known, graph->values.items[*id].name);
  }
  return gs_fail(err, GS_NOT_FOUND, "root '%s' has no %s '%s' (it has %s)%s", graph->name, what, name,
                 *known ? known : "none", gs_nearest_hint(&nearest));
}

gs_id gs_graph_find_default(const gs_graph *graph, const char *name) {
  gs_id id = gs_graph_find_value(graph, name);
  return id != GS_NONE && graph->values.items[id].input_type ? id : GS_NONE;
}

gs_status gs_value_check_overridable(const gs_value *value, gs_error *err) {
  if (!value->updated) return GS_OK;
  return gs_fail(err, GS_INVALID_ARGUMENT,
                 "'%s' is a parameter that is updated, so it cannot be given as an input", value->name);
}

gs_status gs_graph_make_input(gs_graph *graph, gs_id initializer, gs_error *err) {
  gs_value *value = &graph->values.items[initializer];
  gs_ids *inputs = &graph->blocks.items[0].inputs;
  GS_TRY(gs_value_check_overridable(value, err));
  inputs->items[inputs->count++] = initializer;
  value->kind = GS_INPUT;
  value->type = *value->input_type;
  value->input_type = NULL;
  value->initial = NULL;
  value->shared = false;
  return GS_OK;
}

gs_status gs_graph_set_update(gs_graph *graph, const char *initializer, const char *output, gs_error *err) {
  gs_id id = gs_graph_find_value(graph, initializer);
  if (id == GS_NONE || !gs_value_is_initializer(&graph->values.items[id])) {
    gs_nearest nearest = {.wanted = initializer};
    GS_EACH (value, graph->values)
      if (gs_value_is_initializer(value)) gs_nearest_offer(&nearest, value->name);
    return gs_fail(err, GS_NOT_FOUND, "root '%s' has no initializer '%s'%s", graph->name, initializer,
                   gs_nearest_hint(&nearest));
  }
  size_t index;
  gs_ids outputs = graph->blocks.items[0].outputs;
  GS_TRY(gs_graph_find_among(graph, outputs, "output", output, &index, err));
  graph->values.items[id].update = outputs.items[index];
  graph->values.items[id].updated = true;
  return GS_OK;
}
