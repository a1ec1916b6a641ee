#include "rpc/trend.h"

#include <math.h>

#include "tensor/summary.h"

// Every list in this file is in this order.
const char *const gs_trend_quantity_names[] = {"min", "max", "mean", "std", "rms", "absmax", "zeros"};

gs_trend gs_trend_of(int64_t step, const gs_summary *s) {
  double zeros = s->count ? (double)s->zeros / (double)s->count : NAN;
  double values[] = {s->min, s->max, s->mean, s->std, gs_summary_rms(s), gs_summary_absmax(s), zeros};
  gs_trend trend = {
      .first_step = step, .last_step = step, .samples = 1, .nonfinite = gs_summary_nonfinite(s)};
  for (size_t i = 0; i < GS_TREND_QUANTITIES; i++) trend.ranges[i].low = trend.ranges[i].high = values[i];
  return trend;
}

void gs_trend_merge(gs_trend *trend, const gs_trend *later) {
  trend->last_step = GS_MAX(trend->last_step, later->last_step);
  trend->samples += later->samples;
  trend->nonfinite += later->nonfinite;
  for (size_t i = 0; i < GS_TREND_QUANTITIES; i++) {
    trend->ranges[i].low = fmin(trend->ranges[i].low, later->ranges[i].low);
    trend->ranges[i].high = fmax(trend->ranges[i].high, later->ranges[i].high);
  }
}

gs_pb_history_point *gs_trend_encode(const gs_trend *trend, gs_trend_message *room) {
  gs_pb_range *r = room->ranges;
  for (size_t i = 0; i < GS_TREND_QUANTITIES; i++)
    r[i] = GS_PB(range, .low = trend->ranges[i].low, .high = trend->ranges[i].high);
  room->message = GS_PB(history_point, .first_step = trend->first_step, .last_step = trend->last_step,
                        .samples = trend->samples, .nonfinite = trend->nonfinite, .min = &r[0], .max = &r[1],
                        .mean = &r[2], .std = &r[3], .rms = &r[4], .absmax = &r[5], .zeros = &r[6]);
  return &room->message;
}

gs_trend gs_trend_decode(const gs_pb_history_point *p) {
  const gs_pb_range *ranges[] = {p->min, p->max, p->mean, p->std, p->rms, p->absmax, p->zeros};
  gs_trend trend = {.first_step = p->first_step,
                    .last_step = p->last_step,
                    .samples = p->samples,
                    .nonfinite = p->nonfinite};
  for (size_t i = 0; i < GS_TREND_QUANTITIES; i++) {
    trend.ranges[i].low = ranges[i] ? ranges[i]->low : NAN;
    trend.ranges[i].high = ranges[i] ? ranges[i]->high : NAN;
  }
  return trend;
}
