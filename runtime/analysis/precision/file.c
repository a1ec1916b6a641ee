// The converted model's file: written, read back and run before it is put in its place.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/precision/state.h"
#include "base/path.h"
#include "onnx/onnx.h"
#include "onnx/write.h"

static gs_status write_and_run(gs_root_study *s, const char *path) {
  gs_graph *graph;
  GS_TRY(gs_convert_unkept(s, &graph));
  gs_status status = gs_onnx_save(graph, s->graph->files.items->path, path, s->err);
  gs_graph_destroy(graph);
  GS_TRY(status);
  GS_TRY(gs_onnx_load(path, s->graph->name, &graph, s->err));
  status = gs_check_graph(s, graph);
  GS_EACH (file, graph->files) s->result->file_bytes += file->size;
  gs_graph_destroy(graph);
  return status;
}

static gs_status cannot_write(const gs_root_study *s, const char *path) {
  return gs_fail(s->err, GS_FAILED_PRECONDITION, "cannot write %s: %s", path, strerror(errno));
}

// It is written and run in a folder of its own, so that nothing appears, or is replaced, unless it has
// passed.
gs_status gs_write_model(gs_root_study *s, const char *path) {
  const char *name = gs_path_last_part(path);
  char *folder = gs_arena_format(s->arena, "%.*s.graphstep-XXXXXX", (int)(name - path), path);
  if (!folder) return gs_out_of_memory(s->err);
  if (!mkdtemp(folder)) return cannot_write(s, path);
  const char *drafts[] = {gs_arena_format(s->arena, "%s/%s" GS_ONNX_DATA_ENDING, folder, name),
                          gs_arena_format(s->arena, "%s/%s", folder, name)},
             *finals[] = {gs_arena_format(s->arena, "%s" GS_ONNX_DATA_ENDING, path), path};
  gs_status status = s->arena->failed ? gs_out_of_memory(s->err) : write_and_run(s, drafts[1]);
  bool has_passed = s->result->error_with_kept <= s->options->tolerance;
  for (size_t i = 0; i < GS_COUNT(drafts) && drafts[i]; i++) {
    if (status == GS_OK && has_passed && rename(drafts[i], finals[i]) && errno != ENOENT)
      status = cannot_write(s, finals[i]);
    unlink(drafts[i]);
  }
  rmdir(folder);
  if (has_passed) s->result->file = gs_arena_string(s->arena, path);
  return status;
}

// With several roots, "half.onnx" becomes "half.ROOT.onnx".
gs_status gs_choose_path(const gs_root_study *s, const char **out_path) {
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(s->debugger, &count);
  const char *path = s->options->output, *ending = gs_path_last_part(path) + gs_path_stem_length(path);
  char *own = gs_arena_alloc(s->arena, strlen(path) + strlen(s->graph->name) + 2, 1);
  if (!own) return gs_out_of_memory(s->err);
  int start = (int)(ending - path);
  sprintf(own, "%.*s%s%s%s", start, path, count > 1 ? "." : "", count > 1 ? s->graph->name : "", ending);
  for (char *slash; (slash = strchr(own + start, '/'));) *slash = '_';
  *out_path = own;
  struct stat target, source;
  if (stat(own, &target)) return GS_OK;
  if (!S_ISREG(target.st_mode))
    return gs_fail(s->err, GS_FAILED_PRECONDITION, "cannot write %s: it is not a plain file", own);
  for (size_t i = 0; i < count; i++)
    GS_EACH (file, roots[i]->files)
      if (!stat(file->path, &source) && source.st_dev == target.st_dev && source.st_ino == target.st_ino)
        return gs_fail(s->err, GS_FAILED_PRECONDITION,
                       "cannot write %s: it is the model that is being converted", own);
  return GS_OK;
}
