// Jobs of several ranks, played by scripted targets.
#include <string.h>

#include "stage.h"

enum { RANKS = 3 };

static struct {
  gs_rpc_call *link;
  uint64_t events, stops, collectives;
} ranks[RANKS];

static int64_t now_ns;

static void pass_seconds(double seconds) {
  for (int64_t until_ns = now_ns + (int64_t)(seconds * GS_NS_PER_S); now_ns < until_ns;)
    gs_hub_tick(hub, now_ns += GS_HUB_TICK_NS);
}

static void report(int rank, gs_pb_target_event *event) {
  if (event) event->number = ++ranks[rank].events;
  gs_pb_progress progress =
      GS_PB(progress, .n_events = event != NULL, .events = &event, .collectives = ranks[rank].collectives);
  say(ranks[rank].link, &GS_PB(report, .body_case = GS_REPORT(PROGRESS), .progress = &progress));
}

#define REPORT(rank, NAME, ...) \
  report((rank), &GS_PB(target_event, .body_case = GS_TARGET_EVENT(NAME), __VA_ARGS__))

static void stops(int rank, char *reason, int64_t step) {
  REPORT(rank, STOP,
         .stop = &GS_PB(stop, .reason = reason, .number = ++ranks[rank].stops,
                        .position = &GS_PB(position, .step = step)));
}

static void resumes(int rank) { REPORT(rank, RESUMED, .resumed = &GS_PB(empty, )); }
static void ends(int rank) { REPORT(rank, END, .end = &GS_PB(end, )); }
static void begins_collective(int rank) { ranks[rank].collectives++, report(rank, NULL); }

static void hits_and(bool will_stop, int rank, int64_t step, char *reason, bool from_other_rank) {
  REPORT(rank, HIT, .stops = will_stop,
         .hit = &GS_PB(hit, .count = 1, .group = ranks[rank].events + 1, .watch = "fault",
                       .position = &GS_PB(position, .step = step), .summary = &GS_PB(summary, ),
                       .cause = &GS_PB(cause, .reason = reason, .from_other_rank = from_other_rank)));
}

static void hits(int rank, int64_t step, char *reason, bool from_other_rank) {
  hits_and(false, rank, step, reason, from_other_rank);
}

static void stops_at_hit(int rank, int64_t step, bool from_other_rank) {
  hits_and(true, rank, step, "", from_other_rank);
  stops(rank, "hit", step);
}

static gs_rpc_call *greet_as_rank(char *job, uint32_t rank, bool waits) {
  return greet(GS_PB(hello, .id = gs_arena_format(&arena, "%s%u", job, rank), .name = "net", .waits = waits,
                     .member = &GS_PB(member, .job = job, .rank = rank, .ranks = RANKS)));
}

static void attaches(int rank, bool waits) {
  ranks[rank].link = greet_as_rank("job", (uint32_t)rank, waits);
  if (waits) stops(rank, "start", 0);
}

// The next command that is more than an acknowledgement, or an empty one.
static gs_pb_command *command_to(int rank) {
  static gs_pb_command none;
  while (ranks[rank].link->backlog_bytes) {
    gs_pb_command *command = HEAR(ranks[rank].link, command);
    if (command->body_case) return command;
  }
  return &none;
}

// One letter for each rank's next command: Continue, Steps, Over, Pause, Join, Kill, Detach, or '-' for none.
static const char *told(void) {
  static char letters[RANKS + 1];
  for (int rank = 0; rank < RANKS; rank++) {
    const gs_pb_command *command = command_to(rank);
    switch (command->body_case) {
    case GS_COMMAND(RESUME): letters[rank] = "COIURSN"[command->resume->mode]; break;
    case GS_COMMAND(PAUSE): letters[rank] = 'P'; break;
    case GS_COMMAND(JOIN): letters[rank] = 'J'; break;
    case GS_COMMAND(KILL): letters[rank] = 'K'; break;
    case GS_COMMAND(DETACH): letters[rank] = 'D'; break;
    default: letters[rank] = command->body_case ? '?' : '-';
    }
  }
  return letters;
}

static gs_pb_target *named(char *name) {
  return HEAR(ASK("GetTarget", target_request, .target = name), target);
}
static char *outcome_of(gs_rpc_call *call) { return HEAR(call, outcome)->target->name; }

static int start_job(void **state) {
  memset(ranks, 0, sizeof ranks);
  now_ns = 0;
  return start(state);
}

static void run_job(void) {
  for (int rank = RANKS; rank--;) attaches(rank, false);
}

static void stop_job_at_hit_of(int hitter) {
  run_job();
  stops(hitter, "hit", 4);
  for (int rank = 0; rank < RANKS; rank++)
    if (rank != hitter) stops(rank, "pause", 4);
  told();
}

static void a_job_is_one_target_with_named_ranks(void **state) {
  (void)state;
  run_job();
  assert_string_equal(named("")->name, "net/0");
  assert_string_equal(named("net")->name, "net/0");
  assert_int_equal(named("net/2")->member->rank, 2);
  greet_as_rank("other", 1, false);
  greet_as_rank("other", 0, false);
  assert_string_equal(named("net-2")->name, "net-2/0");
  assert_string_equal(named("other1")->name, "net-2/1");
  assert_non_null(strstr(ASK("GetTarget", target_request, )->message, "2 targets are live (net, net-2)"));
}

static void a_job_whose_id_is_used_again_is_a_new_one(void **state) {
  (void)state;
  run_job();
  hits(0, 1, "yesterday", false);
  for (int rank = 0; rank < RANKS; rank++) ends(rank);
  greet(GS_PB(hello, .id = "again", .name = "net", .member = &GS_PB(member, .job = "job", .ranks = RANKS)));
  assert_true(!strcmp(named("")->id, "again") && strcmp(named("")->member->job, "job") != 0);
  assert_int_equal(HEAR(ASK("ListHits", list_hits_request, ), hit_list)->n_hits, 0);
}

static void continue_waits_for_every_rank_at_the_start(void **state) {
  (void)state;
  attaches(1, true);
  gs_rpc_call *resume = ASK("Resume", resume_request, .attach_timeout_s = 10);
  attaches(0, true);
  assert_false(command_to(0)->body_case || command_to(1)->body_case);
  attaches(2, true);
  assert_string_equal(told(), "CCC");
  for (int rank = 0; rank < RANKS; rank++) {
    assert_false(resume->finished);
    resumes(rank);
    ends(rank);
  }
  assert_non_null(HEAR(resume, outcome)->target->end);
}

static void a_rank_that_never_comes_is_missed(void **state) {
  (void)state;
  attaches(0, true);
  gs_rpc_call *resume = ASK("Resume", resume_request, );
  for (int i = 0; i < 61; i++) pass_seconds(1), report(0, NULL);
  assert_string_equal(resume->message, "job 'net' still lacks 2 of its 3 ranks");
}

static void a_hit_stops_the_job_and_its_rank_leads(void **state) {
  (void)state;
  run_job();
  gs_rpc_call *resume = ASK("Resume", resume_request, );
  assert_string_equal(told(), "CCC");
  stops(1, "hit", 4);
  assert_string_equal(told(), "P-P");
  stops(2, "hit", 4);
  assert_false(resume->finished);
  begins_collective(0);
  assert_true(named("net/0")->waiting);
  const gs_pb_target *leader = HEAR(resume, outcome)->target;
  assert_true(!strcmp(leader->name, "net/1") && leader->stop->position->rank == 1);
  assert_string_equal(named("")->name, "net/1");

  ASK("Resume", resume_request, .target = "net/2");
  assert_string_equal(told(), "CCC");  // which also clears the pause of rank 0
  resumes(1), resumes(2);
  assert_false(named("net/0")->waiting);
}

static void a_rank_that_is_slow_to_stop_does_not_hold_the_answer(void **state) {
  (void)state;
  run_job();
  gs_rpc_call *pause = ASK("Pause", target_request, );
  assert_string_equal(told(), "PPP");
  stops(0, "pause", 1);
  pass_seconds(2);
  assert_string_equal(outcome_of(pause), "net/0");
}

static void a_pause_that_crosses_continue_is_passed(void **state) {
  (void)state;
  run_job();
  stops(0, "breakpoint", 1);
  told();
  gs_rpc_call *resume = ASK("Resume", resume_request, );
  assert_string_equal(told(), "CCC");
  stops(2, "pause", 1);
  assert_int_equal(command_to(2)->known_stop, 1);
  assert_false(resume->finished);
}

static void stepping_one_rank_brings_the_others_to_its_collectives(void **state) {
  (void)state;
  stop_job_at_hit_of(1);
  gs_rpc_call *step = ASK("Resume", resume_request, .mode = GS_MODE(OVER));
  assert_string_equal(told(), "-O-");
  resumes(1);
  begins_collective(1);
  assert_true(command_to(0)->join == 1 && command_to(2)->join == 1);
  stops(1, "step", 4);
  assert_string_equal(outcome_of(step), "net/1");
  resumes(0), resumes(2);
  assert_string_equal(told(), "---");  // they are left to get there
  begins_collective(0), stops(0, "step", 4);
  begins_collective(2), stops(2, "step", 4);
  assert_string_equal(told(), "---");
  assert_string_equal(named("")->name, "net/1");
}

static void the_others_make_way_for_a_step_that_takes_long(void **state) {
  (void)state;
  stop_job_at_hit_of(0);
  gs_rpc_call *step = ASK("Resume", resume_request, .mode = GS_MODE(OVER), .target = "net/2");
  resumes(2);
  pass_seconds(2.5);
  assert_string_equal(told(), "--O");
  pass_seconds(1);
  assert_string_equal(told(), "CC-");
  resumes(0), resumes(1);
  stops(2, "step", 4);
  assert_string_equal(told(), "PP-");
  assert_string_equal(outcome_of(step), "net/2");
}

static void a_hit_elsewhere_ends_a_step(void **state) {
  (void)state;
  stop_job_at_hit_of(0);
  gs_rpc_call *step = ASK("Resume", resume_request, .mode = GS_MODE(OVER));
  resumes(0), begins_collective(0);
  resumes(1), begins_collective(1), stops(1, "step", 4);
  resumes(2), stops(2, "hit", 4);
  assert_string_equal(outcome_of(step), "net/2");
}

static void whole_steps_bring_every_rank_to_the_same_one(void **state) {
  (void)state;
  run_job();
  stops(0, "hit", 4), stops(1, "pause", 5), stops(2, "pause", 4);
  told();
  gs_rpc_call *step = ASK("Resume", resume_request, .mode = GS_MODE(STEPS), .steps = 3);
  assert_true(command_to(0)->resume->steps == 3 && command_to(1)->resume->steps == 2);
  assert_int_equal(command_to(2)->resume->steps, 3);
  for (int rank = 0; rank < RANKS; rank++) {
    assert_false(step->finished);
    resumes(rank), stops(rank, "step", 7);
  }
  assert_int_equal(HEAR(step, outcome)->target->stop->position->step, 7);
  assert_string_equal(told(), "---");
}

static void the_job_goes_on_when_its_leaders_stop_times_out(void **state) {
  (void)state;
  stop_job_at_hit_of(2);
  resumes(0);
  assert_string_equal(told(), "P--");
  resumes(2);
  assert_string_equal(told(), "CCC");
  stops(0, "pause", 4);
  assert_string_equal(told(), "C--");
}

static void kill_and_detach_reach_every_rank(void **state) {
  (void)state;
  stop_job_at_hit_of(1);
  gs_rpc_call *detach = ASK("Detach", target_request, .target = "net/2");
  assert_string_equal(told(), "DDD");
  resumes(2), ends(2);
  assert_string_equal(told(), "---");
  gs_rpc_call *kill = ASK("Kill", target_request, );
  assert_string_equal(told(), "KK-");
  ends(0);
  assert_false(kill->finished || detach->finished);
  ends(1);
  assert_true(kill->finished && detach->finished);
}

static void hits_are_the_jobs_and_why_finds_who_went_bad_first(void **state) {
  (void)state;
  run_job();
  hits(0, 1, "long ago", false);
  hits(0, 7, "an all-reduce", true);
  hits(2, 8, "a bad weight", false);
  hits(1, 7, "a logarithm", false);
  hits(0, 9, "a bad weight", false);
  assert_string_equal(HEAR(ASK("Why", why_request, ), cause)->reason, "a logarithm");
  assert_string_equal(HEAR(ASK("Why", why_request, .target = "net/2"), cause)->reason, "a bad weight");
  const gs_pb_hit_list *page = HEAR(ASK("ListHits", list_hits_request, .limit = 3), hit_list);
  assert_true(page->n_hits == 3 && page->more && page->hits[2]->position->rank == 2);
  page = HEAR(ASK("ListHits", list_hits_request, .target = page->target, .after_id = 3), hit_list);
  assert_true(page->n_hits == 2 && !page->more && page->hits[0]->position->rank == 1);
  assert_int_equal(HEAR(ASK("ListHits", list_hits_request, .target = "net/0"), hit_list)->n_hits, 3);
  for (int rank = 0; rank < RANKS; rank++) ends(rank);
  assert_string_equal(named("")->name, "net/1");
}

#define JOB_TEST(name) cmocka_unit_test_setup_teardown(name, start_job, finish)

static void one_cause_is_one_stop_and_one_incident(void **state) {
  (void)state;
  run_job();
  gs_rpc_call *resume = ASK("Resume", resume_request, );
  stops_at_hit(0, 4, true);
  stops_at_hit(1, 4, false);
  stops(2, "pause", 4);
  assert_string_equal(outcome_of(resume), "net/1");

  resume = ASK("Resume", resume_request, );
  for (int rank = 0; rank < RANKS; rank++) resumes(rank);
  while (strcmp(told(), "---") != 0) continue;
  for (int echo = 0; echo < 21; echo++) {
    stops_at_hit(2, 4 + echo / 10, true);
    assert_string_equal(told(), "--C");
    resumes(2);
  }
  assert_false(resume->finished);

  stops_at_hit(2, 9, true);  // after a break, it is of another cause
  assert_string_equal(told(), "PP-");
  hits(0, 9, "", false);
  hits(1, 9, "", false);
  gs_pb_hit_list *list = HEAR(ASK("ListHits", list_hits_request, ), hit_list);
  const uint64_t last_three[] = {24, 24, 26};
  assert_int_equal(list->n_hits, 26);
  for (size_t i = 0; i < 26; i++) assert_int_equal(list->hits[i]->incident, i < 23 ? 1 : last_three[i - 23]);
}

static void a_kill_fails_no_rank(void **state) {
  (void)state;
  stop_job_at_hit_of(0);
  gs_rpc_call *kill = ASK("Kill", target_request, );
  REPORT(0, END, .end = &GS_PB(end, .killed = true));
  REPORT(1, END, .end = &GS_PB(end, .error = "Connection closed by peer"));
  gs_rpc_call_close(ranks[2].link);
  assert_true(kill->finished);
  for (int rank = 0; rank < RANKS; rank++) {
    const gs_pb_end *end = named(gs_arena_format(&arena, "net/%d", rank))->end;
    assert_true(end && end->killed && !*end->error);
  }
}

static void a_rank_that_ends_takes_no_other_with_it(void **state) {
  (void)state;
  stop_job_at_hit_of(1);
  gs_rpc_call *resume = ASK("Resume", resume_request, );
  for (int rank = 0; rank < RANKS; rank++) resumes(rank);
  told();
  ends(1), ends(2);
  pass_seconds(8);
  assert_string_equal(told(), "---");
  assert_false(resume->finished);
  ends(0);
  assert_true(resume->finished);
}

static void the_ranks_of_two_users_never_merge(void **state) {
  (void)state;
  gs_caller ann = issue("user", "ann"), bob = issue("user", "bob"), anns_other = issue("user", "ann");
  caller = ann, ranks[0].link = greet_as_rank("none/0/localhost/29500", 0, false);
  caller = bob, ranks[1].link = greet_as_rank("none/0/localhost/29500", 1, false);
  caller = anns_other, ranks[2].link = greet_as_rank("none/0/localhost/29500", 2, false);
  char *job_of_ann = named("")->member->job;
  caller = admin;
  greet_as_rank(job_of_ann, 1, false);
  assert_string_not_equal(named("")->member->job, job_of_ann);
  caller = ann;
  ASK("Kill", target_request, );
  assert_string_equal(told(), "K-K");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_job_is_one_target_with_named_ranks),
      JOB_TEST(a_job_whose_id_is_used_again_is_a_new_one),
      JOB_TEST(continue_waits_for_every_rank_at_the_start),
      JOB_TEST(a_rank_that_never_comes_is_missed),
      JOB_TEST(a_hit_stops_the_job_and_its_rank_leads),
      JOB_TEST(a_rank_that_is_slow_to_stop_does_not_hold_the_answer),
      JOB_TEST(a_pause_that_crosses_continue_is_passed),
      JOB_TEST(stepping_one_rank_brings_the_others_to_its_collectives),
      JOB_TEST(the_others_make_way_for_a_step_that_takes_long),
      JOB_TEST(a_hit_elsewhere_ends_a_step),
      JOB_TEST(whole_steps_bring_every_rank_to_the_same_one),
      JOB_TEST(the_job_goes_on_when_its_leaders_stop_times_out),
      JOB_TEST(kill_and_detach_reach_every_rank),
      JOB_TEST(hits_are_the_jobs_and_why_finds_who_went_bad_first),
      JOB_TEST(one_cause_is_one_stop_and_one_incident),
      JOB_TEST(a_kill_fails_no_rank),
      JOB_TEST(a_rank_that_ends_takes_no_other_with_it),
      JOB_TEST(the_ranks_of_two_users_never_merge),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
