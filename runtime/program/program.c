#include "program/program.h"

#include "base/path.h"

#include "onnx/onnx.h"
#include "program/program_file.h"

gs_status gs_program_add_root(gs_program *program, gs_graph *graph, const char *path, gs_error *err) {
  size_t most_inputs = graph->blocks.items[0].inputs.count;
  GS_EACH (value, graph->values) most_inputs += value->input_type != NULL;
  gs_feed *feeds = GS_ARENA_NEW(&program->arena, gs_feed, most_inputs);
  if (feeds && gs_vector_push(&program->roots,
                              (gs_program_root){.graph = graph, .path = path, .every = 1, .feeds = feeds}))
    return GS_OK;
  gs_graph_destroy(graph);
  return gs_out_of_memory(err);
}

const char *gs_program_stem(gs_program *program, const char *path) {
  return gs_arena_text(&program->arena, gs_path_last_part(path), gs_path_stem_length(path));
}

static gs_status read_model(gs_program *program, gs_error *err) {
  gs_onnx_roots roots;
  gs_status status = gs_onnx_load_roots(program->path, program->name, &roots, err);
  GS_EACH (root, roots) {
    if (status != GS_OK)
      gs_graph_destroy(root->graph);
    else if ((status = gs_program_add_root(program, root->graph, program->path, err)) == GS_OK)
      program->roots.items[program->roots.count - 1].once = root->once;
  }
  gs_vector_free(&roots);
  return status;
}

// A shared parameter is `updated` in every root if any root assigns to it.
static gs_status mark_updated(gs_program *program, gs_error *err) {
  gs_map updated = {0};
  bool ok = true;
  GS_EACH (root, program->roots)
    GS_EACH (id, root->graph->updated) {
      gs_value *value = &root->graph->values.items[*id];

      ok = ok && (!value->shared || gs_map_put(&updated, value->name, value));
    }
  GS_EACH (root, program->roots)
    GS_EACH (value, root->graph->values) value->updated |= value->shared && gs_map_get(&updated, value->name);
  gs_map_free(&updated);
  return ok ? GS_OK : gs_out_of_memory(err);
}

static gs_status load(gs_program *program, const char *path, gs_error *err) {
  program->path = gs_arena_copy(&program->arena, path, strlen(path) + 1, 1);
  program->name = gs_program_stem(program, path);
  program->steps = 1;
  if (program->arena.failed) return gs_out_of_memory(err);
  const char *ending = strrchr(path, '.');
  GS_TRY(ending && !strcasecmp(ending, ".json") ? gs_program_read_file(program, err)
                                                : read_model(program, err));
  return mark_updated(program, err);
}

gs_status gs_program_load(const char *path, gs_program **out_program, gs_error *err) {
  gs_program *program = calloc(1, sizeof *program);
  gs_status status = program ? load(program, path, err) : gs_out_of_memory(err);
  if (status == GS_OK)
    *out_program = program;
  else
    gs_program_destroy(program);
  return status;
}

void gs_program_destroy(gs_program *program) {
  if (!program) return;
  GS_EACH (root, program->roots) {
    for (size_t i = 0; i < root->graph->blocks.items[0].inputs.count; i++)
      gs_tensor_release(root->feeds[i].tensor);
    gs_graph_destroy(root->graph);
  }
  gs_vector_free(&program->roots);
  gs_vector_free(&program->notes);
  gs_map_free(&program->dims);
  gs_arena_free(&program->arena);
  free(program);
}
