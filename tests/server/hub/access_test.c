// Targets that have a token for targets, and try for more.
#include "hub/access.h"

#include <string.h>

#include "hub/limits.h"
#include "stage.h"

static gs_caller new_caller(gs_caller_role role) {
  gs_token issued;
  gs_caller identified;
  assert_int_equal(gs_access_issue(&own_token, role, GS_ADMIN, &issued, &(gs_error){0}), GS_OK);
  assert_true(gs_access_identify(&own_token, issued.text, &identified));
  assert_int_equal(identified.role, role);
  return identified;
}

static gs_pb_target_list *targets(void) {
  gs_caller before = caller;
  caller = admin;
  gs_pb_target_list *list = HEAR(ASK("ListTargets", empty, ), target_list);
  caller = before;
  return list;
}

static void cannot_take_the_place_of_another(void **state) {
  (void)state;
  gs_rpc_call *of_owner = attach("a", false);
  caller = new_caller(GS_ROLE_TARGET);
  gs_rpc_call *sibling = attach("secret", false);
  gs_pb_target_list *seen = targets();
  for (size_t i = 0; i < seen->n_targets; i++) attach(seen->targets[i]->id, false);
  gs_caller first = caller;
  caller = new_caller(GS_ROLE_TARGET);
  attach("secret", false);
  assert_false(of_owner->finished || sibling->finished);
  assert_int_equal(targets()->n_targets, 5);

  caller = first;
  attach("secret", false);
  assert_true(sibling->finished);
  assert_int_equal(targets()->n_targets, 5);
}

static void cannot_go_by_the_id_of_another(void **state) {
  (void)state;
  attach("a", false);
  caller = new_caller(GS_ROLE_TARGET);
  greet(GS_PB(hello, .id = "b", .name = "a"));
  caller = admin;
  assert_string_equal(HEAR(ASK("GetTarget", target_request, .target = "a"), target)->id, "a");
}

static void cannot_bring_rules(void **state) {
  (void)state;
  gs_pb_rule *rule =
      &GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = &GS_PB(watch, .id = 1, .text = "nan"));
  caller = new_caller(GS_ROLE_TARGET);
  greet(GS_PB(hello, .id = "a", .n_rules = 1, .rules = &rule));
  caller = admin;
  assert_int_equal(HEAR(ASK("ListWatches", empty, ), watch_list)->n_watches, 0);
  greet(GS_PB(hello, .id = "b", .n_rules = 1, .rules = &rule));
  assert_int_equal(HEAR(ASK("ListWatches", empty, ), watch_list)->n_watches, 1);
}

static char *join(char *id, char *job, uint32_t rank) {
  greet(GS_PB(hello, .id = id, .member = &GS_PB(member, .job = job, .rank = rank, .ranks = 8)));
  gs_pb_target_list *list = targets();
  return list->targets[list->n_targets - 1]->member->job;
}

static void joins_only_jobs_of_its_own_token(void **state) {
  (void)state;
  char *of_owner = join("a", "job", 0);
  caller = new_caller(GS_ROLE_TARGET);
  char *own = join("b", "job", 1);
  assert_string_not_equal(own, of_owner);
  assert_string_equal(join("c", "job", 2), own);
  caller = new_caller(GS_ROLE_TARGET);
  assert_string_not_equal(join("d", "job", 3), own);
  assert_string_not_equal(join("e", own, 4), own);
}

static void answer(uint64_t command) {
  dial(GS_LINK_SERVICE "Answer",
       &GS_PB(opening, .reply = &GS_PB(reply, .command = command, .code = GS_NOT_FOUND)));
}

static void answers_only_what_it_was_asked(void **state) {
  (void)state;
  gs_caller confined = new_caller(GS_ROLE_TARGET);
  attach("a", false);
  caller = confined;
  gs_rpc_call *link = attach("b", false);
  caller = admin;
  gs_rpc_call *of_owner = ASK("Survey", root_request, .target = "a");
  gs_rpc_call *of_sibling = ASK("Survey", root_request, .target = "net-2");
  caller = confined;
  for (uint64_t guess = 0; guess < 100; guess++) answer(guess);
  assert_false(of_owner->finished || of_sibling->finished);
  answer(HEAR(link, command)->id);
  assert_int_equal(of_sibling->status, GS_NOT_FOUND);
}

static void read_only_clients_leave_room_for_the_owner(void **state) {
  (void)state;
  caller = new_caller(GS_ROLE_READ_ONLY);
  for (int i = 0; i < GS_MAX_SUBSCRIBERS; i++)
    assert_int_equal(ASK("Subscribe", empty, )->finished, i >= GS_MAX_SUBSCRIBERS / 2);
  caller = admin;
  assert_false(ASK("Subscribe", empty, )->finished);
}

static void pass_seconds(int64_t *now_ns, int seconds, gs_rpc_call *beating) {
  for (int tick = 0; tick < seconds * 10; tick++) {
    gs_hub_tick(hub, *now_ns += GS_HUB_TICK_NS);
    if (beating && tick % 10 == 0)
      say(beating, &GS_PB(report, .body_case = GS_REPORT(PROGRESS), .progress = &GS_PB(progress, )));
  }
}

static void a_stop_may_last_hours_but_silence_may_not(void **state) {
  (void)state;
  int64_t now_ns = 0;
  gs_rpc_call *link = attach("a", true);
  TELL(link, 1, STOP, .stop = &GS_PB(stop, .reason = "start", .number = 1));
  pass_seconds(&now_ns, 12 * 3600, link);
  assert_int_equal(the_target()->state, GS_STATE(STOPPED));
  pass_seconds(&now_ns, 60, NULL);
  assert_int_equal(the_target()->state, GS_STATE(LOST));
  assert_false(link->finished);
  pass_seconds(&now_ns, 600, NULL);
  assert_true(link->finished);
  attach("a", true);
  assert_int_equal(the_target()->state, GS_STATE(STOPPED));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(cannot_take_the_place_of_another),
      TEST(cannot_go_by_the_id_of_another),
      TEST(cannot_bring_rules),
      TEST(joins_only_jobs_of_its_own_token),
      TEST(answers_only_what_it_was_asked),
      TEST(read_only_clients_leave_room_for_the_owner),
      TEST(a_stop_may_last_hours_but_silence_may_not),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
