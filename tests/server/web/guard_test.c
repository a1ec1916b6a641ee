#include "web/guard.h"

#include <setjmp.h>
#include <stdarg.h>

#include "base/status.h"

// After the headers that it needs.
#include <cmocka.h>

static void hosts(void **state) {
  (void)state;
  const char *const names[] = {"box"};
  const char *const good[] = {"localhost",  "LOCALHOST:80", "127.0.0.1:7411",
                              "[::1]:7411", "10.0.0.7",     "box:1"};
  const char *const bad[] = {"",     "boxer",  "localhost.example",        "127.0.0.1.example",
                             "[::1", "[::1]x", "localhost:1; script-src *"};
  for (size_t i = 0; i < GS_COUNT(good); i++) assert_true(gs_host_is_allowed(good[i], names, 1));
  for (size_t i = 0; i < GS_COUNT(bad); i++) assert_false(gs_host_is_allowed(bad[i], names, 1));
}

static void origins(void **state) {
  (void)state;
  const char *const good[] = {"", "http://box:1", "https://box:1"};
  const char *const bad[] = {"null", "box:1", "http://box", "http://box:12", "http://box:1.example"};
  for (size_t i = 0; i < GS_COUNT(good); i++) assert_true(gs_origin_is_allowed(good[i], "box:1"));
  for (size_t i = 0; i < GS_COUNT(bad); i++) assert_false(gs_origin_is_allowed(bad[i], "box:1"));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(hosts), cmocka_unit_test(origins)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
