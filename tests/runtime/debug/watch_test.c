#include "debug/watch.h"

#include <stdio.h>
#include <string.h>

#include "debug/match.h"
#include "debug/presets.h"
#include "support/unit.h"

// By hand, for 0, 0, 3, -4, NaN: the mean is -0.25, the mean square 6.25, and the mean magnitude 1.75.
static void conditions_hold_as_worked_out_by_hand(void **state) {
  (void)state;
  static const struct {
    const char *text;
    bool holds;
  } cases[] = {
      {"nan", true},
      {"NaN", true},
      {"inf", false},
      {"nonfinite", true},
      {"overflow", false},
      {"nan > 1", false},
      {"min == -4 and max = 3", true},
      {"mean==-0.25", true},
      {"absmax ≥ 4", true},
      {"absmax > 4", false},
      {"rms > 2.49 and rms < 2.51", true},
      {"std > 2.48 and std < 2.49", true},
      {"absmean == 1.75", true},
      {"range == 7", true},
      {"zeros == 40%", true},
      {"zeros > 0.4", false},
      {"within(0, 3) == 60%", true},
      {"within(-inf, -1) == 0.2", true},
      {"step == 7 and run == 2", true},
      {"inf and nan or nan", true},
      {"inf and (nan or nan)", false},
      {"not inf and not not nan", true},
      {"iteration >= 0", false},
      {"not iteration >= 0", false},
      {"not change > 1", false},
      {"change > 1 or nan", true},
  };
  gs_subject subject = {.step = 7, .run = 2, .iteration = -1};
  assert_ok(gs_tensor_from(GS_FLOAT32, GS_SHAPE(5), (float[]){0, -0.0f, 3, -4, NAN}, &subject.tensor, &err));
  for (size_t i = 0; i < GS_COUNT(cases); i++) {
    gs_watch *watch;
    assert_ok(gs_watch_parse(cases[i].text, &watch, NULL, &err));
    if (gs_condition_holds(&watch->condition, &subject) != cases[i].holds) fail_msg("%s", cases[i].text);
    gs_watch_destroy(watch);
  }
  gs_tensor_release(subject.tensor);
}

static void mistakes_are_pointed_at(void **state) {
  (void)state;
  static const char *const cases[][3] = {
      {"absmx > 3", "absmx", "did you mean 'absmax'"},
      {"nan an inf", "an", "did you mean"},
      {"max >", "", "a number at the end"},
      {"max 3", "3", "a comparison"},
      {"zeros > 99", "99", "fraction"},
      {"max > 5%", "5%", "not a fraction"},
      {"(nan or inf", "", "')'"},
      {"nan kind paramter", "paramter", "did you mean 'parameter'"},
      {"nan op A op B", "op", "twice"},
      {"nan for 0 steps", "0", "whole number"},
      {"nan on 'a b", "'a b", "not closed"},
      {"fault and nan", "fault", "by itself"},
  };
  for (size_t i = 0; i < GS_COUNT(cases); i++) {
    gs_watch *watch;
    gs_span where;
    gs_error err;
    assert_int_equal(gs_watch_parse(cases[i][0], &watch, &where, &err), GS_INVALID_ARGUMENT);
    if (!strstr(err.message, cases[i][2])) fail_msg("%s", err.message);
    assert_int_equal(where.length, strlen(cases[i][1]));
    assert_memory_equal(cases[i][0] + where.offset, cases[i][1], where.length + !where.length);
  }
}

static void any_soup_of_tokens_parses_or_is_refused(void **state) {
  (void)state;
  static const char *const tokens[] = {"nan", "max", ">", "1",      "(", ")",  "and", "or", "not",
                                       "on",  "a",   ",", "within", "%", "\"", "\\",  "inf"};
  size_t parsed = 0;
  for (int round = 0; round < 50000; round++) {
    char text[128] = "";
    for (size_t length = random_below(8), used = 0; length--;)
      used += (size_t)snprintf(text + used, sizeof text - used, "%s%s",
                               tokens[random_below(GS_COUNT(tokens))], random_below(4) ? " " : "");
    gs_watch *watch = NULL;
    gs_span where;
    parsed += gs_watch_parse(text, &watch, &where, &(gs_error){0}) == GS_OK;
    assert_true(where.offset + where.length <= strlen(text));
    gs_watch_destroy(watch);
  }
  assert_true(parsed > 500);
  gs_span where;
  gs_watch_parse(memset((char[65]){0}, '(', 64), &(gs_watch *){0}, &where, &(gs_error){0});
  assert_true(where.offset == 64 && where.length == 0);
}

static void globs_match_names_and_scopes(void **state) {
  (void)state;
  gs_node named = {.name = "/encoder/layer.0/MatMul", .scope = "encoder/layer.0"},
          scoped = {.name = "node_7", .scope = "encoder"};
  assert_true(gs_glob_matches_node("encoder/**", &named) &&
              gs_glob_matches_node("/encoder/*/MatMul", &named));
  assert_true(gs_glob_matches_node("encoder/layer.0", &named) && gs_glob_matches_node("encoder/**", &scoped));
  assert_false(gs_glob_matches_node("*MatMul", &named) || gs_glob_matches_node("encoder", &named));
}

static void every_preset_parses(void **state) {
  (void)state;
  for (size_t i = 0; i < gs_preset_count; i++) {
    gs_watch *watch;
    assert_ok(gs_watch_parse(gs_presets[i].text, &watch, NULL, &err));
    gs_watch_destroy(watch);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(conditions_hold_as_worked_out_by_hand), cmocka_unit_test(mistakes_are_pointed_at),
      cmocka_unit_test(any_soup_of_tokens_parses_or_is_refused),
      cmocka_unit_test(globs_match_names_and_scopes), cmocka_unit_test(every_preset_parses)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
