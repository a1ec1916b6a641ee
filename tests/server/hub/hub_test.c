// Single targets and their clients.
#include <string.h>

#include "hub/limits.h"
#include "stage.h"

static void a_resume_waits_for_the_stop_at_the_start(void **state) {
  (void)state;
  gs_rpc_call *resume = ASK("Resume", resume_request, .attach_timeout_s = 10), *link = attach("a", true);
  assert_int_equal(link->backlog_bytes, 0);
  TELL(link, 1, STOP, .stop = &GS_PB(stop, .number = 1));
  assert_int_equal(HEAR(link, command)->known_stop, 1);
  assert_false(resume->finished);
  TELL(link, 2, END, .end = &GS_PB(end, .steps = 7));
  assert_int_equal(HEAR(resume, outcome)->target->end->steps, 7);
}

static void all_who_wait_get_the_same_stop(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", true);
  TELL(link, 1, STOP, .stop = &GS_PB(stop, .number = 1));
  gs_rpc_call *first = ASK("Resume", resume_request, ), *gone = ASK("Resume", resume_request, );
  TELL(link, 2, RESUMED, .resumed = &GS_PB(empty, ));
  gs_rpc_call *second = ASK("Resume", resume_request, );
  gs_rpc_call_close(gone);
  TELL(link, 3, HIT, .hit = A_HIT, .stops = true);
  TELL(link, 4, STOP, .stop = &GS_PB(stop, .number = 2));
  gs_pb_outcome *outcomes[] = {HEAR(first, outcome), HEAR(second, outcome)};
  for (size_t i = 0; i < GS_COUNT(outcomes); i++)
    assert_true(outcomes[i]->target->stop->number == 2 && outcomes[i]->n_hits == 1);
}

static void an_ended_target_answers_only_when_no_other_has_come(void **state) {
  (void)state;
  TELL(attach("a", false), 1, END, .end = &GS_PB(end, ));
  gs_rpc_call *resume = ASK("Resume", resume_request, .attach_timeout_s = 10);
  gs_hub_tick(hub, 9 * GS_NS_PER_S);
  assert_false(resume->finished);
  gs_hub_tick(hub, 10 * GS_NS_PER_S);
  assert_int_equal(HEAR(resume, outcome)->target->state, GS_STATE(ENDED));
}

static void events_sent_again_count_once(void **state) {
  (void)state;
  gs_rpc_call *old = attach("a", false);
  TELL(old, 1, HIT, .hit = A_HIT);
  gs_rpc_call *link = attach("a", false);
  assert_int_equal(old->status, GS_ABORTED);
  TELL(link, 1, HIT, .hit = A_HIT);
  TELL(link, 2, HIT, .hit = A_HIT);
  assert_int_equal(HEAR(ASK("ListHits", list_hits_request, ), hit_list)->n_hits, 2);
  assert_string_equal(the_target()->name, "net");
  gs_hub_tick(hub, 1);
  assert_int_equal(HEAR(link, command)->acknowledged, 2);
}

static void a_silent_target_is_lost_and_may_come_back(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", false), *read = ASK("ReadTensor", read_tensor_request, );
  TELL(link, 1, STOP, .stop = &GS_PB(stop, .number = 1));
  gs_hub_tick(hub, 60 * GS_NS_PER_S);  // the server itself was suspended
  assert_int_equal(the_target()->state, GS_STATE(STOPPED));
  for (int64_t ns = 60 * GS_NS_PER_S; ns < 80 * GS_NS_PER_S; ns += GS_HUB_TICK_NS) gs_hub_tick(hub, ns);
  assert_int_equal(the_target()->state, GS_STATE(LOST));
  assert_int_equal(read->status, GS_ABORTED);
  TELL(link, 1, STOP, .stop = &GS_PB(stop, .number = 1));
  assert_int_equal(the_target()->state, GS_STATE(STOPPED));
}

static void a_client_that_never_reads_costs_little_and_catches_up(void **state) {
  (void)state;
  gs_rpc_call *deaf = ASK("Subscribe", empty, ), *link = attach("a", false);
  for (uint64_t n = 1; n <= 15000; n++) TELL(link, n, HIT, .hit = A_HIT);
  assert_in_range(deaf->backlog_bytes, 1, 5 * GS_CHUNK_BYTES);
  while (deaf->backlog_bytes) HEAR(deaf, event);
  gs_rpc_call_notify_drained(deaf);
  const gs_pb_snapshot *snapshot = HEAR(deaf, event)->snapshot;
  assert_true(snapshot->hits[0]->id == 1 && snapshot->hits[snapshot->n_hits - 1]->id == 15000);
  TELL(link, 15001, HIT, .hit = A_HIT);
  assert_int_equal(HEAR(deaf, event)->hit->id, 15001);
}

static void an_answer_that_breaks_off_is_a_failure(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", false), *read = ASK("ReadTensor", read_tensor_request, );
  gs_pb_reply reply = GS_PB(reply, .command = HEAR(link, command)->id);
  gs_rpc_call *answer = dial(GS_LINK_SERVICE "Answer", &GS_PB(opening, .reply = &reply, .responses = 2));
  say(answer, &GS_PB(tensor_chunk, ));
  assert_non_null(HEAR(read, tensor_chunk));
  gs_rpc_call_deliver(answer, NULL);
  assert_int_equal(read->status, GS_ABORTED);
}

static void a_graph_that_comes_again_replaces_the_first(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", false);
  gs_pb_block *block = &GS_PB(block, .owner = -1);
  gs_pb_node *node = &GS_PB(node, .name = "n", .op = "Neg");
  for (size_t nodes = 0; nodes <= 1; nodes++) {
    gs_pb_graph_part part = GS_PB(graph_part, .root = "eager", .n_nodes = nodes, .nodes = &node,
                                  .n_blocks = 1, .blocks = &block, .last = true);
    say(link, &GS_PB(report, .body_case = GS_REPORT(GRAPH), .graph = &part));
    assert_true(the_target()->n_roots == 1 && the_target()->graph_revisions[0] == nodes + 1);
    assert_int_equal(HEAR(ASK("GetGraph", root_request, ), graph_part)->n_nodes, nodes);
  }
}

static void the_oldest_ended_targets_are_forgotten(void **state) {
  (void)state;
  attach("live", false);
  for (int i = 0; i < 550; i++) {
    gs_rpc_call *link = attach(gs_arena_format(&arena, "%d", i), false);
    TELL(link, 1, END, .end = &GS_PB(end, ));
    gs_rpc_call_close(link);
  }
  gs_hub_tick(hub, 1);
  const gs_pb_target_list *list = HEAR(ASK("ListTargets", empty, ), target_list);
  assert_int_equal(list->n_targets, 1 + 512);
  assert_string_equal(list->targets[0]->id, "live");
  assert_string_equal(list->targets[1]->id, "38");
  assert_non_null(strstr(list->notices[0]->text, "forgot net-2, net-2"));
}

static void an_archive_answers_while_it_is_connected(void **state) {
  (void)state;
  gs_pb_refusal *refusal = &GS_PB(refusal, .what = "change", .reason = "it has no updates");
  gs_rpc_call *link =
      greet(GS_PB(hello, .id = "a", .name = "dump", .n_abilities = 2,
                  .abilities = (char *[]){"archive", "read"}, .n_refusals = 1, .refusals = &refusal));
  TELL(link, 1, END, .end = &GS_PB(end, ));
  assert_string_equal(HEAR(ASK("AddWatch", watch, .text = "change > 1"), watch)->warning,
                      "target 'dump' refuses 'change': it has no updates");
  gs_rpc_call *recheck = ASK("Recheck", recheck_request, ), *read = ASK("ReadTensor", read_tensor_request, );
  gs_pb_command *command;
  do command = HEAR(link, command);
  while (command->body_case != GS_COMMAND(RECHECK));
  TELL(link, 2, HIT, .hit = A_HIT);
  TELL(link, 3, REPLY, .reply = &GS_PB(reply, .command = command->id));
  assert_int_equal(HEAR(recheck, hit_list)->n_hits, 1);
  assert_false(read->finished);
  gs_rpc_call_close(link);
  assert_int_equal(read->status, GS_ABORTED);
  assert_true(the_target()->n_abilities == 1 && the_target()->state == GS_STATE(ENDED));
  assert_int_equal(ASK("Recheck", recheck_request, )->status, GS_FAILED_PRECONDITION);
}

static void past_the_limit_on_hits_targets_fold_and_clients_get_snapshots(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", false);
  uint64_t n = 0;
  while (n < GS_MAX_HIT_BURST - 1) TELL(link, ++n, HIT, .hit = A_HIT);
  while (link->backlog_bytes) assert_int_equal(HEAR(link, command)->batch_ms, 0);
  TELL(link, ++n, HIT, .hit = A_HIT);
  assert_int_equal(HEAR(link, command)->batch_ms, 100);

  gs_rpc_call *client = ASK("Subscribe", empty, );
  assert_non_null(HEAR(client, event)->snapshot);
  gs_pb_hit *folded = A_HIT;
  folded->count = 10;
  TELL(link, ++n, HIT, .hit = folded);
  assert_int_equal(client->backlog_bytes, 0);
  const gs_pb_target_list *list = HEAR(ASK("ListTargets", empty, ), target_list);
  assert_true(list->skipped_events == 1 && list->targets[0]->coalesced_hits == 9);
  assert_int_equal(list->targets[0]->hits, GS_MAX_HIT_BURST + 10);

  for (int64_t ns = 0; ns < 6 * GS_NS_PER_S; ns += GS_HUB_TICK_NS) gs_hub_tick(hub, ns);
  assert_int_equal(HEAR(client, event)->body_case, GS_EVENT(TARGET));
  gs_rpc_call_notify_drained(client);
  const gs_pb_snapshot *snapshot = HEAR(client, event)->snapshot;
  assert_int_equal(snapshot->hits[snapshot->n_hits - 1]->count, 10);
  uint32_t batch_ms = 1;
  while (link->backlog_bytes) batch_ms = HEAR(link, command)->batch_ms;
  assert_int_equal(batch_ms, 0);
}

static void many_clients_get_a_snapshot_in_place_of_many_hits(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", false), *client = NULL;
  for (int i = 0; i < 100; i++) HEAR(client = ASK("Subscribe", empty, ), event);
  for (uint64_t n = 1; n <= 1000; n++) TELL(link, n, HIT, .hit = A_HIT);
  size_t heard = 0;
  for (; client->backlog_bytes; heard++) HEAR(client, event);
  assert_in_range(heard, 1, GS_MAX_SENT_HIT_BURST / 100);
  assert_int_equal(HEAR(ASK("ListTargets", empty, ), target_list)->skipped_events, 100 * (1000 - heard));
}

static void large_reports_take_turns_and_survive_a_crash(void **state) {
  (void)state;
  gs_rpc_call *links[] = {attach("a", false), attach("b", false), attach("c", false)};
  gs_pb_hit *large = A_HIT;
  large->watch = gs_arena_format(&arena, "%40000s", "nan");
  for (size_t i = 0; i < GS_COUNT(links); i++) TELL(links[i], 1, HIT, .hit = large);
  assert_int_equal(HEAR(ASK("GetTarget", target_request, .target = "b"), target)->hits, 0);
  assert_true(gs_hub_dispatch(hub));
  assert_true(gs_hub_dispatch(hub));
  gs_rpc_call_close(links[2]);
  assert_false(gs_hub_dispatch(hub));
  const gs_pb_target_list *list = HEAR(ASK("ListTargets", empty, ), target_list);
  for (size_t i = 0; i < GS_COUNT(links); i++) assert_int_equal(list->targets[i]->hits, 1);
}

static gs_pb_unchecked *an_unchecked(char *what) {
  return gs_arena_copy(&arena, &GS_PB(unchecked, .what = what, .reason = "why"), 1, sizeof(gs_pb_unchecked));
}

static void what_is_unchecked_is_kept_once_and_bounded(void **state) {
  (void)state;
  gs_pb_unchecked *first = an_unchecked("first");
  gs_rpc_call *link = greet(GS_PB(hello, .id = "a", .n_unchecked = 1, .unchecked = &first));
  TELL(link, 1, UNCHECKED, .unchecked = first);
  assert_int_equal(the_target()->n_unchecked, 1);
  for (uint64_t n = 2; n < 500; n++)
    TELL(link, n, UNCHECKED, .unchecked = an_unchecked(gs_arena_format(&arena, "%-300d", (int)n)));
  const gs_pb_target *target = the_target();
  assert_int_equal(target->n_unchecked, 80);
  assert_string_equal(target->unchecked[0]->what, "first");
  assert_int_equal(strlen(target->unchecked[1]->what), 255);
  assert_string_equal(target->unchecked[79]->what, "more things");
}

static void an_outcome_has_the_news_and_the_last_has_all(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", true);
  TELL(link, 1, UNCHECKED, .unchecked = an_unchecked("early"));
  TELL(link, 2, STOP, .stop = &GS_PB(stop, .number = 1));
  gs_rpc_call *one = ASK("Resume", resume_request, ), *other = ASK("Resume", resume_request, );
  TELL(link, 3, STOP, .stop = &GS_PB(stop, .number = 2));
  assert_int_equal(HEAR(one, outcome)->n_unchecked, 1);
  assert_int_equal(HEAR(other, outcome)->n_unchecked, 1);

  one = ASK("Resume", resume_request, );
  TELL(link, 4, UNCHECKED, .unchecked = an_unchecked("late"));
  TELL(link, 5, STOP, .stop = &GS_PB(stop, .number = 3));
  const gs_pb_outcome *outcome = HEAR(one, outcome);
  assert_int_equal(outcome->n_unchecked, 1);
  assert_string_equal(outcome->unchecked[0]->what, "late");

  one = ASK("Resume", resume_request, );
  TELL(link, 6, END, .end = &GS_PB(end, ));
  assert_int_equal(HEAR(one, outcome)->n_unchecked, 2);
}

static void a_confirmed_rule_waits_for_the_targets_but_not_for_ever(void **state) {
  (void)state;
  gs_rpc_call *links[] = {attach("a", false), attach("b", false)};
  gs_rpc_call *add = ASK("AddWatch", watch, .text = "nan", .confirm = true);
  TELL(links[0], 1, REPLY, .reply = &GS_PB(reply, .command = HEAR(links[0], command)->id));
  assert_false(add->finished);
  TELL(links[1], 1, UNCHECKED, .unchecked = an_unchecked("the watch 'nan'"));
  TELL(links[1], 2, REPLY,
       .reply = &GS_PB(reply, .command = HEAR(links[1], command)->id, .code = GS_INTERNAL));
  assert_string_equal(HEAR(add, watch)->warning, "target 'net-2' has left it unchecked: why");

  gs_rpc_call_close(ASK("AddWatch", watch, .text = "inf", .confirm = true));
  add = ASK("AddBreakpoint", breakpoint, .text = "n", .confirm = true);
  gs_hub_tick(hub, GS_NS_PER_S - 1);
  assert_false(add->finished);
  gs_hub_tick(hub, GS_NS_PER_S);
  assert_int_equal(HEAR(add, breakpoint)->id, 1);
}

static void a_refused_rule_is_unchecked_whichever_came_first(void **state) {
  (void)state;
  ASK("AddWatch", watch, .text = "change > 1");
  gs_pb_refusal *refusal = &GS_PB(refusal, .what = "absmax", .reason = "no elements");
  ASK("AddWatch", watch, .text = "absmax > 1");
  greet(GS_PB(hello, .id = "a", .name = "net", .n_refusals = 1, .refusals = &refusal));
  gs_rpc_call *add =
      ASK("AddBreakpoint", breakpoint, .text = "n", .condition = "absmax > 2", .confirm = true);
  assert_string_equal(HEAR(add, breakpoint)->warning, "target 'net' refuses 'absmax': no elements");
  const gs_pb_target *target = the_target();
  assert_int_equal(target->n_unchecked, 2);
  assert_string_equal(target->unchecked[0]->what, "the watch 'absmax > 1'");
  assert_string_equal(target->unchecked[1]->what, "the breakpoint 'n' if absmax > 2");
}

static void a_watch_that_a_target_ran_without_is_unchecked(void **state) {
  (void)state;
  ASK("AddWatch", watch, .text = "nan");
  gs_rpc_call *link = attach("a", false);
  ASK("AddWatch", watch, .text = "inf");  // into a connection that is already dead
  gs_rpc_call_close(link);
  attach("a", false);
  const gs_pb_target *target = the_target();
  assert_int_equal(target->n_unchecked, 1);
  assert_string_equal(target->unchecked[0]->what, "the watch 'inf'");
}

static void what_the_server_cannot_take_in_is_unchecked(void **state) {
  (void)state;
  gs_rpc_call *link = attach("a", false);
  TELL(link, 1, HIT, .hit = &GS_PB(hit, .count = 3));
  tell(link, &GS_PB(target_event, .number = 2));  // of a sort that is yet to be invented
  TELL(link, 3, END, .end = &GS_PB(end, .coverage = &GS_PB(coverage, )));
  const gs_pb_target *target = the_target();
  assert_true(target->hits == 3 && target->dropped_hits == 3);
  assert_int_equal(target->n_unchecked, 2);
  assert_int_equal(target->end->coverage->unchecked, 2);
}

static void assert_refused(const gs_rpc_call *call, const char *words) {
  assert_int_equal(call->status, GS_RESOURCE_EXHAUSTED);
  assert_non_null(strstr(call->message, words));
}

static void past_each_limit_comes_a_refusal(void **state) {
  (void)state;
  gs_rpc_call *link = NULL, *client = NULL;
  for (int i = 0; i < GS_MAX_CONNECTED_TARGETS; i++) link = attach(gs_arena_format(&arena, "%d", i), false);
  gs_pb_report hello = GS_PB(report, .body_case = GS_REPORT(HELLO), .hello = &GS_PB(hello, .id = "one more"));
  assert_refused(dial(GS_LINK_SERVICE "Attach", &hello), "1024 targets");
  attach("0", false);  // one that dials again takes its own place
  gs_rpc_call_close(link);
  assert_false(dial(GS_LINK_SERVICE "Attach", &hello)->finished);

  for (int i = 0; i < GS_MAX_SUBSCRIBERS; i++) assert_false((client = ASK("Subscribe", empty, ))->finished);
  assert_refused(ASK("Subscribe", empty, ), "256 subscribed clients");
  gs_rpc_call_close(client);
  assert_false(ASK("Subscribe", empty, )->finished);

  for (int i = 0; i < GS_MAX_WAITING_CALLS; i++)
    assert_false(ASK("Pause", target_request, .target = "0")->finished);
  assert_refused(ASK("Pause", target_request, .target = "0"), "1024 calls");
}

static void watches_are_limited(void **state) {
  (void)state;
  for (int i = 0; i < GS_MAX_RULES; i++)
    assert_int_equal(ASK("AddWatch", watch, .text = "nan")->status, GS_OK);
  assert_refused(ASK("AddWatch", watch, .text = "nan"), "at most 100000");
}

static void a_rule_goes_to_a_few_targets_in_each_round(void **state) {
  (void)state;
  for (int i = 0; i < 256; i++) attach(gs_arena_format(&arena, "%d", i), false);
  flushes = 0;
  assert_true(ASK("AddWatch", watch, .text = "nan")->finished);
  assert_int_equal(flushes, 2);  // of the reply
  gs_rpc_call_close(calls.items[100]);
  size_t sent = 0;
  for (bool has_more = true; has_more; sent += flushes) {
    flushes = 0;
    has_more = gs_hub_dispatch(hub);
    assert_in_range(flushes, 1, 8);
  }
  assert_int_equal(sent, 255);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(a_resume_waits_for_the_stop_at_the_start),
      TEST(all_who_wait_get_the_same_stop),
      TEST(an_ended_target_answers_only_when_no_other_has_come),
      TEST(events_sent_again_count_once),
      TEST(a_silent_target_is_lost_and_may_come_back),
      TEST(a_client_that_never_reads_costs_little_and_catches_up),
      TEST(an_answer_that_breaks_off_is_a_failure),
      TEST(a_graph_that_comes_again_replaces_the_first),
      TEST(the_oldest_ended_targets_are_forgotten),
      TEST(an_archive_answers_while_it_is_connected),
      TEST(a_rule_goes_to_a_few_targets_in_each_round),
      TEST(past_the_limit_on_hits_targets_fold_and_clients_get_snapshots),
      TEST(what_is_unchecked_is_kept_once_and_bounded),
      TEST(an_outcome_has_the_news_and_the_last_has_all),
      TEST(a_confirmed_rule_waits_for_the_targets_but_not_for_ever),
      TEST(a_refused_rule_is_unchecked_whichever_came_first),
      TEST(a_watch_that_a_target_ran_without_is_unchecked),
      TEST(what_the_server_cannot_take_in_is_unchecked),
      TEST(past_each_limit_comes_a_refusal),
      TEST(watches_are_limited),
      TEST(large_reports_take_turns_and_survive_a_crash),
      TEST(many_clients_get_a_snapshot_in_place_of_many_hits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
