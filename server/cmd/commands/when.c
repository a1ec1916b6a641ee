#include "cmd/client/progress.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_search_request request = GS_PB(search_request, .target = gs_target_flag(call));
  GS_TRY(gs_operands_join(call, 0, &request.watch, err));
  gs_pb_search_result *result;
  GS_TRY(gs_ask_patiently(call, "Search", &request, &result, err));
  if (result->hit)
    gs_report_hit(call, result->hit);
  else if (call->json)
    gs_emit("never", "s:o", "watch", gs_json_text(request.watch));
  else
    gs_line(GS_PLAIN, "'%s' has not held so far.", request.watch);
  return GS_OK;
}

const gs_command gs_command_when = {
    .name = "when",
    .operands = "WATCH",
    .least_operands = 1,
    .most_operands = GS_ANY_NUMBER,
    .summary = "find when a watch first held, by running the past again",
    .example = "when 'absmax > 100 kind parameter'",
    .flags = {gs_target_flags},
    .run = run,
};
