// A gs_id and its form on the wire are the same bits: GS_NONE is -1.
#include "rpc/graph_message.h"

#include <string.h>

#include "graph/attribute.h"
#include "rpc/event_message.h"
#include "rpc/payload.h"

enum { MAX_PART_ITEMS = 8192 };

static bool encode_node(const gs_node *node, gs_pb_node *out, gs_arena *arena) {
  *out = GS_PB(node, .name = (char *)node->name, .op = (char *)node->op, .scope = (char *)node->scope,
               .n_inputs = node->inputs.count, .inputs = (int32_t *)node->inputs.items,
               .n_outputs = node->outputs.count, .outputs = (int32_t *)node->outputs.items,
               .phase = node->phase ? (char *)node->phase : "", .block = node->block,
               .n_attributes = node->attributes.count,
               .n_source = GS_MIN(node->source.count, GS_MAX_SOURCE_LINES));
  out->attributes = gs_message_list(GS_PB_TYPE(attribute), out->n_attributes, arena);
  out->source = gs_message_list(GS_PB_TYPE(source_line), out->n_source, arena);
  if (arena->failed) return false;
  for (size_t i = 0; i < out->n_attributes; i++) {
    out->attributes[i]->name = (char *)node->attributes.items[i].name;
    out->attributes[i]->text = gs_arena_string(arena, gs_attribute_format(&node->attributes.items[i]).text);
  }
  for (size_t i = 0; i < out->n_source; i++) *out->source[i] = gs_source_line_encode(&node->source.items[i]);
  return true;
}

static gs_pb_value encode_value(const gs_value *value) {
  const gs_type *type = &value->type;
  size_t rank = type->has_shape ? type->rank : 0;
  return GS_PB(value, .name = (char *)value->name, .kind = (char *)gs_kind_names[value->kind],
               .dtype = type->dtype ? (char *)gs_dtype_name(type->dtype) : "", .has_shape = type->has_shape,
               .n_shape = rank, .shape = (int64_t *)type->dims, .n_dim_names = type->dim_names ? rank : 0,
               .dim_names = (char **)type->dim_names, .block = value->block, .shared = value->shared,
               .updated = value->updated, .update = (int32_t)value->update);
}

static gs_pb_block encode_block(const gs_block *block) {
  return GS_PB(block, .owner = (int32_t)block->owner, .label = (char *)block->label,
               .n_inputs = block->inputs.count, .inputs = (int32_t *)block->inputs.items,
               .n_outputs = block->outputs.count, .outputs = (int32_t *)block->outputs.items);
}

gs_pb_graph_part *gs_graph_encode_part(const gs_graph *graph, gs_graph_cursor *at, gs_arena *arena) {
  size_t nodes = GS_MIN(graph->nodes.count - at->nodes, MAX_PART_ITEMS);
  size_t values = GS_MIN(graph->values.count - at->values, MAX_PART_ITEMS);
  size_t blocks = GS_MIN(graph->blocks.count - at->blocks, MAX_PART_ITEMS);
  gs_pb_graph_part part =
      GS_PB(graph_part, .root = (char *)graph->name, .nodes = gs_message_list(GS_PB_TYPE(node), nodes, arena),
            .values = gs_message_list(GS_PB_TYPE(value), values, arena),
            .blocks = gs_message_list(GS_PB_TYPE(block), blocks, arena));
  if (arena->failed) return NULL;
  size_t size = 0;
  while (part.n_nodes < nodes && size < GS_CHUNK_BYTES) {
    if (!encode_node(&graph->nodes.items[at->nodes++], part.nodes[part.n_nodes], arena)) return NULL;
    size += protobuf_c_message_get_packed_size(&part.nodes[part.n_nodes++]->base);
  }
  while (part.n_values < values && size < GS_CHUNK_BYTES) {
    *part.values[part.n_values] = encode_value(&graph->values.items[at->values++]);
    size += protobuf_c_message_get_packed_size(&part.values[part.n_values++]->base);
  }
  while (part.n_blocks < blocks)
    *part.blocks[part.n_blocks++] = encode_block(&graph->blocks.items[at->blocks++]);
  part.last = at->nodes == graph->nodes.count && at->values == graph->values.count &&
              at->blocks == graph->blocks.count;
  return gs_arena_copy(arena, &part, 1, sizeof part);
}

static gs_ids decode_ids(const int32_t *ids, size_t count, gs_arena *arena) {
  return (gs_ids){gs_arena_copy(arena, ids, count, sizeof *ids), count};
}

static const char **decode_strings(char *const *strings, size_t count, gs_arena *arena) {
  const char **copies = GS_ARENA_NEW(arena, const char *, count);
  for (size_t i = 0; copies && i < count; i++) copies[i] = gs_arena_string(arena, strings[i]);
  return copies;
}

static gs_status decode_node(const gs_pb_node *in, gs_graph *graph, gs_error *err) {
  gs_arena *arena = &graph->arena;
  gs_attribute *attributes = GS_ARENA_NEW(arena, gs_attribute, in->n_attributes);
  for (size_t i = 0; attributes && i < in->n_attributes; i++)
    attributes[i] = (gs_attribute){.name = gs_arena_string(arena, in->attributes[i]->name),
                                   .type = GS_ATTRIBUTE_STRINGS,
                                   .count = 1,
                                   .strings = decode_strings(&in->attributes[i]->text, 1, arena)};
  gs_source_line *lines = GS_ARENA_NEW(arena, gs_source_line, in->n_source);
  for (size_t i = 0; lines && i < in->n_source; i++)
    lines[i] = (gs_source_line){.file = gs_arena_string(arena, in->source[i]->file),
                                .function = gs_arena_string(arena, in->source[i]->function),
                                .text = gs_arena_string(arena, in->source[i]->text),
                                .line = in->source[i]->line};
  gs_node node = {.name = gs_arena_string(arena, in->name),
                  .op = gs_arena_string(arena, in->op),
                  .domain = "",
                  .scope = gs_arena_string(arena, in->scope),
                  .phase = *in->phase ? gs_arena_string(arena, in->phase) : NULL,
                  .block = in->block,
                  .inputs = decode_ids(in->inputs, in->n_inputs, arena),
                  .outputs = decode_ids(in->outputs, in->n_outputs, arena),
                  .attributes = {attributes, in->n_attributes},
                  .source = {lines, in->n_source}};
  return arena->failed ? gs_out_of_memory(err) : gs_graph_add_node(graph, &node, err);
}

static gs_status decode_value(const gs_pb_value *in, gs_graph *graph, gs_error *err) {
  gs_arena *arena = &graph->arena;
  bool named_dims = in->n_shape && in->n_dim_names == in->n_shape;
  gs_value value = {
      .name = gs_arena_string(arena, in->name),
      .type = {.dtype = gs_dtype_from_name(in->dtype),
               .has_shape = in->has_shape,
               .rank = in->n_shape,
               .dims = gs_arena_copy(arena, in->shape, in->n_shape, sizeof *in->shape),
               .dim_names = named_dims ? decode_strings(in->dim_names, in->n_shape, arena) : NULL},
      .block = in->block,
      .shared = in->shared,
      .updated = in->updated,
      .update = (gs_id)in->update};
  for (gs_kind kind = 0; kind < GS_KIND_LIMIT; kind++)
    if (!strcmp(in->kind, gs_kind_names[kind])) value.kind = kind;
  return arena->failed ? gs_out_of_memory(err) : gs_graph_add_value(graph, &value, err);
}

static gs_status decode_block(const gs_pb_block *in, gs_graph *graph, gs_error *err) {
  gs_arena *arena = &graph->arena;
  gs_block block = {.owner = (gs_id)in->owner,
                    .label = gs_arena_string(arena, in->label),
                    .inputs = decode_ids(in->inputs, in->n_inputs, arena),
                    .outputs = decode_ids(in->outputs, in->n_outputs, arena)};
  return arena->failed ? gs_out_of_memory(err) : gs_graph_add_block(graph, &block, err);
}

gs_status gs_graph_decode_part(const gs_pb_graph_part *part, gs_graph **graph, gs_error *err) {
  if (!*graph) GS_TRY(gs_graph_create(part->root, graph, err));
  for (size_t i = 0; i < part->n_nodes; i++) GS_TRY(decode_node(part->nodes[i], *graph, err));
  for (size_t i = 0; i < part->n_values; i++) GS_TRY(decode_value(part->values[i], *graph, err));
  for (size_t i = 0; i < part->n_blocks; i++) GS_TRY(decode_block(part->blocks[i], *graph, err));
  return part->last ? gs_graph_finish(*graph, err) : GS_OK;
}

char *gs_strip_root(const gs_pb_target *target, char *text, char **root) {
  for (size_t i = 0; i < target->n_roots; i++) {
    size_t length = strlen(target->roots[i]);
    if (strncmp(text, target->roots[i], length) != 0 || text[length] != ':') continue;
    *root = target->roots[i];
    return text + length + 1;
  }
  return text;
}
