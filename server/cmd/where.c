#include "cmd/commands.h"
#include "cmd/remote.h"
#include "cmd/report.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_target *target;
  GS_TRY(gs_ask(call, "GetTarget", &GS_PB(target_request, .target = gs_target_flag(call)), &target, err));
  GS_TRY(gs_report_outcome(call, &GS_PB(outcome, .target = target), err));
  const gs_pb_position *position = target->stop ? target->stop->position : NULL;
  for (size_t i = 1; !call->json && position && i < position->n_source; i++)
    gs_show_source("  ", position->source[i]);
  return GS_OK;
}

const gs_command gs_command_where = {
    .name = "where",
    .summary = "show the target's position and its source lines",
    .example = "where",
    .flags = {gs_target_flags},
    .run = run,
};
