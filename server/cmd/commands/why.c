#include "cmd/client/cause.h"
#include "cmd/client/progress.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_pb_why_request request;
  GS_TRY(gs_read_why_request(call, &request, err));
  gs_pb_cause *cause;
  GS_TRY(gs_ask_patiently(call, "Why", &request, &cause, err));
  gs_report_cause(call, cause);
  return GS_OK;
}

static const gs_flag flags[] = {
    {"all", NULL, "show the whole path, with its elements and the nodes that only copy"}, {0}};

const gs_command gs_command_why = {
    .name = "why",
    .operands = "[TENSOR]",
    .most_operands = 1,
    .summary = "follow a NaN or an infinity back to its origin (default: that of the latest hit)",
    .example = "why train:loss --step 812",
    .flags = {gs_why_flags, flags, gs_target_flags},
    .run = run,
};
