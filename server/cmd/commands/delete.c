#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"

// It cannot be undone, so it has no default.
static gs_status run(gs_invocation *call, gs_error *err) {
  char *name = call->operands.count ? (char *)call->operands.items[0] : gs_flag_text(call, "target", "");
  if (!*name) return gs_usage(call, err, "say which target to delete; 'graphstep targets' lists them");
  gs_pb_target_list *list;
  GS_TRY(gs_ask(call, "DeleteTarget", &GS_PB(target_request, .target = name), &list, err));
  for (size_t i = 0; i < list->n_targets; i++) {
    const gs_pb_target *target = list->targets[i];
    if (call->json)
      gs_emit("deleted", "s:s s:s", "name", target->name, "id", target->id);
    else
      gs_line(GS_PLAIN, "Deleted %s, with %s and %s", target->name, gs_amount(target->hits, "hit").text,
              gs_amount(target->kept_tensors, "kept tensor").text);
  }
  return GS_OK;
}

const gs_command gs_command_delete = {
    .name = "delete",
    .operands = "[TARGET]",
    .most_operands = 1,
    .summary = "delete a target that has ended or is lost, with all that is kept of it",
    .example = "delete gan",
    .flags = {gs_target_flags},
    .run = run,
};
