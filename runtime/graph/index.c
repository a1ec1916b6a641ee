// gs_graph_finish: checks a graph's numbers and builds the lists that point back along them.
#include "graph/graph.h"

static bool all_below(gs_ids ids, size_t limit, bool may_be_none) {
  GS_EACH (id, ids)
    if (*id >= limit && !(may_be_none && *id == GS_NONE)) return false;
  return true;
}

static gs_id parent_of(const gs_graph *graph, gs_id block) {
  return graph->nodes.items[graph->blocks.items[block].owner].block;
}

static gs_status check_numbers(const gs_graph *graph, gs_error *err) {
  size_t values = graph->values.count, blocks = graph->blocks.count;
  if (!blocks || graph->blocks.items[0].owner != GS_NONE)
    return gs_fail(err, GS_INVALID_ARGUMENT, "the graph has no block of its own");
  GS_EACH (value, graph->values) {
    if (value->block >= blocks || (value->update != GS_NONE && value->update >= values))
      return gs_fail(err, GS_INVALID_ARGUMENT, "value '%s' refers to what is not in the graph", value->name);
  }
  GS_EACH (node, graph->nodes) {
    if (node->block >= blocks || !all_below(node->inputs, values, true) ||
        !all_below(node->outputs, values, true) ||
        (node->block && graph->blocks.items[node->block].owner >= (size_t)(node - graph->nodes.items)))
      return gs_fail(err, GS_INVALID_ARGUMENT, "node '%s' refers to what is not in the graph", node->name);
  }
  for (gs_id id = 0; id < blocks; id++) {
    const gs_block *block = &graph->blocks.items[id];
    if (!all_below(block->inputs, values, false) || !all_below(block->outputs, values, false) ||
        (id && (block->owner >= graph->nodes.count || parent_of(graph, id) >= id)))
      return gs_fail(err, GS_INVALID_ARGUMENT, "block %u refers to what is not in the graph", id);
    size_t depth = 0;
    for (gs_id outer = id; outer; outer = parent_of(graph, outer))
      if (++depth > GS_MAX_NESTING)
        return gs_fail(err, GS_INVALID_ARGUMENT, "bodies are nested more than %d deep", GS_MAX_NESTING);
  }
  return GS_OK;
}

// Every list is built by running the same code twice: once to count, and once to fill.
static void note(gs_ids *list, gs_id id) {
  if (list->items) list->items[list->count] = id;
  list->count++;
}

static void make_room(gs_graph *graph, gs_ids *list) {
  *list = (gs_ids){.items = list->count ? GS_ARENA_NEW(&graph->arena, gs_id, list->count) : NULL};
}

// Each node between a use and the value's own block holds the value for its bodies.
static void note_use(gs_graph *graph, gs_id value, gs_id block) {
  for (; block > graph->values.items[value].block; block = parent_of(graph, block))
    note(&graph->nodes.items[graph->blocks.items[block].owner].captures, value);
}

static void note_everything(gs_graph *graph) {
  GS_EACH (value, graph->values)
    if (value->update != GS_NONE) note(&graph->updated, (gs_id)(value - graph->values.items));
  GS_EACH (node, graph->nodes) {
    note(&graph->blocks.items[node->block].nodes, node->id);
    GS_EACH (input, node->inputs) {
      if (*input == GS_NONE) continue;
      note(&graph->values.items[*input].consumers, node->id);
      note_use(graph, *input, node->block);
    }
  }
  for (gs_id id = 1; id < graph->blocks.count; id++) {
    note(&graph->nodes.items[graph->blocks.items[id].owner].bodies, id);
    GS_EACH (output, graph->blocks.items[id].outputs) {
      note_use(graph, *output, id);
      graph->values.items[*output].leaves_body = true;
    }
  }
}

static int compare_ids(const void *a, const void *b) {
  return (*(const gs_id *)a > *(const gs_id *)b) - (*(const gs_id *)a < *(const gs_id *)b);
}

static void drop_repeats(gs_ids *sorted) {
  size_t kept = 0;
  GS_EACH (id, *sorted)
    if (!kept || sorted->items[kept - 1] != *id) sorted->items[kept++] = *id;
  sorted->count = kept;
}

gs_status gs_graph_finish(gs_graph *graph, gs_error *err) {
  GS_TRY(check_numbers(graph, err));
  graph->updated = (gs_ids){0};
  GS_EACH (block, graph->blocks) block->nodes = (gs_ids){0};
  GS_EACH (value, graph->values) {
    value->producer = GS_NONE;
    value->consumers = (gs_ids){0};
  }
  GS_EACH (node, graph->nodes) {
    node->id = (gs_id)(node - graph->nodes.items);
    node->bodies = node->captures = (gs_ids){0};
    GS_EACH (output, node->outputs)
      if (*output != GS_NONE) graph->values.items[*output].producer = node->id;
  }

  note_everything(graph);
  make_room(graph, &graph->updated);
  GS_EACH (block, graph->blocks) make_room(graph, &block->nodes);
  GS_EACH (value, graph->values) make_room(graph, &value->consumers);
  GS_EACH (node, graph->nodes) {
    make_room(graph, &node->bodies);
    make_room(graph, &node->captures);
  }
  if (graph->arena.failed) return gs_out_of_memory(err);
  note_everything(graph);

  GS_EACH (value, graph->values) drop_repeats(&value->consumers);
  GS_EACH (node, graph->nodes) {
    if (node->captures.count) qsort(node->captures.items, node->captures.count, sizeof(gs_id), compare_ids);
    drop_repeats(&node->captures);
  }
  return GS_OK;
}
