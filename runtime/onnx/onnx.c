#include "onnx/onnx.h"

#include <string.h>

#include "base/path.h"
#include "graph/lookup.h"
#include "onnx/builder.h"

static gs_status open_model(gs_onnx_source *source, const char *path, gs_file *content, gs_error *err) {
  GS_TRY(gs_onnx_source_open(source, path, content, &onnx__model__descriptor, err));
  const Onnx__Model *model = source->message;
  if (!source->file->size) return gs_fail(err, GS_INVALID_ARGUMENT, "is empty");
  if (!model->graph)
    return gs_fail(err, GS_INVALID_ARGUMENT, "has no graph: it is truncated, or is not an ONNX model");
  if (!model->n_opsets && model->ir_version >= 3)
    return gs_fail(err, GS_INVALID_ARGUMENT, "names no opset: it may be truncated");
  return GS_OK;
}

static gs_status mark_file(gs_graph *graph, const char *model_path, const char *name, const gs_file *file,
                           gs_error *err) {
  char path[PATH_MAX];
  const char *kept =
      gs_path_beside(path, model_path, name) ? gs_arena_copy(&graph->arena, path, strlen(path) + 1, 1) : NULL;
  if (!kept) return gs_out_of_memory(err);
  gs_file_mark mark = gs_file_mark_of(kept);
  mark.is_copied = file->is_copy;
  return gs_vector_push(&graph->files, mark) ? GS_OK : gs_out_of_memory(err);
}

static gs_status add_root(gs_onnx_source *source, const Onnx__Graph *message, const char *name, bool once,
                          gs_onnx_roots *roots, gs_error *err) {
  if (!name || !gs_vector_reserve(roots, 1)) return gs_out_of_memory(err);
  gs_graph *graph;
  GS_TRY(gs_graph_create(name, &graph, err));
  roots->items[roots->count++] = (gs_onnx_root){graph, once};
  GS_TRY(gs_onnx_build(source, message, graph, err));
  GS_TRY(mark_file(graph, source->path, gs_path_last_part(source->path), source->file, err));
  GS_EACH (location, source->locations)
    GS_TRY(mark_file(graph, source->path, *location, gs_map_get(&source->external_files, *location), err));
  return GS_OK;
}

static gs_status bind_updates(gs_graph *graph, Onnx__Pair *const *pairs, size_t count, gs_error *err) {
  for (size_t i = 0; i < count; i++)
    GS_TRY(gs_graph_set_update(graph, gs_onnx_text(pairs[i]->key), gs_onnx_text(pairs[i]->value), err));
  return gs_graph_finish(graph, err);
}

static void *joined(gs_arena *arena, const void *a, size_t a_count, const void *b, size_t b_count) {
  void **list = arena->failed ? NULL : GS_ARENA_NEW(arena, void *, a_count + b_count);
  if (list && a_count) memcpy(list, a, a_count * sizeof *list);
  if (list && b_count) memcpy(list + a_count, b, b_count * sizeof *list);
  return list;
}

#define JOIN(graph, other, field)                                                                     \
  ((graph).field = joined(arena, (other).field, (other).n_##field, (graph).field, (graph).n_##field), \
   (graph).n_##field += (other).n_##field)

static gs_status add_training(gs_onnx_source *source, size_t index, gs_onnx_roots *roots, gs_error *err) {
  const Onnx__Model *model = source->message;
  const Onnx__Training *training = model->trainings[index];
  gs_arena *arena = &source->arena;
  const char *suffix = model->n_trainings > 1 ? gs_arena_format(arena, "_%zu", index) : "";
  Onnx__Graph step = training->algorithm ? *training->algorithm : (Onnx__Graph){0};
  Onnx__Graph start = training->initialization ? *training->initialization : (Onnx__Graph){0};
  JOIN(step, *model->graph, nodes);
  JOIN(step, *model->graph, initializers);
  JOIN(step, *model->graph, sparse_initializers);
  JOIN(step, *model->graph, inputs);
  JOIN(step, *model->graph, outputs);
  JOIN(step, *model->graph, declarations);
  JOIN(start, step, initializers);
  if (arena->failed) return gs_out_of_memory(err);

  if (training->n_first_values) {
    GS_TRY(add_root(source, &start, gs_arena_format(arena, "initialization%s", suffix), true, roots, err));
    GS_TRY(bind_updates(roots->items[roots->count - 1].graph, training->first_values,
                        training->n_first_values, err));
  }
  if (!training->algorithm) return GS_OK;
  GS_TRY(add_root(source, &step, gs_arena_format(arena, "training%s", suffix), false, roots, err));
  return bind_updates(roots->items[roots->count - 1].graph, training->updates, training->n_updates, err);
}

static gs_status add_roots(gs_onnx_source *source, const char *name, bool with_training, gs_onnx_roots *roots,
                           gs_error *err) {
  const Onnx__Model *model = source->message;
  for (size_t i = 0; with_training && i < model->n_trainings; i++)
    GS_TRY(add_training(source, i, roots, err));
  GS_EACH (root, *roots)
    if (!strcmp(root->graph->name, name)) name = "inference";
  GS_TRY(add_root(source, model->graph, name, false, roots, err));
  for (size_t i = 0; roots->count > 1 && i < roots->count; i++)
    GS_EACH (value, roots->items[i].graph->values) value->shared = gs_value_is_initializer(value);
  return GS_OK;
}

static gs_status load(gs_file *content, const char *path, const char *name, bool with_training,
                      gs_onnx_roots *out_roots, gs_error *err) {
  gs_onnx_source source;
  *out_roots = (gs_onnx_roots){0};
  gs_status status = open_model(&source, path, content, err);
  if (status == GS_OK) status = add_roots(&source, name, with_training, out_roots, err);
  GS_EACH (location, source.locations) {
    const gs_file *file = gs_map_get(&source.external_files, *location);
    if (status == GS_OK && content && file->modified_ns > content->modified_ns)
      status = gs_fail(err, GS_FAILED_PRECONDITION, "%s has been written to since", *location);
  }
  gs_onnx_source_close(&source);
  if (status != GS_OK) gs_error_prefix(err, "%s", path);
  return status;
}

gs_status gs_onnx_load_roots(const char *path, const char *name, gs_onnx_roots *out_roots, gs_error *err) {
  return load(NULL, path, name, true, out_roots, err);
}

gs_status gs_onnx_load(const char *path, const char *name, gs_graph **out_graph, gs_error *err) {
  return gs_onnx_load_from(NULL, path, name, out_graph, err);
}

gs_status gs_onnx_load_from(gs_file *content, const char *path, const char *name, gs_graph **out_graph,
                            gs_error *err) {
  gs_onnx_roots roots;
  gs_status status = load(content, path, name, false, &roots, err);
  GS_EACH (root, roots) {
    if (status == GS_OK)
      *out_graph = root->graph;
    else
      gs_graph_destroy(root->graph);
  }
  gs_vector_free(&roots);
  return status;
}
