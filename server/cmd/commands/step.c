#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"

// In the order of the API's modes, from GS_MODE(INTO) on.
static const gs_flag flags[] = {
    {"into", NULL, "enter the node's branch, loop body or function"},
    {"out", NULL, "leave the enclosing If, Loop, Scan or function"},
    {"root", NULL, "run to the start of the next run, of whichever root"},
    {"steps", "N", "run to the start of the step that is N ahead"},
    {"to", "NODE", "run to a node; ROOT:NODE picks the root"},
    {0},
};

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_resume_request request =
      GS_PB(resume_request, .mode = GS_MODE(OVER), .node = gs_flag_text(call, "to", ""));
  for (unsigned i = 0; flags[i].name; i++) {
    if (!gs_flag_given(call, flags[i].name)) continue;
    if (request.mode != GS_MODE(OVER))
      return gs_usage(call, err, "give only one of --into, --out, --root, --steps and --to");
    request.mode = GS_MODE(INTO) + i;
  }
  GS_TRY(gs_flag_integer(call, "steps", 1, INT64_MAX, &request.steps, err));
  return gs_ask_to_resume(call, request, err);
}

const gs_command gs_command_step = {
    .name = "step",
    .summary = "run one node, or as far as a flag says",
    .example = "step --steps 100",
    .flags = {flags, gs_target_flags},
    .run = run,
};
