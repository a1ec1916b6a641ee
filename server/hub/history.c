#include "hub/history.h"

void gs_history_free(gs_history *history) { gs_vector_free(&history->points); }

// The point that covers `width` points from `first` on, or as many as there are.
static gs_trend merged(const gs_history *history, size_t first, size_t width) {
  gs_trend trend = history->points.items[first];
  for (size_t i = first + 1; i < GS_MIN(first + width, history->points.count - history->hidden); i++)
    gs_trend_merge(&trend, &history->points.items[i]);
  return trend;
}

void gs_history_add(gs_history *history, const gs_trend *trend) {
  if (history->hidden) gs_history_rewind(history, trend->first_step);
  gs_history_forget_hidden(history);
  size_t count = history->points.count;
  if (count && !(history->points.items[count - 1].samples >> history->halvings)) {
    gs_trend_merge(&history->points.items[count - 1], trend);
    gs_dirty_pages_mark(&history->pages, count - 1);
    return;
  }
  if (count == GS_MAX_HISTORY_POINTS) {
    for (size_t i = 0; i < count / 2; i++) history->points.items[i] = merged(history, 2 * i, 2);
    history->points.count /= 2;
    gs_dirty_pages_mark(&history->pages, 0);
    history->halvings += history->halvings < 63;
  }
  (void)gs_vector_push(&history->points, *trend);
}

void gs_history_rewind(gs_history *history, int64_t step) {
  size_t count = history->points.count;
  while (count && history->points.items[count - 1].last_step >= step) count--;
  history->hidden = history->points.count - count;
}

void gs_history_forget_hidden(gs_history *history) {
  history->points.count -= history->hidden;
  history->hidden = 0;
  gs_dirty_pages_mark(&history->pages, history->points.count);
}

gs_pb_history_point **gs_history_describe(const gs_history *history, size_t limit, gs_arena *arena,
                                          size_t *out_count) {
  size_t shown = history->points.count - history->hidden;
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
