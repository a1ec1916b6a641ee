#include "hub/history.h"

#include <string.h>

void gs_history_free(gs_history *history) { gs_vector_free(&history->points); }

// The point that covers `width` points from `first` on, or as many as there are.
static gs_trend merged(const gs_history *history, size_t first, size_t width) {
  gs_trend trend = history->points.items[first];
  for (size_t i = first + 1; i < GS_MIN(first + width, history->points.count); i++)
    gs_trend_merge(&trend, &history->points.items[i]);
  return trend;
}

static void halve(gs_history *history) {
  for (size_t i = 0; i < GS_MAX_HISTORY_POINTS / 2; i++) history->points.items[i] = merged(history, 2 * i, 2);
  history->points.count /= 2;
  gs_dirty_pages_mark(&history->pages, 0);
  history->halvings += history->halvings < 63;
}

void gs_history_add(gs_history *history, const gs_trend *trend) {
  size_t count = history->points.count, at = count;
  while (at && history->points.items[at - 1].first_step > trend->first_step) at--;
  gs_trend *before = at ? &history->points.items[at - 1] : NULL;
  if (before && (before->last_step >= trend->first_step || !(before->samples >> history->halvings))) {
    gs_trend_merge(before, trend);
    gs_dirty_pages_mark(&history->pages, at - 1);
  } else if (count >= GS_MAX_HISTORY_POINTS) {
    halve(history);
    gs_history_add(history, trend);
  } else if (gs_vector_push(&history->points, *trend)) {
    memmove(history->points.items + at + 1, history->points.items + at, (count - at) * sizeof *trend);
    history->points.items[at] = *trend;
    gs_dirty_pages_mark(&history->pages, at);
  }
}

void gs_history_rewind(gs_history *history, int64_t step) {
  size_t *count = &history->points.count;
  while (*count && history->points.items[*count - 1].last_step >= step) --*count;
  gs_dirty_pages_mark(&history->pages, *count);
}

gs_pb_history_point **gs_history_describe(const gs_history *history, size_t limit, gs_arena *arena,
                                          size_t *out_count) {
  size_t shown = history->points.count;
  size_t width = GS_MAX((shown + limit - 1) / limit, 1), count = (shown + width - 1) / width;
  gs_pb_history_point **list = GS_ARENA_NEW(arena, gs_pb_history_point *, count);
  gs_trend_message *rooms = GS_ARENA_NEW(arena, gs_trend_message, count);
  *out_count = list && rooms ? count : 0;
  for (size_t i = 0; i < *out_count; i++) {
    gs_trend trend = merged(history, i * width, width);
    list[i] = gs_trend_encode(&trend, &rooms[i]);
  }
  return list;
}
