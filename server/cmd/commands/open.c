// This process reads the dump, and the server only asks it: no client can make a server read a file.
#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "cmd/health/files.h"
#include "cmd/interrupt.h"
#include "cmd/service/service.h"
#include "mindspore/archive.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"

#define DEFAULT_WATCH "fault"

typedef struct opening {
  gs_invocation *call;
  gs_format format;
  const char *name;
  gs_strings watches;
  bool shows_all;
  gs_ms_dump dump;
  gs_service service;
  GS_VECTOR(gs_ms_archive *) archives;

  bool is_served;
  gs_pb_hit *first;  // of all ranks so far
  uint64_t hits, unshown_hits, last_group;
  uint64_t tensors, watch_count;  // of all ranks so far, as is the next
  gs_unchecked_set unchecked;
} opening;

static void show_hit(opening *o, const gs_pb_hit *hit) {
  gs_pb_hit *whole = gs_message_clone(hit, NULL);  // which leaves no string NULL
  if (whole) whole->id = GS_MAX(o->hits, 1), gs_show_hit(o->format, whole);
  gs_message_free(whole);
}

// What came from another rank is not the first, wherever it stands.
static bool is_earlier(const gs_pb_hit *a, const gs_pb_hit *b) {
  bool a_is_echo = a->cause && a->cause->from_other_rank, b_is_echo = b->cause && b->cause->from_other_rank;
  if (a->position->step != b->position->step) return a->position->step < b->position->step;
  return a_is_echo != b_is_echo ? b_is_echo : a->position->event < b->position->event;
}

static void take_hit(opening *o, const gs_pb_hit *hit) {
  bool is_first_of_rank = !o->last_group, is_shown = o->format.json || hit->group > o->last_group;
  o->last_group = GS_MAX(o->last_group, hit->group);
  if (is_first_of_rank && (!o->first || is_earlier(hit, o->first)))
    gs_message_free(o->first), o->first = gs_message_clone(hit, NULL);
  if (!o->shows_all) return;
  o->hits++;
  o->unshown_hits += !is_shown;
  if (is_shown) show_hit(o, hit);
}

static void on_hit(void *context, const gs_hit *hit) {
  gs_arena arena = {0};
  gs_hit_message room;
  gs_hit_encode(hit, &room)->cause = gs_cause_encode(hit->cause, &arena);
  take_hit(context, &room.message);
  gs_arena_free(&arena);
}

static bool proceed(void *context, const gs_ms_run *next, size_t done, size_t total) {
  const opening *o = context;
  gs_show_progress("Reading the dump", (int64_t)done, (int64_t)total);
  bool is_too_late = !o->is_served && !o->shows_all && o->first && next->step > o->first->position->step;
  return !is_too_late && !gs_interrupts_exit_status();
}

// ---- What is there

static void describe_rank(const opening *o, const gs_ms_rank *rank) {
  char label[32] = "";
  if (o->dump.count > 1) gs_append(label, sizeof label, "rank %" PRId64 ": ", rank->number);
  if (!o->format.json) {
    GS_EACH (note, rank->notes) gs_note(GS_FAINT, "note", "%s%s", label, *note);
    return;
  }
  json_t *roots = json_array();
  GS_EACH (root, rank->roots) json_array_append_new(roots, json_string((*root)->graph->name));
  gs_emit("target", "s:o s:s s:o s:o* s:I s:o", "name", gs_json_text(o->name), "state", "ended", "roots",
          roots, "rank", o->dump.count > 1 ? json_integer(rank->number) : NULL, "runs",
          GS_JSON_INT(rank->runs.count), "notes", gs_json_strings(rank->notes.items, rank->notes.count));
}

// A watch that can find nothing must not pass for one that has found nothing.
static gs_status check_watches(const opening *o, gs_error *err) {
  GS_EACH (text, o->watches) {
    bool matches = false;
    gs_error warning;
    GS_EACH (rank, o->dump) {
      gs_probes probes = {0};
      gs_status status = gs_ms_add_watch(*rank, &probes, *text, err);
      matches = matches || (status == GS_OK &&
                            gs_ms_require_match(*rank, probes.in_order.items[0]->watch, &warning) == GS_OK);
      gs_probes_free(&probes);
      GS_TRY(status);
    }
    GS_EACH (rank, o->dump) {
      if (!matches)
        gs_ms_report_unchecked(&(*rank)->coverage, NULL, warning.message, "the watch '%s'", *text);
    }
  }
  return GS_OK;
}

static void add_coverage(void *context, const gs_ms_rank *rank) {
  opening *o = context;
  o->tensors += rank->coverage.tensors;
  o->watch_count = GS_MAX(o->watch_count, rank->coverage.watches);
  GS_EACH (unchecked, rank->coverage.unchecked) {
    gs_unchecked_message room;
    if (gs_unchecked_set_add(&o->unchecked, gs_unchecked_encode(unchecked, &room)))
      gs_show_unchecked(o->format, o->unchecked.items[o->unchecked.count - 1]);
  }
}

// ---- Checking, with or without a server

static gs_status check_alone(opening *o, gs_ms_rank *rank, gs_ms_scan *scan, gs_error *err) {
  gs_probes probes = {0};
  gs_status status = GS_OK;
  GS_EACH (text, o->watches) status = status ? status : gs_ms_add_watch(rank, &probes, *text, err);
  if (status == GS_OK) status = gs_ms_scan_rank(rank, &probes, scan, err);
  gs_probes_free(&probes);
  add_coverage(o, rank);
  return status;
}

static gs_status check_ranks(opening *o, gs_ms_server server, gs_error *err) {
  char job[17];
  GS_TRY(gs_random_hex(job, sizeof job - 1, err));
  if (!gs_vector_reserve(&o->archives, o->dump.count)) return gs_out_of_memory(err);
  GS_EACH (rank, o->dump) {
    gs_ms_scan scan = {{.hit = on_hit, .context = o}, proceed, !o->shows_all, .explains_all = o->format.why};
    gs_link_options link = {.server = server.address,
                            .token = server.token,
                            .name = o->name,
                            .job = o->dump.count > 1 ? job : NULL,
                            .rank = (uint32_t)(*rank)->number,
                            .ranks = (uint32_t)o->dump.items[o->dump.count - 1]->number + 1};
    gs_ms_archive_options options = {link, o->watches.items, o->watches.count, &scan, add_coverage};
    o->last_group = 0;
    GS_TRY(o->is_served ? gs_ms_archive_open(*rank, &options, &o->archives.items[o->archives.count], err)
                        : check_alone(o, *rank, &scan, err));
    o->archives.count += o->is_served;
  }
  return GS_OK;
}

static void sum_up(opening *o) {
  int64_t steps = 0;
  size_t runs = 0;
  GS_EACH (rank, o->dump) steps = GS_MAX(steps, gs_ms_rank_steps(*rank)), runs += (*rank)->runs.count;
  if (o->first && !o->shows_all) show_hit(o, o->first);
  gs_pb_coverage coverage =
      GS_PB(coverage, .tensors = o->tensors, .watches = o->watch_count, .unchecked = o->unchecked.count);
  gs_pb_end end = GS_PB(end, .steps = steps, .error = "", .coverage = &coverage);
  if (o->format.json) {
    gs_show_end(o->format, &end);
  } else {
    if (o->unshown_hits)
      gs_line(GS_FAINT, "and %s with the same causes", gs_amount(o->unshown_hits, "more hit").text);
    gs_line(o->first ? GS_FAINT : GS_BOLD, "%s %s of %s, in %s%s%s.",
            o->first || !runs ? "The dump has" : "No hit in", gs_amount(runs, "run").text,
            gs_amount(o->dump.items[0]->roots.count, "root").text, gs_amount((uint64_t)steps, "step").text,
            o->dump.count > 1 ? " and " : "", o->dump.count > 1 ? gs_amount(o->dump.count, "rank").text : "");
    if (o->first && !o->is_served && !o->shows_all)
      end.steps = o->first->position->step;  // it read no further
    gs_show_coverage(&end);
  }
  fflush(gs_terminal_output());
}

static gs_status read_flags(opening *o, gs_error *err) {
  gs_invocation *call = o->call;
  int choice = 0;
  GS_TRY(gs_flag_choice(call, "on-hit", "exit|continue", &choice, err));
  GS_TRY(gs_flag_list(call, "watch", &o->watches, err));
  o->shows_all = choice;
  o->format = (gs_format){.json = call->json, .why = gs_flag_given(call, "why")};
  bool has_own_server = gs_flag_given(call, "browser") || gs_flag_given(call, "no-browser");
  for (const gs_flag *flag = gs_service_flags; flag->name; flag++)
    has_own_server |= gs_flag_given(call, flag->name);
  if (has_own_server && gs_flag_given(call, "server"))
    return gs_usage(call, err, "with --server, the addresses and the browser are that server's");
  o->is_served = has_own_server || gs_flag_given(call, "server") ||
                 !(o->watches.count || o->format.why || call->json || gs_flag_given(call, "on-hit") ||
                   gs_flag_given(call, "strict"));
  static const char *fallback[] = {DEFAULT_WATCH};
  if (!o->watches.count) o->watches = (gs_strings){fallback, 1, 1};
  char path[PATH_MAX];
  const char *folder = realpath(call->operands.items[0], path) ? gs_path_last_part(path) : "dump";
  o->name = gs_arena_string(&call->arena, gs_flag_text(call, "name", folder));
  return o->name ? GS_OK : gs_out_of_memory(err);
}

static gs_status open_dump(opening *o, gs_error *err) {
  gs_invocation *call = o->call;
  GS_TRY(read_flags(o, err));
  GS_TRY(gs_interrupts_start(err));
  GS_TRY(gs_ms_dump_open(call->operands.items[0], &o->dump, err));
  GS_TRY(check_watches(o, err));
  gs_interrupts_handle(&gs_interrupts_noted);
  gs_ms_server server = {gs_flag_text(call, "server", NULL), NULL};
  if (o->is_served && !server.address) {
    GS_TRY(gs_service_start(&o->service, call, err));
    server = (gs_ms_server){o->service.own_address.text, o->service.token.text};
    if (!gs_flag_given(call, "no-browser")) gs_service_open_browser(&o->service);
  }
  GS_EACH (rank, o->dump) describe_rank(o, *rank);
  GS_TRY(check_ranks(o, server, err));
  if ((call->exit_status = gs_interrupts_exit_status())) return GS_OK;
  sum_up(o);
  if (o->is_served) gs_note(GS_FAINT, "note", "the dump stays open until Ctrl+C"), gs_interrupts_await();
  if (o->first)
    call->exit_status = o->is_served ? 0 : GS_EXIT_HIT;
  else if (o->unchecked.count && gs_flag_given(call, "strict"))
    call->exit_status = GS_EXIT_UNCHECKED;
  return GS_OK;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  if (gs_names_health_files(call)) return gs_open_health_files(call, err);
  if (call->operands.count > 1)
    return gs_usage(call, err, "only health records can be opened several at once");
  opening o = {.call = call, .service = {.has_own_rules = true, .has_own_targets = true}};
  gs_status status = open_dump(&o, err);
  GS_EACH (archive, o.archives) gs_ms_archive_close(*archive);
  gs_vector_free(&o.archives);
  gs_service_stop(&o.service);
  gs_message_free(o.first);
  gs_unchecked_set_free(&o.unchecked);
  gs_ms_dump_free(&o.dump);
  return status;
}

static const gs_flag flags[] = {
    {"watch", "WATCH",
     "check it in every step, print the first hit and exit; may be repeated (default: " DEFAULT_WATCH ")"},
    {"why", NULL, "likewise, and explain the hit"},
    {"on-hit", "exit|continue", "print the first hit, or all (default: exit)"},
    {"strict", NULL, "exit with 4 if something could not be checked, and nothing was found"},
    {"server", "HOST:PORT", "show it at a server that is running, until Ctrl+C"},
    {"name", "NAME", "the target's name (default: the folder's)"},
    {"browser", NULL, "serve it and open the browser, even with --watch, --why or --json"},
    {"no-browser", NULL, "serve it, and only print the address"},
    {0},
};

const gs_command gs_command_open = {
    .name = "open",
    .operands = "DIR | FILE...",
    .least_operands = 1,
    .most_operands = GS_ANY_NUMBER,
    .summary = "show health records or a MindSpore dump in the browser, or print a dump's first bad node",
    .example = "open dump --why",
    .flags = {flags, gs_service_flags},
    .run = run,
};
