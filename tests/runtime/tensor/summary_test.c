#include "tensor/summary.h"

#include <stdlib.h>

#include "base/cpu.h"
#include "support/unit.h"
#include "tensor/convert.h"

enum { MOST = 70001 };

static void check_against_two_passes(gs_dtype dtype, const void *data, size_t count, gs_pool *pool) {
  gs_summary want = {.count = count, .min = INFINITY, .max = -INFINITY};
  static double x[MOST];
  gs_convert(GS_FLOAT64, x, dtype, data, count);
  long double sum = 0, squares = 0;
  for (size_t i = 0; i < count; i++) {
    want.nan += isnan(x[i]) != 0;
    want.posinf += x[i] == INFINITY;
    want.neginf += x[i] == -INFINITY;
    want.zeros += x[i] == 0;
    if (isfinite(x[i])) sum += x[i], want.min = fmin(want.min, x[i]), want.max = fmax(want.max, x[i]);
  }
  size_t finite = count - gs_summary_nonfinite(&want);
  for (size_t i = 0; i < count; i++)
    squares += isfinite(x[i]) ? (x[i] - sum / finite) * (x[i] - sum / finite) : 0;

  gs_tensor *tensor;
  assert_ok(gs_tensor_wrap(dtype, GS_SHAPE((int64_t)count), data, NULL, NULL, &tensor, &err));
  assert_int_equal(gs_tensor_is_finite(tensor, pool), finite == count);
  gs_summary got = gs_tensor_summary(tensor, pool), alone = gs_summarise(dtype, data, count, NULL);
  gs_tensor_release(tensor);
  assert_memory_equal(&got, &alone, sizeof got);
  assert_memory_equal(&got, &want, offsetof(gs_summary, min));
  if (!finite) {
    assert_true(isnan(got.min) && isnan(got.max) && isnan(got.mean) && isnan(got.std));
    return;
  }
  double mean = (double)(sum / finite), std = (double)sqrtl(squares / finite);
  assert_near(got.min, want.min, 0);
  assert_near(got.max, want.max, 0);
  assert_near(got.mean, mean, 1e-6 * hypot(mean, std));
  assert_near(got.std, std, 1e-5 * std + 1e-15 * fabs(mean));
}

static void every_type_matches_two_plain_passes(void **state) {
  (void)state;
  static const struct {
    double centre, spread;
  } spreads[] = {{0, 1}, {0, 40}, {1000, 1e-3}, {0, 1e-25}, {0, 1e30}, {5, 0}, {0, 1e300}, {0, 1e-300}};
  static const size_t counts[] = {0, 1, 31, 1500, 4096, MOST};
  static double x[MOST], data[MOST];
  gs_pool *pool;
  assert_ok(gs_pool_create(3, &pool, &err));
  for (gs_dtype dtype = 0; dtype < GS_DTYPE_LIMIT; dtype++)
    for (size_t round = 0;
         gs_dtype_in(dtype, GS_ELEMENTS) && round < (gs_dtype_in(dtype, GS_FLOATS) ? 96 : 12); round++) {
      size_t count = counts[round / 2 % GS_COUNT(counts)], kind = random_below(GS_COUNT(spreads));
      for (size_t i = 0; i < count; i++)
        x[i] = spreads[kind].centre + spreads[kind].spread * (gs_random_uniform(round, i) - 0.5);
      for (size_t planted = count ? random_below(2) * 3 : 0; planted--;)
        x[random_below(4) ? random_below(count) : count - 1] =
            (double[]){NAN, INFINITY, -INFINITY, 0, -0.0}[random_below(5)];
      gs_convert(dtype, data, GS_FLOAT64, x, count);
      gs_cpu_allow_avx2(round % 2);
      check_against_two_passes(dtype, data, count, pool);
    }
  gs_pool_destroy(pool);
}

// IEEE 754's definition, for every code; and a value halfway between two goes to the even one.
static void float16_is_exact_on_both_paths(void **state) {
  (void)state;
  static uint16_t codes[0x7c00], back[0x7c00];
  static float widened[0x7c00], halfway[0x7c00];
  for (int avx2 = 0; avx2 < 2; avx2++) {
    gs_cpu_allow_avx2(avx2);
    for (size_t i = 0; i < GS_COUNT(codes); i++) codes[i] = (uint16_t)i;
    gs_convert(GS_FLOAT32, widened, GS_FLOAT16, codes, GS_COUNT(codes));
    for (int i = 0; i < 0x7c00; i++) {
      assert_near(widened[i], i < 1024 ? ldexp(i, -24) : ldexp(1024 + i % 1024, i / 1024 - 25), 0);
      halfway[i] = (widened[i] + (i < 0x7bff ? widened[i + 1] : 65536)) / 2;
    }
    gs_convert(GS_FLOAT16, back, GS_FLOAT32, halfway, GS_COUNT(codes));
    for (int i = 0; i < 0x7c00; i++) assert_int_equal(back[i], i + i % 2);
  }
}

static void elements_are_written_as_briefly_as_they_read_back(void **state) {
  (void)state;
  assert_string_equal(gs_element_format(GS_FLOAT32, &(float){0.1f}, 0).text, "0.1");
  assert_string_equal(gs_element_format(GS_FLOAT16, &(uint16_t){0x7bff}, 0).text, "65504");
  assert_string_equal(gs_element_format(GS_BFLOAT16, &(uint16_t){0xff80}, 0).text, "-Infinity");
  assert_string_equal(gs_element_format(GS_UINT64, &(uint64_t){UINT64_MAX}, 0).text, "18446744073709551615");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_type_matches_two_plain_passes),
                                     cmocka_unit_test(float16_is_exact_on_both_paths),
                                     cmocka_unit_test(elements_are_written_as_briefly_as_they_read_back)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
