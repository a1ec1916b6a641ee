#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/terminal.h"
#include "cmd/commands/commands.h"
#include "cmd/service/service.h"
#include "report/json.h"

#define DEMO "examples/gan/gan.json"

// From the executable's folder: where it is installed, and where it was built.
static const char *const places[] = {"../share/graphstep/" DEMO, DEMO};

static gs_status find_demo(gs_arena *arena, char found[PATH_MAX], gs_error *err) {
  char folder[PATH_MAX];
  if (!realpath("/proc/self/exe", folder))
    return gs_fail(err, GS_NOT_FOUND, "cannot find the demo without /proc");
  *strrchr(folder, '/') = '\0';
  for (size_t i = 0; i < GS_COUNT(places); i++) {
    const char *path = gs_arena_format(arena, "%s/%s", folder, places[i]);
    if (!path) return gs_out_of_memory(err);
    if (realpath(path, found)) return GS_OK;
  }
  return gs_fail(err, GS_NOT_FOUND, "the demo is not installed: there is no %s/%s", folder, *places);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  char path[PATH_MAX];
  GS_TRY(find_demo(&call->arena, path, err));
  if (!gs_flag_given(call, "path"))
    return gs_vector_push(&call->operands, path) ? gs_command_debug.run(call, err) : gs_out_of_memory(err);
  if (call->json)
    gs_emit("demo", "s:s", "path", path);
  else
    gs_line(GS_PLAIN, "%s", path);
  return GS_OK;
}

static const gs_flag flags[] = {{"no-browser", NULL, "only print the address"},
                                {"path", NULL, "only print the path of its program file"},
                                {0}};

const gs_command gs_command_demo = {
    .name = "demo",
    .operands = "",
    .summary = "debug a small GAN that goes NaN, in the browser",
    .example = "demo",
    .flags = {gs_service_flags, flags},
    .run = run,
};
