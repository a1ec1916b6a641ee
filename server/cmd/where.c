#include "cmd/commands.h"
#include "cmd/remote.h"
#include "cmd/report.h"
#include "cmd/roster.h"

static gs_status show_ranks(gs_invocation *call, const gs_pb_target *target, gs_error *err) {
  gs_pb_target_list *list;
  GS_TRY(gs_ask(call, "ListTargets", &GS_PB(empty, ), &list, err));
  size_t count = 0;
  for (size_t i = 0; i < list->n_targets; i++) {
    gs_pb_target *other = list->targets[i];
    if (gs_share_a_job(other, target)) list->targets[count++] = other;
  }
  if (!call->json && target->state != GS_STATE(RUNNING)) gs_newline();
  gs_report_roster(call, list->targets, count);
  return GS_OK;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_target *target;
  GS_TRY(gs_ask(call, "GetTarget", &GS_PB(target_request, .target = gs_target_flag(call)), &target, err));
  if (target->state == GS_STATE(LOST) && !call->json) gs_show_position("", "Last seen at", target->position);
  bool roster_says_all = target->member && target->state == GS_STATE(RUNNING);
  if (!roster_says_all) GS_TRY(gs_report_outcome(call, &GS_PB(outcome, .target = target), err));
  const gs_pb_position *position = target->stop ? target->stop->position : NULL;
  for (size_t i = 1; !call->json && position && i < position->n_source; i++)
    gs_show_source("  ", position->source[i]);
  return target->member ? show_ranks(call, target, err) : GS_OK;
}

const gs_command gs_command_where = {
    .name = "where",
    .summary = "show the target's position and source lines, and how its other ranks stand",
    .example = "where",
    .flags = {gs_target_flags},
    .run = run,
};
