#include "hub/timeline.h"

#include "rpc/event_message.h"

void gs_timeline_free(gs_timeline *timeline) {
  gs_vector_free(&timeline->spans);
  gs_vector_free(&timeline->marks);
}

// The latest span of that root among the first `count`, or NULL.
static gs_pb_run_span *latest_span(gs_timeline *timeline, const char *root, size_t count) {
  while (count--)
    if (timeline->spans.items[count].root == root) return &timeline->spans.items[count];
  return NULL;
}

// Joins neighbours among the older half, so that the recent past stays exact.
static void coarsen_spans(gs_timeline *timeline) {
  size_t count = timeline->spans.count, kept = 0;
  for (size_t i = 0; i < count; i++) {
    gs_pb_run_span span = timeline->spans.items[i];
    gs_pb_run_span *earlier = i < count / 2 && i % 4 ? latest_span(timeline, span.root, kept) : NULL;
    if (earlier)
      earlier->last = span.last, earlier->stride = 1;
    else
      timeline->spans.items[kept++] = span;
  }
  timeline->spans.count = kept;
  gs_dirty_pages_mark(&timeline->span_pages, 0);
}

void gs_timeline_add_span(gs_timeline *timeline, char *root, const gs_pb_run_span *given) {
  gs_pb_run_span span =
      GS_PB(run_span, .root = root, .first = given->first, .last = given->last, .stride = given->stride);
  // A root's latest span can overtake earlier ones that were still queued in the target.
  for (size_t i = timeline->spans.count; i--;) {
    gs_pb_run_span *known = &timeline->spans.items[i];
    if (known->root != root || known->first > span.first) continue;
    if (known->first == span.first && known->last < span.last) {
      *known = span;
      gs_dirty_pages_mark(&timeline->span_pages, i);
    }
    if (known->last >= span.first) return;
    break;
  }
  if (timeline->spans.count >= GS_MAX_SPANS) coarsen_spans(timeline);
  (void)gs_vector_push(&timeline->spans, span);
}

// Adds to the marks among the first `count`. False if none covers those steps.
static bool merge_mark(gs_timeline *timeline, size_t count, const gs_pb_timeline__mark *mark) {
  while (count--) {
    gs_pb_timeline__mark *earlier = &timeline->marks.items[count];
    if (earlier->first_step >> timeline->mark_shift != mark->first_step >> timeline->mark_shift) return false;
    if (earlier->root != mark->root) continue;
    earlier->last_step = GS_MAX(earlier->last_step, mark->last_step);
    earlier->hits += mark->hits;
    gs_dirty_pages_mark(&timeline->mark_pages, count);
    return true;
  }
  return false;
}

void gs_timeline_add_hit(gs_timeline *timeline, char *root, const gs_pb_hit *hit) {
  int64_t step = hit->position->step;
  gs_pb_timeline__mark mark = GS_PB(timeline__mark, .root = root, .first_step = step, .last_step = step,
                                    .hits = hit->count, .first_hit = hit->id);
  if (merge_mark(timeline, timeline->marks.count, &mark) || !gs_vector_push(&timeline->marks, mark)) return;
  while (timeline->marks.count > GS_MAX_MARKS && timeline->mark_shift < 63) {
    timeline->mark_shift++;
    gs_dirty_pages_mark(&timeline->mark_pages, 0);
    size_t kept = 0;
    GS_EACH (old, timeline->marks) {
      if (!merge_mark(timeline, kept, old)) timeline->marks.items[kept++] = *old;
    }
    timeline->marks.count = kept;
  }
}

void gs_timeline_rewind(gs_timeline *timeline, int64_t step) {
  size_t spans = 0, marks = 0;
  GS_EACH (span, timeline->spans) {
    if (gs_span_cut(span, step)) timeline->spans.items[spans++] = *span;
  }
  GS_EACH (mark, timeline->marks) {
    if (mark->first_step >= step) continue;
    mark->last_step = GS_MIN(mark->last_step, step - 1);
    timeline->marks.items[marks++] = *mark;
  }
  timeline->spans.count = spans;
  timeline->marks.count = marks;
  gs_dirty_pages_mark(&timeline->span_pages, 0);
  gs_dirty_pages_mark(&timeline->mark_pages, 0);
}

gs_pb_timeline gs_timeline_describe(gs_timeline *timeline, gs_arena *arena) {
  gs_pb_timeline result =
      GS_PB(timeline, .spans = GS_ARENA_NEW(arena, gs_pb_run_span *, timeline->spans.count),
            .marks = GS_ARENA_NEW(arena, gs_pb_timeline__mark *, timeline->marks.count));
  if (arena->failed) return result;
  GS_EACH (span, timeline->spans) result.spans[result.n_spans++] = span;
  GS_EACH (mark, timeline->marks) result.marks[result.n_marks++] = mark;
  return result;
}
