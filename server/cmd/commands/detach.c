#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) { return gs_ask_for_outcome(call, "Detach", err); }

const gs_command gs_command_detach = {
    .name = "detach",
    .summary = "let the target run on without the server",
    .example = "detach",
    .flags = {gs_target_flags},
    .run = run,
};
