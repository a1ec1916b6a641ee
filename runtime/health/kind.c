#include "health/kind.h"

#include <string.h>

#include "base/text.h"

const char *const gs_health_kind_names[GS_HEALTH_KINDS] = {
    "loss",        "learning_rate", "loss_scale", "step_time",  "gradient_norm",
    "weight_norm", "update_ratio",  "output_rms", "dead_share", "saturated_share"};

gs_status gs_health_kind_named(const char *name, gs_health_kind *out_kind, gs_error *err) {
  char known[200] = "";
  for (*out_kind = 0; *out_kind < GS_HEALTH_KINDS; ++*out_kind) {
    if (!strcmp(name, gs_health_kind_names[*out_kind])) return GS_OK;
    gs_append_item(known, sizeof known, gs_health_kind_names[*out_kind]);
  }
  return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' is not recorded; the kinds are %s", name, known);
}
