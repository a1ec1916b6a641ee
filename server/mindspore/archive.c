#include "mindspore/archive.h"

#include <string.h>

#include "base/clock.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"

#define PROGRESS_NS (GS_NS_PER_S / 10)

struct gs_ms_archive {
  gs_ms_target target;
  gs_ms_rank *rank;
  gs_ms_mailbox mailbox;
  gs_ms_scan scan;
  const gs_ms_scan *observer;  // NULL after the first scan
  bool has_chosen_present;
  int64_t progress_ns;
  pthread_t thread;
  bool running;
};

static void move_to(gs_ms_archive *a, size_t index, const gs_node *node) {
  gs_position position = gs_ms_position(&a->rank->runs.items[index].run, node ? node->id : GS_NONE);
  a->rank->present = index;
  GS_MS_TELL(&a->target, run_began, &position);
}

// False once the archive is being closed.
static bool show_progress(gs_ms_archive *a, size_t done, size_t total) {
  int64_t now_ns = gs_monotonic_ns();
  if (now_ns - a->progress_ns >= PROGRESS_NS) {
    a->progress_ns = now_ns;
    GS_MS_TELL(&a->target, progressed, "Reading the dump", (int64_t)done, (int64_t)total);
  }
  return !gs_ms_mailbox_is_closed(&a->mailbox);
}

// ---- Scanning

// The first hit decides what is shown, unless the user has.
static void on_hit(void *context, const gs_hit *hit) {
  gs_ms_archive *a = context;
  for (size_t i = 0; !a->has_chosen_present && i < a->rank->runs.count; i++) {
    const gs_ms_run *run = &a->rank->runs.items[i].run;
    if ((a->has_chosen_present = run->step == hit->position.step && run->root->graph == hit->position.root))
      move_to(a, i, hit->position.node);
  }
  GS_MS_TELL(&a->target, hit, hit);
  if (a->observer) a->observer->listener.hit(a->observer->listener.context, hit);
}

static void on_sample(void *context, const gs_sample *sample) {
  GS_MS_TELL(&((gs_ms_archive *)context)->target, sampled, sample);
}

// Tensors can be looked at while a scan goes on.
static bool scan_on(void *context, const gs_ms_run *next, size_t done, size_t total) {
  gs_ms_archive *a = context;
  while (gs_ms_mailbox_take(&a->mailbox, GS_MS_COMMAND | GS_MS_QUERY, false, NULL)) continue;
  return show_progress(a, done, total) &&
         (!a->observer || a->observer->proceed(a->observer->listener.context, next, done, total));
}

static gs_status scan_new_rules(gs_ms_archive *a, gs_error *err) {
  gs_status status = gs_ms_scan_rank(a->rank, &a->target.probes, &a->scan, err);
  gs_ms_target_report_end(&a->target, false);
  return status;
}

static const gs_probe *newest_probe(const gs_ms_archive *a) {
  return a->target.probes.in_order.items[a->target.probes.in_order.count - 1];
}

static void *serve(void *context) {
  gs_ms_archive *a = context;
  while (!gs_ms_mailbox_is_closed(&a->mailbox)) {
    if (a->target.probes.in_order.count && newest_probe(a)->serial > a->scan.scanned_serial)
      scan_new_rules(a, &(gs_error){0});  // which reports its failure as unchecked
    else
      gs_ms_mailbox_take(&a->mailbox, GS_MS_VISITORS, true, NULL);
  }
  return NULL;
}

// ---- Queries and commands

typedef struct search {
  gs_ms_archive *archive;
  gs_responses *responses;
  gs_status status;
  gs_error *err;
} search;

static void on_found(void *context, const gs_hit *hit) {
  search *s = context;
  gs_arena arena = {0};
  gs_hit_message room;
  gs_hit_encode(hit, &room)->cause = gs_cause_encode(hit->cause, &arena);
  s->status = gs_respond(s->responses, &GS_PB(search_result, .hit = &room.message), s->err);
  gs_arena_free(&arena);
}

static bool search_on(void *context, const gs_ms_run *next, size_t done, size_t total) {
  search *s = context;
  (void)next;
  if (show_progress(s->archive, done, total) && !s->archive->target.is_cancelled) return true;
  s->status = gs_fail(s->err, GS_CANCELLED, "the search was cancelled");
  return false;
}

static gs_status find_first(search *s, const char *watch, gs_error *err) {
  gs_ms_rank *rank = s->archive->rank;
  gs_probes probes = {0};
  gs_ms_scan scan = {{.hit = on_found, .context = s}, search_on, .ends_at_hit = true, .is_search = true};
  gs_status status = gs_ms_add_watch(rank, &probes, watch, err);
  if (status == GS_OK) status = gs_ms_require_match(rank, probes.in_order.items[0]->watch, err);
  if (status == GS_OK) status = gs_ms_scan_rank(rank, &probes, &scan, err);
  gs_probes_free(&probes);
  GS_TRY(status);
  GS_TRY(s->status);
  return s->responses->messages.count ? GS_OK : gs_respond(s->responses, &GS_PB(search_result, ), err);
}

static gs_status answer(void *context, const gs_pb_query *query, gs_access *access, gs_responses *responses,
                        gs_error *err) {
  gs_ms_archive *a = context;
  (void)access;
  if (query->request_case != GS_QUERY(SEARCH)) return gs_ms_answer(&a->rank->source, query, responses, err);
  return find_first(&(search){a, responses, GS_OK, err}, query->search->watch, err);
}

static gs_status travel(gs_ms_archive *a, const gs_pb_travel_request *request, gs_error *err) {
  gs_ms_rank *rank = a->rank;
  const gs_ms_run *run;
  GS_TRY(rank->source.find_run(rank, NULL, -1, &run, err));
  if (request->mode > GS_TRAVEL_MODE(BACK_STEPS))
    return gs_fail(err, GS_FAILED_PRECONDITION, "a dump is gone through by steps: 'goto --step N'");
  int64_t step = request->mode == GS_TRAVEL_MODE(STEP) ? request->step : run->step - GS_MAX(request->step, 1);
  GS_TRY(rank->source.find_run(rank, NULL, GS_MAX(step, 0), &run, err));
  move_to(a, (size_t)((const gs_ms_dumped_run *)run - rank->runs.items), NULL);
  a->has_chosen_present = true;
  return GS_OK;
}

static gs_status obey(void *context, const gs_pb_command *command, gs_error *err) {
  switch (command->body_case) {
  case GS_COMMAND(TRAVEL): return travel(context, command->travel, err);
  case GS_COMMAND(RECHECK):  // it is let in only when every watch has been asked of every run
  case GS_COMMAND(CANCEL): return GS_OK;
  default: return gs_fail(err, GS_FAILED_PRECONDITION, "a dump cannot be run or edited");
  }
}

// ---- Opening and closing

static gs_status add_own_watch(gs_ms_archive *a, const char *text, gs_error *err) {
  GS_EACH (probe, a->target.probes.in_order) {
    if ((*probe)->watch && !strcmp((*probe)->watch->text, text)) return GS_OK;
  }
  GS_TRY(gs_ms_add_watch(a->rank, &a->target.probes, text, err));
  GS_MS_TELL(&a->target, own_watch_set, newest_probe(a)->id, text);
  return GS_OK;
}

static gs_status attach(gs_ms_archive *a, gs_link_options options, gs_error *err) {
  gs_ms_rank *rank = a->rank;
  gs_link_target table = gs_ms_target_table(&a->target);
  table.obey = obey, table.answer = answer, table.is_archive = true;
  table.abilities = (const char *[]){"read", "replay", "travel", "archive", NULL};
  table.refusals = rank->refusals.items, table.refusal_count = rank->refusals.count;
  options.planned_steps = a->target.steps;
  options.notes = (const char *const *)rank->notes.items, options.note_count = rank->notes.count;
  gs_ms_mailbox_open_to(&a->mailbox, GS_MS_COMMAND);
  gs_status status = gs_link_open_target(&options, &table, &a->target.link, err);
  gs_ms_mailbox_open_to(&a->mailbox, 0);
  GS_TRY(status);
  GS_EACH (root, rank->roots) GS_MS_TELL(&a->target, root_added, (*root)->graph);
  for (size_t i = 0; i < rank->runs.count; i++) move_to(a, i, NULL);
  gs_ms_target_report_end(&a->target, false);
  return GS_OK;
}

static gs_status start(gs_ms_archive *a, const gs_ms_archive_options *options, gs_error *err) {
  GS_TRY(attach(a, options->link, err));
  for (size_t i = 0; i < options->watch_count; i++) GS_TRY(add_own_watch(a, options->watches[i], err));
  GS_TRY(scan_new_rules(a, err));
  a->observer = NULL;
  gs_ms_mailbox_open_to(&a->mailbox, GS_MS_COMMAND | GS_MS_QUERY);
  gs_link_drain(a->target.link);
  gs_ms_mailbox_open_to(&a->mailbox, 0);
  options->on_checked(options->observer->listener.context, a->rank);
  a->running = !pthread_create(&a->thread, NULL, serve, a);
  return a->running ? GS_OK : gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
}

gs_status gs_ms_archive_open(gs_ms_rank *rank, const gs_ms_archive_options *options,
                             gs_ms_archive **out_archive, gs_error *err) {
  gs_ms_archive *a = malloc(sizeof *a);
  if (!a) return gs_out_of_memory(err);
  gs_listener listener = {.hit = on_hit, .sampled = on_sample, .context = a};
  *a = (gs_ms_archive){{&a->mailbox, &rank->coverage, .steps = gs_ms_rank_steps(rank)},
                       rank,
                       GS_MS_MAILBOX,
                       {listener, scan_on, .explains_all = options->observer->explains_all},
                       .observer = options->observer};
  gs_status status = start(a, options, err);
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
  gs_ms_target_close(&a->target);
  free(a);
}
