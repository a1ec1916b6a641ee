// What the hub keeps of a long run stays small, and keeps what matters.
#include <setjmp.h>
#include <stdarg.h>

#include "hub/history.h"
#include "hub/hit_log.h"
#include "hub/timeline.h"

// After the headers that it needs.
#include <cmocka.h>

enum { STEPS = 200000, SPIKE = 123457 };

static void a_spike_survives_in_a_history(void **state) {
  (void)state;
  gs_history history = {0};
  for (int64_t step = 0; step < STEPS; step++) {
    double value = step == SPIKE ? 1e9 : 1;
    gs_trend trend = gs_trend_of(
        step, &(gs_summary){.count = 2, .nan = step == SPIKE, .min = value, .max = value, .mean = value});
    gs_history_add(&history, &trend);
  }
  assert_in_range(history.points.count, GS_MAX_HISTORY_POINTS / 2, GS_MAX_HISTORY_POINTS);
  gs_arena arena = {0};
  size_t count;
  gs_pb_history_point **points = gs_history_describe(&history, 100, &arena, &count);
  assert_in_range(count, 50, 100);
  for (size_t i = 0; i < count; i++) {
    bool has_spike = points[i]->first_step <= SPIKE && SPIKE <= points[i]->last_step;
    assert_true(points[i]->max->high == (has_spike ? 1e9 : 1) && points[i]->max->low == 1);
    assert_int_equal(points[i]->nonfinite, has_spike);
    assert_int_equal(points[i]->first_step, i * points[0]->samples);
  }
  assert_int_equal(points[count - 1]->last_step, STEPS - 1);
  gs_arena_free(&arena);
  gs_history_free(&history);
}

static bool has_hit(const gs_hit_log *log, uint64_t id) {
  return log->hits.items[gs_hit_log_after(log, id - 1)].id == id;
}

static void the_first_the_latest_and_each_new_cause_stay_in_a_hit_log(void **state) {
  (void)state;
  gs_hit_log log = {0};
  for (uint64_t id = 1; id <= STEPS; id++)
    gs_hit_log_add(&log, &GS_PB(hit, .id = id, .count = 2, .group = id < SPIKE ? 1 : 2), 100);
  assert_in_range(log.hits.count, 75, 100);
  assert_int_equal(2 * log.hits.count + log.dropped, 2 * STEPS);
  assert_true(has_hit(&log, 1) && has_hit(&log, SPIKE) && has_hit(&log, STEPS));
  assert_false(has_hit(&log, SPIKE + 1));
  gs_hit_log_free(&log);
}

static void a_timeline_grows_coarser_and_loses_no_hit(void **state) {
  (void)state;
  gs_timeline timeline = {0};
  char *roots[] = {"train", "eval"};
  for (int64_t step = 0; step < STEPS; step += 5) {
    char *root = roots[step % 2];
    gs_timeline_add_span(&timeline, root, &GS_PB(run_span, .first = step, .last = step, .stride = 1));
    gs_timeline_add_span(&timeline, root, &GS_PB(run_span, .first = step, .last = step + 2, .stride = 2));
    gs_timeline_add_hit(
        &timeline, root,
        &GS_PB(hit, .id = (uint64_t)step + 1, .count = 5, .position = &GS_PB(position, .step = step)));
  }
  assert_in_range(timeline.spans.count, GS_MAX_SPANS / 2, GS_MAX_SPANS);
  assert_int_equal(timeline.spans.items[0].first, 0);
  const gs_pb_run_span *latest = &timeline.spans.items[timeline.spans.count - 1];
  assert_true(latest->first == STEPS - 5 && latest->last == STEPS - 3 && latest->stride == 2);
  assert_in_range(timeline.marks.count, GS_MAX_MARKS / 2, GS_MAX_MARKS);
  uint64_t hits = 0;
  GS_EACH (mark, timeline.marks) {
    hits += mark->hits;
    assert_int_equal(mark->first_hit, mark->first_step + 1);
  }
  assert_int_equal(hits, STEPS);
  gs_timeline_free(&timeline);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_spike_survives_in_a_history),
      cmocka_unit_test(the_first_the_latest_and_each_new_cause_stay_in_a_hit_log),
      cmocka_unit_test(a_timeline_grows_coarser_and_loses_no_hit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
