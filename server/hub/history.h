// A pinned tensor's summaries over steps. It grows coarser instead of larger, and evenly, so that a plot of
// it is fair; extremes survive. Zero it to start.
#ifndef GS_HUB_HISTORY_H
#define GS_HUB_HISTORY_H

#include "base/arena.h"
#include "base/vector.h"
#include "hub/pages.h"
#include "rpc/trend.h"

enum { GS_MAX_HISTORY_POINTS = 4096 };

typedef struct gs_history {
  GS_VECTOR(gs_trend) points;
  unsigned halvings;  // a point is full with 2^halvings samples
  gs_dirty_pages pages;
} gs_history;

void gs_history_free(gs_history *history);

// Samples of one step share a point. They may come out of order, once the target has gone back.
void gs_history_add(gs_history *history, const gs_trend *trend);

// Drops every point that reaches `step`.
void gs_history_rewind(gs_history *history, int64_t step);

// At most `limit` points, which is at least 1. The list lies in the arena, and is empty if that fails.
gs_pb_history_point **gs_history_describe(const gs_history *history, size_t limit, gs_arena *arena,
                                          size_t *out_count);

#endif
