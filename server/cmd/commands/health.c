#include <string.h>

#include "base/text.h"
#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"
#include "cmd/health/tiles.h"

static gs_status open_record(gs_invocation *call, char *target, gs_run_health *out_run, gs_error *err) {
  GS_TRY(gs_run_health_open(call, target, out_run, err));
  for (gs_health_kind kind = 0; kind < GS_HEALTH_KINDS; kind++)
    if (out_run->extents[kind]) return GS_OK;
  return gs_fail(err, GS_NOT_FOUND, "target '%s' has recorded no %s%s", out_run->name,
                 gs_flag_text(call, "of", "health"),
                 gs_flag_given(call, "from") || gs_flag_given(call, "to") ? " in those steps" : "");
}

static gs_status run(gs_invocation *call, gs_error *err) {
  char *against = gs_flag_text(call, "against", NULL), *output = gs_flag_text(call, "output", NULL), *end;
  const char *text = gs_flag_text(call, "rtol", "0");
  double tolerance = strtod(text, &end);
  if (end == text || *end || !(tolerance >= 0 && tolerance < 1))
    return gs_usage(call, err, "--rtol takes a number from 0 to below 1, not '%s'", text);
  if (output && (against || !(gs_ends_with(output, ".csv") || gs_ends_with(output, ".npz"))))
    return gs_usage(call, err, "--output writes one target's record, to a .csv or an .npz file");
  gs_run_health own, other;
  if (against) GS_TRY(open_record(call, against, &other, err));
  GS_TRY(open_record(call, gs_target_flag(call), &own, err));
  if (against && !strcmp(own.id, other.id))
    return gs_usage(call, err, "both are '%s'; name the other run with --target", own.name);
  if (against) return gs_compare_health(&own, &other, tolerance, err);
  return output ? gs_export_health(&own, output, err) : gs_show_health(&own, err);
}

static const gs_flag flags[] = {
    {"of", "KIND", "only this, such as loss, learning_rate, gradient_norm, update_ratio or output_rms"},
    {"from", "STEP", "the first step"},
    {"to", "STEP", "the last step"},
    {"all", NULL, "show every parameter or module, and not only those that stand out"},
    {"output", "FILE", "write every value to a .csv or .npz"},
    {"against", "TARGET", "name the first step and tensor at which the two runs part"},
    {"rtol", "NUMBER", "with --against, the relative difference that still agrees (default: 0)"},
    {0},
};

const gs_command gs_command_health = {
    .name = "health",
    .operands = "",
    .summary = "show how training has gone: the loss, and each layer's gradients, weights and outputs",
    .example = "health --against yesterday",
    .flags = {flags, gs_target_flags},
    .run = run,
};
