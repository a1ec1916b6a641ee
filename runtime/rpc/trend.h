// The summaries of a pinned tensor over one or more samples: a HistoryPoint as a plain value.
#ifndef GS_RPC_TREND_H
#define GS_RPC_TREND_H

#include "rpc/messages.h"
#include "tensor/tensor.h"

enum { GS_TREND_QUANTITIES = 7 };

extern const char *const gs_trend_quantity_names[GS_TREND_QUANTITIES];

typedef struct gs_trend {
  int64_t first_step, last_step;
  uint64_t samples, nonfinite;
  struct {
    double low, high;  // NaN if no sample had a finite element
  } ranges[GS_TREND_QUANTITIES];
} gs_trend;

gs_trend gs_trend_of(int64_t step, const gs_summary *summary);

// Keeps the extremes of both, so that spikes survive.
void gs_trend_merge(gs_trend *trend, const gs_trend *later);

typedef struct gs_trend_message {
  gs_pb_history_point message;
  gs_pb_range ranges[GS_TREND_QUANTITIES];
} gs_trend_message;

gs_pb_history_point *gs_trend_encode(const gs_trend *trend, gs_trend_message *room);
gs_trend gs_trend_decode(const gs_pb_history_point *point);

#endif
