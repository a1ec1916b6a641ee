#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"

// In the order of the API's modes, from GS_TRAVEL_MODE(BACK_STEPS) on.
static const gs_flag flags[] = {
    {"steps", "N", "go to the start of the step that is N behind, or of the first; 0 is this one"},
    {"hit", NULL, "go to the previous hit"},
    {"write", "PARAMETER", "go to the node that made the parameter's last value"},
    {0},
};

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_travel_request request =
      GS_PB(travel_request, .mode = GS_TRAVEL_MODE(BACK), .parameter = gs_flag_text(call, "write", ""));
  for (unsigned i = 0; flags[i].name; i++) {
    if (!gs_flag_given(call, flags[i].name)) continue;
    if (request.mode != GS_TRAVEL_MODE(BACK))
      return gs_usage(call, err, "give only one of --steps, --hit and --write");
    request.mode = GS_TRAVEL_MODE(BACK_STEPS) + i;
  }
  GS_TRY(gs_flag_integer(call, "steps", 0, INT64_MAX, &request.step, err));
  return gs_ask_to_travel(call, request, err);
}

const gs_command gs_command_back = {
    .name = "back",
    .summary = "go back one node, or as far as a flag says",
    .example = "back --steps 100",
    .flags = {flags, gs_target_flags},
    .run = run,
};
