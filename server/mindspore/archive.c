#include "mindspore/archive.h"

#include <string.h>

// Of one scan's hits. Past the first limit only those that begin a group are sent.
enum { MAX_PLAIN_HITS = 5000, MAX_HITS = 10000 };

struct gs_ms_archive {
  gs_ms_rank *rank;
  gs_ms_mailbox mailbox;
  gs_ms_link *link;
  gs_ms_rules rules;
  gs_ms_scan scan;
  const gs_ms_scan *observer;  // NULL after the first scan
  uint64_t hits, last_group;
  bool has_chosen_present;
  pthread_t thread;
  bool running;
};

static void move_to(gs_ms_archive *a, size_t index, const char *node) {
  const gs_ms_run *run = &a->rank->runs.items[a->rank->present = index].run;
  gs_position position = gs_ms_position(run, gs_graph_find_node(run->root->graph, node));
  gs_ms_link_move(a->link, &position);
}

// The first hit decides what is shown, unless the user has.
static void show_hit(gs_ms_archive *a, const gs_pb_position *at) {
  for (size_t i = 0; !a->has_chosen_present && i < a->rank->runs.count; i++) {
    const gs_ms_run *run = &a->rank->runs.items[i].run;
    if ((a->has_chosen_present = run->step == at->step && !strcmp(run->root->graph->name, at->root)))
      move_to(a, i, at->node);
  }
}

static bool on_event(void *context, gs_pb_target_event *event) {
  gs_ms_archive *a = context;
  const gs_pb_hit *hit = event->body_case == GS_TARGET_EVENT(HIT) ? event->hit : NULL;
  if (hit) show_hit(a, hit->position);
  if (hit && ++a->hits > (hit->group > a->last_group ? MAX_HITS : MAX_PLAIN_HITS))
    a->hits--, gs_ms_link_count_dropped_hit(a->link);
  else
    gs_ms_link_record(a->link, event);
  if (hit) a->last_group = GS_MAX(a->last_group, hit->group);
  if (a->observer) a->observer->tell(a->observer->context, event);
  return true;
}

static bool show_work(gs_ms_archive *a, size_t done, size_t total) {
  gs_ms_link_show_work(
      a->link, &GS_PB(work, .what = "Reading the dump", .done = (int64_t)done, .total = (int64_t)total));
  gs_ms_link_attend(a->link);
  return !gs_ms_mailbox_is_closed(&a->mailbox);
}

// ---- Searching

typedef struct search {
  gs_ms_archive *archive;
  uint64_t command;
  gs_responses *responses;
} search;

static bool on_found(void *context, gs_pb_target_event *event) {
  gs_payloads_add(&((search *)context)->responses->messages, &GS_PB(search_result, .hit = event->hit));
  return false;
}

static bool search_on(void *context, const gs_ms_run *next, size_t done, size_t total) {
  search *s = context;
  (void)next;
  return show_work(s->archive, done, total) && !gs_ms_link_is_cancelled(s->archive->link, s->command);
}

static gs_status find_first(search *s, const char *watch, gs_error *err) {
  gs_ms_rank *rank = s->archive->rank;
  gs_ms_rules rules = gs_ms_rank_rules(rank, NULL);
  gs_status status = gs_ms_rules_add_local(&rules, watch, err);
  if (status == GS_OK) status = gs_ms_require_match(rank, rules.list.items[0]->watch, err);
  if (status == GS_OK)
    status = gs_ms_scan_rank(rank, &rules, &(gs_ms_scan){on_found, search_on, .context = s}, err);
  gs_ms_link_show_work(s->archive->link, NULL);
  gs_ms_rules_free(&rules);
  return status == GS_OK && !s->responses->messages.count
             ? gs_respond(s->responses, &GS_PB(search_result, ), err)
             : status;
}

// ---- Commands

static gs_status travel(gs_ms_archive *a, const gs_pb_travel_request *request, gs_error *err) {
  gs_ms_rank *rank = a->rank;
  const gs_ms_run *run;
  GS_TRY(rank->source.find_run(rank, NULL, -1, &run, err));
  if (request->mode > GS_TRAVEL_MODE(BACK_STEPS))
    return gs_fail(err, GS_FAILED_PRECONDITION, "a dump is gone through by steps: 'goto --step N'");
  int64_t step = request->mode == GS_TRAVEL_MODE(STEP) ? request->step : run->step - GS_MAX(request->step, 1);
  GS_TRY(rank->source.find_run(rank, NULL, GS_MAX(step, 0), &run, err));
  move_to(a, (size_t)((const gs_ms_dumped_run *)run - rank->runs.items), "");
  a->has_chosen_present = true;
  return GS_OK;
}

static gs_status scan_new_rules(gs_ms_archive *a, gs_error *err) {
  a->hits = 0;
  gs_status status = gs_ms_scan_rank(a->rank, &a->rules, &a->scan, err);
  gs_ms_link_show_work(a->link, NULL);
  gs_pb_coverage coverage = gs_ms_coverage_encode(&a->rank->coverage);
  GS_MS_RECORD(a->link, END, .end = &GS_PB(end, .steps = gs_ms_rank_steps(a->rank), .coverage = &coverage));
  return status;
}

static gs_status perform(gs_ms_archive *a, const gs_pb_command *command, gs_error *err) {
  switch (command->body_case) {
  case GS_COMMAND(WELCOME): gs_ms_rules_welcome(&a->rules, command->welcome); break;
  case GS_COMMAND(RULE): GS_TRY(gs_ms_rules_set(&a->rules, command->rule, err)); break;
  case GS_COMMAND(RECHECK): break;  // every watch has been asked of every run
  case GS_COMMAND(TRAVEL): return travel(a, command->travel, err);
  default: return gs_fail(err, GS_FAILED_PRECONDITION, "a dump cannot be run or edited");
  }
  return a->running ? scan_new_rules(a, err) : GS_OK;
}

// False if no message came.
static bool obey_next(gs_ms_archive *a, unsigned sorts, int64_t timeout_ns) {
  gs_ms_message *message = gs_ms_mailbox_take(&a->mailbox, sorts, timeout_ns);
  gs_pb_command *command =
      message ? gs_payload_unpack(message->payloads.items[0], GS_PB_TYPE(command), NULL) : NULL;
  gs_ms_message_free(message);
  if (!command) return false;
  gs_error err;
  if (command->body_case == GS_COMMAND(QUERY)) {
    gs_responses responses = {0};
    gs_status status =
        command->query->request_case == GS_QUERY(SEARCH)
            ? find_first(&(search){a, command->id, &responses}, command->query->search->watch, &err)
            : gs_ms_answer(&a->rank->source, command->query, &responses, &err);
    gs_ms_link_answer(a->link, command->id, status, &err, &responses);
  } else {
    gs_status status = perform(a, command, &err);
    gs_ms_link_flush(a->link);  // so that the server knows where it is before it has the reply
    gs_ms_link_reply(a->link, command->id, status, &err);
    gs_ms_link_flush(a->link);
  }
  gs_message_free(command);
  return true;
}

// Tensors can be looked at while a scan goes on.
static bool scan_on(void *context, const gs_ms_run *next, size_t done, size_t total) {
  gs_ms_archive *a = context;
  while (obey_next(a, GS_MS_QUERY, 0)) continue;
  return show_work(a, done, total) &&
         (!a->observer || a->observer->proceed(a->observer->context, next, done, total));
}

static void *serve(void *context) {
  gs_ms_archive *a = context;
  for (; !gs_ms_mailbox_is_closed(&a->mailbox); gs_ms_link_attend(a->link))
    obey_next(a, GS_MS_COMMAND | GS_MS_QUERY, GS_MS_ATTEND_NS);
  return NULL;
}

static gs_status add_own_watches(gs_ms_archive *a, const gs_ms_archive_options *options, gs_error *err) {
  for (size_t i = 0; i < options->watch_count; i++) {
    bool is_known = false;
    GS_EACH (rule, a->rules.list)
      is_known |= (*rule)->watch && !strcmp((*rule)->watch->text, options->watches[i]);
    if (!is_known) GS_TRY(gs_ms_rules_add_local(&a->rules, options->watches[i], err));
  }
  return GS_OK;
}

static gs_status attach(gs_ms_archive *a, const gs_ms_archive_options *options, gs_error *err) {
  gs_ms_rank *rank = a->rank;
  char *abilities[] = {"read", "replay", "travel", "archive"};
  gs_pb_hello hello =
      GS_PB(hello, .name = (char *)options->name, .n_abilities = GS_COUNT(abilities), .abilities = abilities,
            .planned_steps = gs_ms_rank_steps(rank), .n_notes = rank->notes.count, .notes = rank->notes.items,
            .member = options->member, .n_refusals = rank->refusals.count, .refusals = rank->refusals.items);
  GS_TRY(gs_ms_link_open(options->server, &hello, &rank->roots, &rank->coverage.unchecked, &a->mailbox,
                         &a->link, err));
  GS_EACH (each, rank->runs) gs_ms_link_note_run(a->link, &each->run);
  if (rank->runs.count) move_to(a, rank->present, "");
  GS_MS_RECORD(a->link, END, .end = &GS_PB(end, .steps = gs_ms_rank_steps(rank)));
  while (obey_next(a, GS_MS_COMMAND, 0)) continue;
  GS_TRY(add_own_watches(a, options, err));
  GS_TRY(scan_new_rules(a, err));
  a->observer = NULL;
  gs_ms_link_drain(a->link);
  options->on_checked(options->observer->context, rank);
  a->running = true;
  if (!pthread_create(&a->thread, NULL, serve, a)) return GS_OK;
  a->running = false;
  return gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
}

gs_status gs_ms_archive_open(gs_ms_rank *rank, const gs_ms_archive_options *options,
                             gs_ms_archive **out_archive, gs_error *err) {
  gs_ms_archive *a = malloc(sizeof *a);
  if (!a) return gs_out_of_memory(err);
  *a = (gs_ms_archive){rank, GS_MS_MAILBOX, .rules = gs_ms_rank_rules(rank, &rank->coverage),
                       .scan = {on_event, scan_on, a, options->observer->explains_all, 0},
                       .observer = options->observer};
  gs_status status = attach(a, options, err);
  if (status == GS_OK)
    *out_archive = a;
  else
    gs_ms_archive_close(a);
  return status;
}

void gs_ms_archive_close(gs_ms_archive *a) {
  if (!a) return;
  gs_ms_mailbox_close(&a->mailbox);
  if (a->running) pthread_join(a->thread, NULL);
  gs_ms_link_close(a->link);
  gs_ms_rules_free(&a->rules);
  gs_ms_mailbox_free(&a->mailbox);
  free(a);
}
