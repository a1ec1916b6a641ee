#include <inttypes.h>

#include "base/text.h"
#include "cmd/commands.h"
#include "cmd/remote.h"
#include "cmd/report.h"

static void add_row(gs_table *table, const gs_pb_target *target) {
  gs_style style = target->state == GS_STATE(RUNNING) ? GS_GOOD
                   : target->state == GS_STATE(ENDED) ? GS_FAINT
                                                      : GS_WARNING;
  char roots[128] = "";
  for (size_t i = 0; i < target->n_roots; i++) gs_append_item(roots, sizeof roots, target->roots[i]);
  gs_cell(table, GS_NAME, "%s", target->name);
  gs_cell(table, style, "%s", gs_state_name(target));
  gs_cell(table, GS_PLAIN, "%s", roots);
  const gs_pb_position *at = target->position;
  if (target->end)
    gs_cell(table, GS_PLAIN, "after %s", gs_amount((uint64_t)target->end->steps, "full step").text);
  else if (at && target->stop)
    gs_cell(table, GS_PLAIN, "step %" PRId64 ", %s, %s (%s)", at->step, at->root, at->node,
            target->stop->reason);
  else if (at)
    gs_cell(table, GS_PLAIN, "step %" PRId64, at->step);
  gs_end_row(table);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_target_list *list;
  GS_TRY(gs_ask(call, "ListTargets", &GS_PB(empty, ), &list, err));
  gs_table table = {0};
  if (!call->json)
    gs_headings(&table, list->n_targets ? "TARGET|STATE|ROOTS|POSITION" : "No target has attached.");
  for (size_t i = 0; i < list->n_targets; i++)
    if (call->json)
      gs_json_print(gs_json_target(list->targets[i]));
    else
      add_row(&table, list->targets[i]);
  gs_table_print(&table);
  return GS_OK;
}

const gs_command gs_command_targets = {
    .name = "targets",
    .summary = "list the targets, live and gone",
    .example = "targets",
    .flags = {gs_server_flags},
    .run = run,
};
