#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  if (!gs_flag_given(call, "step")) return gs_usage(call, err, "say where to go: --step N");
  gs_pb_travel_request request = GS_PB(travel_request, .mode = GS_TRAVEL_MODE(STEP));
  GS_TRY(gs_flag_integer(call, "step", 0, INT64_MAX, &request.step, err));
  return gs_ask_to_travel(call, request, err);
}

static const gs_flag flags[] = {{"step", "N", "the step to go to the start of"}, {0}};

const gs_command gs_command_goto = {
    .name = "goto",
    .summary = "go to a step, behind or ahead",
    .example = "goto --step 700",
    .flags = {flags, gs_target_flags},
    .run = run,
};
