#include <time.h>

#include "base/terminal.h"
#include "cmd/client/remote.h"
#include "cmd/client/roster.h"
#include "cmd/commands/commands.h"

static void show_notice(const gs_pb_notice *notice) {
  char when[32] = "";
  struct tm local;
  if (localtime_r(&(time_t){(time_t)notice->time}, &local)) strftime(when, sizeof when, "%F %R", &local);
  gs_note(GS_WARNING, "server", "%s: %s", when, notice->text);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_target_list *list;
  GS_TRY(gs_ask(call, "ListTargets", &GS_PB(empty, ), &list, err));
  gs_report_roster(call, list->targets, list->n_targets);
  for (size_t i = 0; i < list->n_notices; i++) show_notice(list->notices[i]);
  if (list->skipped_events)
    gs_note(GS_FAINT, "note", "clients were sent snapshots in place of %s",
            gs_amount(list->skipped_events, "event").text);
  return GS_OK;
}

const gs_command gs_command_targets = {
    .name = "targets",
    .summary = "list the targets, live and gone",
    .example = "targets",
    .flags = {gs_server_flags},
    .run = run,
};
