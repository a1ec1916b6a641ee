#include "graph/downstream.h"

typedef struct traversal {
  const gs_graph *graph;
  bool (*enter)(void *context, gs_id value);
  void *context;
  GS_VECTOR(gs_id) front;
  bool failed;
} traversal;

static void reach(traversal *t, gs_ids values) {
  GS_EACH (value, values)
    if (*value != GS_NONE && t->enter(t->context, *value)) t->failed |= !gs_vector_push(&t->front, *value);
}

static void pass_through(traversal *t, gs_id id) {
  const gs_node *node = &t->graph->nodes.items[id];
  reach(t, node->outputs);
  GS_EACH (body, node->bodies) reach(t, t->graph->blocks.items[*body].inputs);
}

// A body may give a value of any block around it as its own output.
static void leave_bodies(traversal *t, gs_id id) {
  const gs_graph *graph = t->graph;
  for (size_t block = GS_MAX(graph->values.items[id].block, 1); block < graph->blocks.count; block++)
    GS_EACH (output, graph->blocks.items[block].outputs)
      if (*output == id) pass_through(t, graph->blocks.items[block].owner);
}

bool gs_graph_visit_downstream(const gs_graph *graph, gs_id start, bool (*enter)(void *context, gs_id value),
                               void *context) {
  traversal t = {graph, enter, context, .failed = false};
  reach(&t, (gs_ids){&start, 1});
  while (t.front.count) {
    gs_id id = t.front.items[--t.front.count];
    GS_EACH (consumer, graph->values.items[id].consumers) pass_through(&t, *consumer);
    if (graph->values.items[id].leaves_body) leave_bodies(&t, id);
  }
  gs_vector_free(&t.front);
  return !t.failed;
}
