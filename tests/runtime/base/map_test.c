#include "base/map.h"

#include <stdio.h>

#include "support/unit.h"

enum { KEYS = 700 };

static char names[KEYS][24];
static void *model[KEYS];

static uint64_t id_of(size_t key) { return key % 3 ? key : (uint64_t)key << 40; }
static void *get(const gs_map *map, bool named, size_t key) {
  return named ? gs_map_get(map, names[key]) : gs_map_get_id(map, id_of(key));
}
static void *take(gs_map *map, bool named, size_t key) {
  return named ? gs_map_remove(map, names[key]) : gs_map_remove_id(map, id_of(key));
}

// Each entry must come once, whichever are removed on the way.
static void walk_and_remove(gs_map *map, bool named, uint64_t percent_removed) {
  bool seen[KEYS] = {0};
  size_t count = map->count, visits = 0;
  gs_map_cursor cursor = {0};
  for (void *value; (value = gs_map_next(map, &cursor)); visits++) {
    size_t key = (uintptr_t)value % 1024 - 1;
    assert_false(seen[key]);
    assert_ptr_equal(value, model[key]);
    seen[key] = true;
    if (random_below(100) >= percent_removed) continue;
    assert_ptr_equal(take(map, named, key), value);
    model[key] = NULL;
  }
  assert_int_equal(visits, count);
}

static void follow_the_model(bool named) {
  gs_map map = {0};
  for (size_t key = 0; key < KEYS; key++) {
    if (key) snprintf(names[key], sizeof names[key], "layer.%zu/MatMul", key);
    model[key] = NULL;
  }
  for (uintptr_t round = 0; round < 300000; round++) {
    size_t key = random_below(round < 20000 ? 9 : KEYS), action = random_below(1000);
    if (action < (round / 30000 % 2 ? 300 : 650)) {
      model[key] = (void *)(round * 1024 + key + 1);
      assert_true(named ? gs_map_put(&map, names[key], model[key])
                        : gs_map_put_id(&map, id_of(key), model[key]));
    } else if (action < 997) {
      assert_ptr_equal(take(&map, named, key), model[key]);
      model[key] = NULL;
    } else {
      walk_and_remove(&map, named, random_below(3) ? random_below(20) : 100);
      size_t count = 0;
      for (key = 0; key < KEYS; count += model[key++] != NULL)
        assert_ptr_equal(get(&map, named, key), model[key]);
      assert_int_equal(map.count, count);
    }
  }
  gs_map_free(&map);
}

static void names_follow_a_plain_model(void **state) { (void)state, follow_the_model(true); }
static void ids_follow_a_plain_model(void **state) { (void)state, follow_the_model(false); }

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(names_follow_a_plain_model),
                                     cmocka_unit_test(ids_follow_a_plain_model)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
