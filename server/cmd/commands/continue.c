#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  return gs_ask_to_resume(call, GS_PB(resume_request, .mode = GS_MODE(CONTINUE)), err);
}

static const gs_flag flags[] = {{"no-wait", NULL, "return as soon as it runs"}, {0}};

const gs_command gs_command_continue = {
    .name = "continue",
    .summary = "run to the next stop or the end",
    .example = "continue",
    .flags = {flags, gs_target_flags},
    .run = run,
};
