#include "base/text.h"

#include <string.h>

#include "base/glob.h"
#include "support/unit.h"

// The definition, tried every way.
static bool plainly_matches(const char *pattern, const char *name) {
  if (*pattern != '*')
    return !*pattern ? !*name
                     : *name && (*pattern == '?' ? *name != '/' : *pattern == *name) &&
                           plainly_matches(pattern + 1, name + 1);
  size_t stars = strspn(pattern, "*");
  for (;; name++) {
    if (plainly_matches(pattern + stars, name)) return true;
    if (!*name || (stars == 1 && *name == '/')) return false;
  }
}

static void random_text(char out[12], const char *alphabet) {
  size_t length = random_below(11);
  for (size_t i = 0; i < length; i++) out[i] = alphabet[random_below(strlen(alphabet))];
  out[length] = '\0';
}

static void globs_follow_their_definition(void **state) {
  (void)state;
  size_t matches = 0;
  for (int round = 0; round < 400000; round++) {
    char pattern[12], name[12];
    random_text(pattern, "ab/***?");
    random_text(name, "aab/");
    if (gs_glob_match(pattern, name) != plainly_matches(pattern, name))
      fail_msg("'%s' on '%s'", pattern, name);
    matches += gs_glob_match(pattern, name);
  }
  assert_true(matches > 10000);
  assert_true(gs_glob_match("a\\*", "a*"));
  assert_false(gs_glob_match("a\\*", "ab"));
}

static void bad_utf8_is_mended(void **state) {
  (void)state;
  char text[] = "é\xc0\x80|\xed\xa0\x80|\xf4\x90\x80\x80|\0|😀\xe2\x82";
  gs_utf8_sanitize(text, sizeof text - 1);
  assert_string_equal(text, "é?\?|?\?\?|?\?\?\?|?|😀?\?");
}

static void a_long_text_is_cut_between_characters(void **state) {
  (void)state;
  char text[10] = "abcde";
  gs_append(text, sizeof text, "%s", "ééé");
  assert_string_equal(text, "abcde?...");
}

static void near_names_are_suggested(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"bacth", "batch"}, {"relu", "Relu"}, {"query", "layer.0/query"}, {"zebra", NULL}};
  for (size_t i = 0; i < GS_COUNT(cases); i++) {
    gs_nearest nearest = {.wanted = cases[i][0]};
    for (size_t j = 0; j < 3; j++) gs_nearest_offer(&nearest, cases[j][1]);
    assert_ptr_equal(nearest.best, cases[i][1]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(globs_follow_their_definition), cmocka_unit_test(bad_utf8_is_mended),
      cmocka_unit_test(a_long_text_is_cut_between_characters), cmocka_unit_test(near_names_are_suggested)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
