// What users type: the text is tried as a watch on a running program, as a breakpoint, and as a slice.
#include <assert.h>
#include <string.h>

#include "base/clock.h"
#include "debug/match.h"
#include "fuzz/fuzz.h"
#include "fuzz/trial.h"
#include "tensor/slice.h"

static gs_program *program;
static gs_tensor *cube;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  (void)count, (void)arguments;
  gs_error err;
  bool failed = trial_load("program.json", &program, &err) ||
                gs_tensor_from(GS_FLOAT32, GS_SHAPE(2, 3, 4), (float[24]){0}, &cube, &err);
  assert(!failed);
  return 0;
}

static void try_watch(const char *text, const gs_graph *graph) {
  gs_error err;
  gs_watch *watch;
  gs_span where = {0};
  if (gs_watch_parse(text, &watch, &where, &err) != GS_OK) {
    assert(where.offset + where.length <= strlen(text));
    return;
  }
  gs_watch_count_matches(watch, &graph, 1, &err);
  gs_watch_destroy(watch);
  gs_status status = trial_run(&(trial){.watch = text, .patience_ns = 60 * GS_NS_PER_S}, program, &err);
  assert(status == GS_OK);
}

static void try_breakpoint(const char *glob, const char *condition, const gs_graph *graph) {
  gs_error err;
  gs_breakpoint *breakpoint;
  if (gs_breakpoint_parse(glob, condition, "", 0, &breakpoint, &err) != GS_OK) return;
  gs_breakpoint_count_matches(breakpoint, &graph, 1, &err);
  gs_breakpoint_destroy(breakpoint);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size);
  const gs_graph *graph = program->roots.items[0].graph;
  try_watch(text, graph);
  try_breakpoint(text, "", graph);
  try_breakpoint("**", text, graph);
  gs_tensor *part;
  if (gs_tensor_slice(cube, text, &part, &(gs_error){0}) == GS_OK) {
    assert(part->count <= cube->count);
    gs_tensor_release(part);
  }
  free(text);
  return 0;
}
