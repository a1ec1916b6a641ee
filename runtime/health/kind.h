// What a health record measures. Any thread may use this.
#ifndef GS_HEALTH_KIND_H
#define GS_HEALTH_KIND_H

#include "base/status.h"

// These numbers are in users' files, so they never change.
typedef enum gs_health_kind {
  // Of the job. A series' name tells several apart, such as a GAN's two losses.
  GS_HEALTH_LOSS,
  GS_HEALTH_LEARNING_RATE,
  GS_HEALTH_LOSS_SCALE,
  GS_HEALTH_STEP_TIME,  // in seconds
  // Of each parameter. The norms are Euclidean.
  GS_HEALTH_GRADIENT_NORM,
  GS_HEALTH_WEIGHT_NORM,
  GS_HEALTH_UPDATE_RATIO,  // the norm of the step's change, over that of the weights before it
  // Of each module's output.
  GS_HEALTH_OUTPUT_RMS,
  GS_HEALTH_DEAD_SHARE,
  GS_HEALTH_SATURATED_SHARE,
  GS_HEALTH_KINDS
} gs_health_kind;

extern const char *const gs_health_kind_names[GS_HEALTH_KINDS];  // "loss", "gradient_norm", ...

gs_status gs_health_kind_named(const char *name, gs_health_kind *out_kind, gs_error *err);

#endif
