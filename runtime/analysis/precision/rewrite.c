#include "analysis/precision/rewrite.h"

#include <string.h>

#include "graph/lookup.h"

bool gs_rewrite_check(gs_rewriter *r, gs_status status) {
  if (!r->failure) r->failure = status == GS_OK && r->graph->arena.failed ? gs_out_of_memory(r->err) : status;
  return !r->failure;
}

static bool is_sound(gs_rewriter *r) { return gs_rewrite_check(r, GS_OK); }

int gs_opset_of(const gs_graph *graph) {
  GS_EACH (node, graph->nodes)
    if (!*node->domain) return node->opset;
  return 17;  // any will do
}

// ---- Values

gs_id gs_rewrite_value(gs_rewriter *r, gs_id like, const char *suffix, gs_dtype dtype) {
  if (!is_sound(r)) return GS_NONE;
  const gs_value *model = &r->graph->values.items[like];
  gs_value value = {gs_arena_format(&r->graph->arena, "%s_%s", model->name, suffix), .type = model->type,
                    .block = r->block, .update = GS_NONE};
  value.type.dtype = dtype;
  while (value.name && gs_graph_find_value(r->graph, value.name) != GS_NONE)
    value.name = gs_arena_format(&r->graph->arena, "%s_", value.name);
  return is_sound(r) && gs_rewrite_check(r, gs_graph_add_value(r->graph, &value, r->err))
             ? (gs_id)r->graph->values.count - 1
             : GS_NONE;
}

gs_id gs_rewrite_constant(gs_rewriter *r, gs_id like, const char *suffix, gs_tensor *tensor) {
  gs_id id = gs_rewrite_value(r, like, suffix, GS_UNTYPED);
  if (id == GS_NONE || !gs_rewrite_check(r, gs_graph_keep(r->graph, gs_tensor_retain(tensor), r->err)))
    return GS_NONE;
  gs_value *value = &r->graph->values.items[id];
  value->kind = GS_PARAMETER;
  value->block = 0;
  value->initial = tensor;
  value->type = (gs_type){tensor->dtype, true, .rank = tensor->shape.rank, .dims = tensor->shape.dims};
  return id;
}

gs_id gs_rewrite_numbers(gs_rewriter *r, gs_id like, const char *suffix, gs_dtype dtype,
                         const gs_shape *shape, const void *data) {
  gs_tensor *tensor = NULL;
  if (is_sound(r)) gs_rewrite_check(r, gs_tensor_from(dtype, shape, data, &tensor, r->err));
  gs_id id = gs_rewrite_constant(r, like, suffix, tensor);
  gs_tensor_release(tensor);
  return id;
}

// ---- Nodes

static gs_ids copy_ids(gs_rewriter *r, gs_ids ids) {
  gs_ids copy = {GS_ARENA_NEW(&r->graph->arena, gs_id, ids.count + 1), ids.count};
  for (size_t i = 0; copy.items && i < ids.count; i++) copy.items[i] = ids.items[i];
  return copy;
}

void gs_rewrite_add(gs_rewriter *r, const gs_node *node) {
  if (is_sound(r) && (!gs_vector_push(&r->nodes, *node) || !gs_map_put(&r->node_names, node->name, r)))
    gs_rewrite_check(r, gs_out_of_memory(r->err));
}

void gs_rewrite_op(gs_rewriter *r, const char *op, gs_ids inputs, gs_id output, const char *attribute,
                   int64_t number) {
  if (!is_sound(r)) return;
  gs_node node = {gs_arena_format(&r->graph->arena, "%s_%s", r->graph->values.items[output].name, op),
                  op,
                  "",
                  "",
                  .opset = r->opset,
                  .block = r->block,
                  .inputs = copy_ids(r, inputs),
                  .outputs = copy_ids(r, GS_IDS(output))};
  while (node.name &&
         (gs_graph_find_node(r->from, node.name) != GS_NONE || gs_map_get(&r->node_names, node.name)))
    node.name = gs_arena_format(&r->graph->arena, "%s_", node.name);
  if (attribute) gs_rewrite_integer(r, &node, attribute, number);
  gs_rewrite_add(r, &node);
}

void gs_rewrite_attribute(gs_rewriter *r, gs_node *copy, const char *name, const gs_attribute *attribute) {
  gs_attribute *list = GS_ARENA_NEW(&r->graph->arena, gs_attribute, copy->attributes.count + 1);
  size_t count = 0;
  if (!list) return;
  GS_EACH (other, copy->attributes)
    if (strcmp(other->name, name) != 0) list[count++] = *other;
  if (attribute) list[count++] = *attribute;
  copy->attributes.items = list;
  copy->attributes.count = count;
}

void gs_rewrite_integer(gs_rewriter *r, gs_node *copy, const char *name, int64_t number) {
  gs_attribute attribute = {name, GS_ATTRIBUTE_INTS, .count = 1,
                            .ints = gs_arena_copy(&r->graph->arena, &number, 1, sizeof number)};
  gs_rewrite_attribute(r, copy, name, &attribute);
}

// ---- The whole

static void offer(gs_rewriter *r, gs_ids values) {
  GS_EACH (id, values)
    if (*id != GS_NONE && is_sound(r)) r->value(r, *id);
}

static void rewrite_block(gs_rewriter *r, gs_id id) {
  const gs_block *block = &r->from->blocks.items[id];
  r->block = id;
  offer(r, block->inputs);
  for (gs_id value = 0; !id && value < r->from->values.count; value++)
    if (gs_value_is_initializer(&r->from->values.items[value])) offer(r, GS_IDS(value));
  GS_EACH (each, block->nodes) {
    const gs_node *node = &r->from->nodes.items[*each];
    gs_node copy = *node;
    copy.inputs = copy_ids(r, node->inputs);
    copy.outputs = copy_ids(r, node->outputs);
    if (!is_sound(r)) return;
    r->node(r, &copy);
    GS_EACH (body, node->bodies) rewrite_block(r, *body);
    r->block = id;
    offer(r, node->outputs);
  }
}

// A node that is not needed loses its name.
static void drop_unused_nodes(gs_rewriter *r, bool *is_used) {
  GS_EACH (block, r->graph->blocks)
    GS_EACH (id, block->outputs) is_used[*id] = true;
  for (size_t i = r->nodes.count; i--;) {
    gs_node *node = &r->nodes.items[i];
    bool is_needed = node->bodies.count;
    GS_EACH (id, node->outputs) is_needed |= *id != GS_NONE && is_used[*id];
    if (!is_needed) node->name = NULL;
    GS_EACH (id, node->inputs)
      if (is_needed && *id != GS_NONE) is_used[*id] = true;
  }
}

static gs_status build(gs_rewriter *r) {
  gs_graph *graph = r->graph;
  GS_EACH (value, r->from->values) GS_TRY(gs_graph_add_value(graph, value, r->err));
  GS_EACH (block, r->from->blocks) GS_TRY(gs_graph_add_block(graph, block, r->err));
  rewrite_block(r, 0);
  bool *is_used = GS_ARENA_NEW(&graph->arena, bool, graph->values.count);
  if (!is_sound(r)) return r->failure;
  drop_unused_nodes(r, is_used);
  GS_EACH (node, r->nodes) {
    GS_EACH (body, node->bodies) graph->blocks.items[*body].owner = (gs_id)graph->nodes.count;
    if (node->name) GS_TRY(gs_graph_add_node(graph, node, r->err));
  }
  return gs_graph_finish(graph, r->err);
}

gs_status gs_rewrite(gs_rewriter *r, gs_graph **out_graph) {
  GS_TRY(gs_graph_create(r->from->name, &r->graph, r->err));
  gs_status status = build(r);
  gs_vector_free(&r->nodes);
  gs_map_free(&r->node_names);
  if (status == GS_OK)
    *out_graph = r->graph;
  else
    gs_graph_destroy(r->graph);
  return status;
}
