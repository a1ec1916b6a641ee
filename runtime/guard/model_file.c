#include "guard/model_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "onnx/onnx.h"

// A colon parts a root from its tensor, and a space ends a name in a watch.
static const char *root_name(gs_arena *arena, const char *path) {
  char *name = gs_arena_format(arena, "%.*s", (int)gs_path_stem_length(path), gs_path_last_part(path));
  for (char *at = name; at && (at = strpbrk(at, ": \t\n"));) *at = '_';
  if (name) gs_utf8_sanitize(name, strlen(name));
  return name;
}

static void fill(gs_model_file *file, const gs_model_source *source) {
  static atomic_uint_fast64_t serial;
  gs_arena *arena = &file->arena;
  gs_model_source *own = &file->source;
  gs_error why;
  const char **outputs = GS_ARENA_NEW(arena, const char *, source->output_count);
  for (size_t i = 0; outputs && i < source->output_count; i++)
    outputs[i] = gs_arena_string(arena, source->outputs[i]);
  own->outputs = outputs;
  file->held_ns = (int64_t)(gs_unix_time_s() * GS_NS_PER_S);
  own->path = source->path ? gs_arena_string(arena, source->path) : NULL;
  own->obstacle = source->obstacle ? gs_arena_string(arena, source->obstacle) : NULL;
  file->name = own->path ? root_name(arena, own->path) : "model";
  if (own->path && gs_file_map(own->path, &file->mapping, &why) != GS_OK)
    own->obstacle = gs_arena_format(arena, "%s: %s", own->path, why.message);
  if (own->path) file->mark = gs_file_mark_of(own->path);
  file->key = own->path && !own->obstacle
                  ? gs_arena_format(arena, "%s %" PRIu64 " %" PRIu64 " %" PRId64, own->path, file->mark.inode,
                                    file->mark.size, file->mark.modified_ns)
                  : gs_arena_format(arena, "%" PRIuFAST64, atomic_fetch_add(&serial, 1));
}

gs_status gs_model_file_hold(const gs_model_source *source, gs_model_file **out_file, gs_error *err) {
  gs_model_file *file = malloc(sizeof *file);
  if (!file) return gs_out_of_memory(err);
  *file = (gs_model_file){.source = *source};
  fill(file, source);
  if (!file->arena.failed) return *out_file = file, GS_OK;
  gs_model_file_destroy(file);
  return gs_out_of_memory(err);
}

void gs_model_file_destroy(gs_model_file *file) {
  if (!file) return;
  gs_file_release(file->mapping);
  gs_arena_free(&file->arena);
  free(file);
}

gs_status gs_model_file_load(const gs_model_file *file, const char *name, gs_graph **out_graph,
                             gs_error *err) {
  const gs_model_source *source = &file->source;
  if (source->obstacle) return gs_fail(err, GS_FAILED_PRECONDITION, "%s", source->obstacle);
  if (source->path && gs_file_mark_is_stale(&file->mark, true))
    return gs_fail(err, GS_FAILED_PRECONDITION, "%s has been written to since it was loaded", source->path);
  gs_file *copy;
  GS_TRY(source->path ? gs_file_of_bytes(file->mapping->bytes, file->mapping->size, &copy, err)
                      : gs_file_of_bytes(source->bytes, source->size, &copy, err));
  copy->modified_ns = file->held_ns;
  gs_status status = gs_onnx_load_from(copy, source->path ? source->path : name, name, out_graph, err);
  gs_file_release(copy);
  return status;
}

static gs_status outline(const gs_model_source *source, gs_graph *graph, gs_error *err) {
  gs_ids outputs = {GS_ARENA_NEW(&graph->arena, gs_id, source->output_count), 0};
  for (size_t i = 0; i < source->output_count; i++) {
    gs_value value = {gs_arena_string(&graph->arena, source->outputs[i]), GS_ACTIVATION, .update = GS_NONE};
    if (graph->arena.failed) return gs_out_of_memory(err);
    if (gs_graph_find_value(graph, value.name) != GS_NONE) continue;
    outputs.items[outputs.count++] = (gs_id)graph->values.count;
    GS_TRY(gs_graph_add_value(graph, &value, err));
  }
  GS_TRY(gs_graph_add_block(graph, &(gs_block){GS_NONE, "", .outputs = outputs}, err));
  GS_TRY(gs_graph_add_node(graph, &(gs_node){"model", "Model", "graphstep", "", .outputs = outputs}, err));
  return gs_graph_finish(graph, err);
}

gs_status gs_model_file_outline(const gs_model_file *file, const char *name, gs_graph **out_graph,
                                gs_error *err) {
  gs_graph *graph;
  GS_TRY(gs_graph_create(name, &graph, err));
  gs_status status = outline(&file->source, graph, err);
  if (status == GS_OK)
    *out_graph = graph;
  else
    gs_graph_destroy(graph);
  return status;
}
