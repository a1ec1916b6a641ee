#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) { return gs_ask_for_outcome(call, "Pause", err); }

const gs_command gs_command_pause = {
    .name = "pause",
    .summary = "stop before the next node",
    .example = "pause",
    .flags = {gs_target_flags},
    .run = run,
};
