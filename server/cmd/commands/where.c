#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/client/roster.h"
#include "cmd/commands/commands.h"
#include "rpc/unchecked_set.h"

// Leaves the ranks of the target's job in the list, and adds what they have left unchecked to the set.
static void keep_ranks(gs_pb_target_list *list, const gs_pb_target *target, gs_unchecked_set *unchecked) {
  size_t count = 0;
  for (size_t i = 0; i < list->n_targets; i++) {
    gs_pb_target *rank = list->targets[i];
    if (!gs_share_a_job(rank, target)) continue;
    list->targets[count++] = rank;
    for (size_t k = 0; k < rank->n_unchecked; k++) gs_unchecked_set_add(unchecked, rank->unchecked[k]);
  }
  list->n_targets = count;
}

static gs_status show_target(const gs_invocation *call, const gs_pb_outcome *outcome, gs_error *err) {
  const gs_pb_target *target = outcome->target;
  if (target->state == GS_STATE(LOST) && !call->json) gs_show_position("", "Last seen at", target->position);
  GS_TRY(gs_report_outcome(call, outcome, err));
  const gs_pb_position *position = target->stop ? target->stop->position : NULL;
  for (size_t i = 1; !call->json && position && i < position->n_source; i++)
    gs_show_source("  ", position->source[i]);
  if (target->member && !call->json) gs_newline();
  return GS_OK;
}

static gs_status show_job(gs_invocation *call, gs_pb_target *target, gs_error *err) {
  gs_pb_target_list *list;
  GS_TRY(gs_ask(call, "ListTargets", &GS_PB(empty, ), &list, err));
  gs_unchecked_set unchecked = {0};
  keep_ranks(list, target, &unchecked);
  gs_status status = GS_OK;
  if (target->state == GS_STATE(RUNNING))  // the roster says the rest
    gs_report_unchecked(call, unchecked.items, unchecked.count);
  else
    status = show_target(
        call, &GS_PB(outcome, .target = target, .n_unchecked = unchecked.count, .unchecked = unchecked.items),
        err);
  if (status == GS_OK) gs_report_roster(call, list->targets, list->n_targets);
  gs_unchecked_set_free(&unchecked);
  return status;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_target *target;
  GS_TRY(gs_ask(call, "GetTarget", &GS_PB(target_request, .target = gs_target_flag(call)), &target, err));
  if (target->member) return show_job(call, target, err);
  return show_target(
      call,
      &GS_PB(outcome, .target = target, .n_unchecked = target->n_unchecked, .unchecked = target->unchecked),
      err);
}

const gs_command gs_command_where = {
    .name = "where",
    .summary = "show the target's position and source lines, and how its other ranks stand",
    .example = "where",
    .flags = {gs_target_flags},
    .run = run,
};
