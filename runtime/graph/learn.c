#include "graph/learn.h"

#include <string.h>

#include "base/text.h"

gs_status gs_graph_learn_value(gs_graph *graph, const char *name, gs_kind kind, const gs_tensor *example,
                               gs_id *out_id, gs_error *err) {
  if ((*out_id = gs_graph_find_value(graph, name)) == GS_NONE) {
    gs_value value = {
        .name = gs_arena_string(&graph->arena, name), .kind = kind, .update = GS_NONE, .producer = GS_NONE};
    if (!value.name) return gs_out_of_memory(err);
    if (strcmp(value.name, name) != 0)
      return gs_fail(err, GS_INVALID_ARGUMENT, "the name '%s' is not UTF-8", value.name);
    *out_id = (gs_id)graph->values.count;
    GS_TRY(gs_graph_add_value(graph, &value, err));
  }
  gs_type *type = &graph->values.items[*out_id].type;
  if (!example || type->dtype || !gs_tensor_has_elements(example)) return GS_OK;
  const int64_t *dims = gs_arena_copy(&graph->arena, example->shape.dims, example->shape.rank, sizeof *dims);
  if (!dims) return gs_out_of_memory(err);
  *type = (gs_type){example->dtype, true, .rank = example->shape.rank, .dims = dims};
  return GS_OK;
}

static bool same_ids(gs_ids a, gs_ids b) {
  return a.count == b.count && (!a.count || !memcmp(a.items, b.items, a.count * sizeof *a.items));
}

static size_t item_size(const gs_attribute *a) {
  return a->type == GS_ATTRIBUTE_FLOATS ? sizeof *a->floats : sizeof *a->ints;
}

static bool same_attribute(const gs_attribute *a, const gs_attribute *b) {
  if (strcmp(a->name, b->name) != 0 || a->type != b->type || a->count != b->count) return false;
  if (a->type != GS_ATTRIBUTE_STRINGS) return !a->count || !memcmp(a->ints, b->ints, a->count * item_size(a));
  for (size_t i = 0; i < a->count; i++)
    if (strcmp(a->strings[i], b->strings[i]) != 0) return false;
  return true;
}

static bool same_attributes(const gs_node *a, const gs_node *b) {
  bool same = a->attributes.count == b->attributes.count;
  for (size_t i = 0; same && i < a->attributes.count; i++)
    same = same_attribute(&a->attributes.items[i], &b->attributes.items[i]);
  return same;
}

// Running out of memory shows in the arena.
static void copy_attributes(gs_arena *arena, gs_node *node) {
  gs_attribute *copies = gs_arena_copy(arena, node->attributes.items, node->attributes.count, sizeof *copies);
  for (size_t i = 0; copies && i < node->attributes.count; i++) {
    gs_attribute *a = &copies[i];
    a->name = gs_arena_string(arena, a->name);
    if (a->type != GS_ATTRIBUTE_STRINGS) {
      a->ints = gs_arena_copy(arena, a->ints, a->count, item_size(a));
      continue;
    }
    const char **strings = GS_ARENA_NEW(arena, const char *, a->count);
    for (size_t j = 0; strings && j < a->count; j++) strings[j] = gs_arena_string(arena, a->strings[j]);
    a->strings = strings;
  }
  node->attributes.items = copies;
}

static gs_status add_copy(gs_graph *graph, gs_node node, const char *name, gs_error *err) {
  gs_arena *arena = &graph->arena;
  const char *slash = strrchr(node.name, '/');
  node.scope = slash ? gs_arena_text(arena, node.name, (size_t)(slash - node.name)) : "";
  node.name = gs_arena_string(arena, name);
  node.op = gs_arena_string(arena, node.op);
  node.domain = gs_arena_string(arena, node.domain);
  node.inputs.items = gs_arena_copy(arena, node.inputs.items, node.inputs.count, sizeof(gs_id));
  node.outputs.items = gs_arena_copy(arena, node.outputs.items, node.outputs.count, sizeof(gs_id));
  copy_attributes(arena, &node);
  gs_source_line *lines = gs_arena_copy(arena, node.source.items, node.source.count, sizeof *lines);
  for (size_t i = 0; lines && i < node.source.count; i++)
    lines[i] = (gs_source_line){gs_arena_string(arena, lines[i].file), "", "", lines[i].line};
  node.source.items = lines;
  node.id = (gs_id)graph->nodes.count;
  if (arena->failed) return gs_out_of_memory(err);
  GS_TRY(gs_graph_add_node(graph, &node, err));
  GS_EACH (output, node.outputs) graph->values.items[*output].producer = node.id;
  return GS_OK;
}

gs_status gs_graph_learn_node(gs_graph *graph, const gs_node *seen, gs_id *out_id, bool *out_changed,
                              gs_error *err) {
  char variant[1024];
  const char *name = seen->name;
  *out_changed = true;
  for (unsigned number = 2; (*out_id = gs_graph_find_node(graph, name)) != GS_NONE; number++) {
    gs_node *known = &graph->nodes.items[*out_id];
    if (!strcmp(known->op, seen->op) && !strcmp(known->domain, seen->domain) &&
        same_ids(known->inputs, seen->inputs) && same_ids(known->outputs, seen->outputs)) {
      if (!(*out_changed = !same_attributes(known, seen))) return GS_OK;
      gs_node changed = *seen;
      copy_attributes(&graph->arena, &changed);
      if (graph->arena.failed) return gs_out_of_memory(err);
      known->attributes = changed.attributes;
      return GS_OK;
    }
    variant[0] = '\0';
    gs_append(variant, sizeof variant, "%.1000s#%u", seen->name, number);
    name = variant;
  }
  *out_id = (gs_id)graph->nodes.count;
  return add_copy(graph, *seen, name, err);
}
