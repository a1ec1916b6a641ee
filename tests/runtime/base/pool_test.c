#include "base/pool.h"

#include <stdatomic.h>

#include "support/unit.h"

enum { SIDE = 23, ROUNDS = 200, PIECES = 5000 };

static gs_pool *pool;
static int cells[SIDE][SIDE];

static void visit_cell(void *row, size_t column) { ((int *)row)[column]++; }
static void visit_row(void *context, size_t row) {
  (void)context, gs_pool_for(pool, SIDE, visit_cell, cells[row]);
}

static void nested_tiles_each_run_once(void **state) {
  (void)state;
  assert_ok(gs_pool_create(4, &pool, &err));
  for (int round = 0; round < ROUNDS; round++) gs_pool_for(pool, SIDE, visit_row, NULL);
  gs_pool_destroy(pool);
  for (int i = 0; i < SIDE * SIDE; i++) assert_int_equal(cells[i / SIDE][i % SIDE], ROUNDS);
}

static bool do_a_piece(void *counter) {
  if (atomic_fetch_add((atomic_int *)counter, 1) == PIECES) gs_pool_notify(pool);
  return true;
}

static bool enough_is_done(void *counter) { return atomic_load((atomic_int *)counter) > PIECES; }

static void an_offer_is_taken_until_it_is_withdrawn(void **state) {
  (void)state;
  atomic_int counter = 0;
  gs_offer offer = {.work = do_a_piece, .context = &counter};
  assert_ok(gs_pool_create(3, &pool, &err));
  gs_pool_offer(pool, &offer);
  gs_pool_wait(pool, enough_is_done, &counter);
  gs_pool_withdraw(pool, &offer);
  int done = atomic_load(&counter);
  gs_pool_for(pool, SIDE, visit_row, NULL);
  gs_pool_destroy(pool);
  assert_int_equal(atomic_load(&counter), done);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(nested_tiles_each_run_once),
                                     cmocka_unit_test(an_offer_is_taken_until_it_is_withdrawn)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
