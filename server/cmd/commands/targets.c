#include "base/terminal.h"
#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/client/roster.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_target_list *list;
  GS_TRY(gs_ask(call, "ListTargets", &GS_PB(empty, ), &list, err));
  gs_report_roster(call, list->targets, list->n_targets);
  for (size_t i = 0; i < list->n_notices; i++)
    gs_note(GS_WARNING, "server", "%s: %s", gs_phrase_time(list->notices[i]->time).text,
            list->notices[i]->text);
  if (list->skipped_events)
    gs_note(GS_FAINT, "note", "clients were sent snapshots in place of %s",
            gs_amount(list->skipped_events, "event").text);
  return GS_OK;
}

const gs_command gs_command_targets = {
    .name = "targets",
    .summary = "list everyone's targets, live and gone",
    .example = "targets",
    .flags = {gs_server_flags},
    .run = run,
};
