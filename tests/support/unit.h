// cmocka with the headers that it needs, and seeded random numbers.
#ifndef GS_TESTS_UNIT_H
#define GS_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

// After the above.
#include <cmocka.h>

#include "base/random.h"
#include "base/status.h"

#define assert_ok(call)                                          \
  do {                                                           \
    gs_error err = {""};                                         \
    if ((call) != GS_OK) fail_msg("%s: %s", #call, err.message); \
  } while (0)

// cmocka's own passes a NaN.
#define assert_near(actual, expected, tolerance)                                             \
  do {                                                                                       \
    double near_actual = (double)(actual), near_expected = (double)(expected);               \
    if (!(near_actual == near_expected || fabs(near_actual - near_expected) <= (tolerance))) \
      fail_msg("%s is %.17g, not %.17g", #actual, near_actual, near_expected);               \
  } while (0)

static inline uint64_t random_below(uint64_t limit) {
  static uint64_t counter;
  return gs_random_bits(1, counter++) % limit;
}

#endif
