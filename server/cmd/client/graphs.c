#include "cmd/client/graphs.h"

#include "rpc/graph_message.h"

static gs_status fetch(gs_invocation *call, char *target, char *root, gs_graphs *graphs, gs_error *err) {
  if (!gs_vector_push(graphs, NULL)) return gs_out_of_memory(err);
  gs_reader reader;
  GS_TRY(
      gs_reader_open(call, "GetGraph", &GS_PB(root_request, .target = target, .root = root), &reader, err));
  gs_status status = GS_OK;
  for (const gs_pb_graph_part *part; status == GS_OK && (part = gs_reader_next(&reader));)
    status = gs_graph_decode_part(part, &graphs->items[graphs->count - 1], err);
  return gs_reader_close(&reader, status, err);
}

gs_status gs_fetch_graphs(gs_invocation *call, const gs_pb_target *target, char *root, gs_graphs *out_graphs,
                          gs_error *err) {
  *out_graphs = (gs_graphs){0};
  if (root) return fetch(call, target->id, root, out_graphs, err);
  for (size_t i = 0; i < target->n_roots; i++)
    GS_TRY(fetch(call, target->id, target->roots[i], out_graphs, err));
  return GS_OK;
}

void gs_graphs_free(gs_graphs *graphs) {
  GS_EACH (graph, *graphs) gs_graph_destroy(*graph);
  gs_vector_free(graphs);
}
