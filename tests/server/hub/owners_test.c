// What takes days, or hundreds of runs, to show. tests/e2e/test_owners.py has the rest.
#include "hub/rule.h"
#include "stage.h"

static bool is_advisory_in_new_target(char *id) {
  gs_rpc_call *link = dial(GS_LINK_SERVICE "Attach",
                           &GS_PB(report, .body_case = GS_REPORT(HELLO), .hello = &GS_PB(hello, .id = id)));
  const gs_pb_welcome *welcome = HEAR(link, command)->welcome;
  assert_int_equal(welcome->n_rules, 1);
  return welcome->rules[0]->advisory;
}

static void a_watch_from_last_week_is_advisory_until_it_is_set_again(void **state) {
  (void)state;
  caller = issue("user", "ann");
  ASK("AddWatch", watch, .text = "nan");
  hub->watches.items[0]->changed_s -= 8 * 3600;
  assert_false(is_advisory_in_new_target("tonight"));
  hub->watches.items[0]->changed_s -= 7 * 86400;
  assert_true(is_advisory_in_new_target("next week"));
  assert_int_equal(HEAR(ASK("AddWatch", watch, .text = "nan"), watch)->id, 1);
  assert_false(is_advisory_in_new_target("after that"));
}

static void run_once(char *name, bool has_hit) {
  gs_rpc_call *link = greet(GS_PB(hello, .id = name, .name = name));
  if (has_hit) TELL(link, 1, HIT, .hit = A_HIT);
  TELL(link, 2, END, .end = &GS_PB(end, ));
  gs_rpc_call_close(link);
  gs_hub_tick(hub, 0);
}

static bool is_kept(char *name) { return ASK("GetTarget", target_request, .target = name)->status == GS_OK; }

static void a_fault_outlives_clean_runs_and_a_busier_users_faults(void **state) {
  (void)state;
  gs_caller ann = issue("user", "ann"), bob = issue("user", "bob");
  caller = ann;
  run_once("overnight", true);
  for (int i = 0; i < 515; i++) run_once(gs_arena_format(&arena, "clean%d", i), false);
  assert_true(is_kept("overnight") && !is_kept("clean3") && is_kept("clean4"));
  caller = bob;
  for (int i = 0; i < 515; i++) run_once(gs_arena_format(&arena, "bad%d", i), true);
  run_once("latest", false);
  assert_true(is_kept("overnight") && is_kept("latest") && !is_kept("bad4") && is_kept("bad5"));
}

static void a_user_cannot_take_the_place_of_anothers_target(void **state) {
  (void)state;
  caller = issue("user", "ann");
  gs_rpc_call *hers = attach("secret", false);
  char *shown_id = the_target()->id;
  caller = issue("user", "bob");
  attach("secret", false);
  attach(shown_id, false);
  assert_false(hers->finished);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_watch_from_last_week_is_advisory_until_it_is_set_again),
      TEST(a_fault_outlives_clean_runs_and_a_busier_users_faults),
      TEST(a_user_cannot_take_the_place_of_anothers_target),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
