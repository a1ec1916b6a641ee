#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) { return gs_ask_for_outcome(call, "Kill", err); }

const gs_command gs_command_kill = {
    .name = "kill",
    .summary = "end the target",
    .example = "kill --target gan",
    .flags = {gs_target_flags},
    .run = run,
};
