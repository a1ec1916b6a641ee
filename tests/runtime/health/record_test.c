#include "health/record.h"

#include <float.h>
#include <stdio.h>

#include "support/unit.h"

enum { PARAMETERS = 300, STEPS = 30000, SPIKE_STEP = 1234 };

static void a_record_that_nobody_takes_stays_small_and_keeps_the_loss_and_the_extremes(void **state) {
  (void)state;
  gs_health *health = gs_health_create();
  gs_series series[PARAMETERS + 1] = {gs_health_series(health, GS_HEALTH_LOSS, "loss")};
  double values[PARAMETERS + 1] = {0};
  char name[16];
  for (int i = 1; i <= PARAMETERS; i++)
    snprintf(name, sizeof name, "p%d", i),
        series[i] = gs_health_series(health, GS_HEALTH_GRADIENT_NORM, name);
  assert_int_equal(gs_health_series(health, GS_HEALTH_GRADIENT_NORM, "p7"), series[7]);
  for (int64_t step = 0; step < STEPS; step++) {
    values[0] = (double)step;
    values[7] = step == SPIKE_STEP ? 1e300 : 1;
    gs_health_record(health, step, series, values, PARAMETERS + 1);
    assert_true(gs_health_waiting(health) <= GS_HEALTH_MAX_WAITING);
  }
  assert_true(gs_health_has_lost(health));

  gs_health_bytes bytes = {0};
  assert_true(gs_health_take(health, SIZE_MAX, &bytes));
  gs_extremes norms[7] = {0};
  int64_t losses = 0;
  gs_health_chunk chunk;
  for (gs_health_view rest = {bytes.items, bytes.count}; rest.count;) {
    assert_ok(gs_health_next_chunk(&rest, &chunk, &err));
    for (gs_health_row row; chunk.level < GS_HEALTH_LEVELS && gs_health_next_row(&chunk, &row);) {
      gs_extremes loss = {0};
      if (chunk.kind == GS_HEALTH_GRADIENT_NORM) gs_health_fold_row(norms, GS_COUNT(norms), &row);
      if (chunk.kind != GS_HEALTH_LOSS || chunk.level) continue;
      gs_health_fold_row(&loss, 1, &row);
      assert_near(loss.high, losses++, 0);
    }
  }
  assert_int_equal(losses, STEPS);
  assert_int_equal(norms[6].saw, GS_SAW_FINITE);
  assert_near(norms[6].high, FLT_MAX, 0);
  assert_int_equal(gs_health_waiting(health), 0);
  gs_vector_free(&bytes);
  gs_health_destroy(health);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_record_that_nobody_takes_stays_small_and_keeps_the_loss_and_the_extremes)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
