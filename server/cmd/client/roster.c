#include "cmd/client/roster.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmd/client/report.h"

bool gs_share_a_job(const gs_pb_target *a, const gs_pb_target *b) {
  return a->member && b->member && !strcmp(a->member->job, b->member->job);
}

// Each rank moves up to its job's earlier ones.
static void gather_ranks(gs_pb_target **targets, size_t count) {
  for (size_t i = 1; i < count; i++) {
    gs_pb_target *target = targets[i];
    size_t at = 0;
    while (at < i && !gs_share_a_job(targets[at], target)) at++;
    while (at < i && gs_share_a_job(targets[at], target) && targets[at]->member->rank <= target->member->rank)
      at++;
    memmove(&targets[at + 1], &targets[at], (i - at) * sizeof *targets);
    targets[at] = target;
  }
}

static void emit_target(const gs_pb_target *t) {
  json_t *object = gs_json_target(t);
  json_object_update_new(
      object, json_pack("{s:I s:I s:I s:I}", "hits", GS_JSON_INT(t->hits), "coalesced_hits",
                        GS_JSON_INT(t->coalesced_hits), "dropped_hits", GS_JSON_INT(t->dropped_hits),
                        "kept_tensors", GS_JSON_INT(t->kept_tensors)));
  json_object_set_new(object, "mistakes", json_integer(GS_JSON_INT(t->n_mistakes)));
  json_t *unchecked = json_array();
  for (size_t i = 0; i < t->n_unchecked; i++)
    json_array_append_new(unchecked, json_pack("{s:o s:o}", "what", gs_json_text(t->unchecked[i]->what),
                                               "reason", gs_json_text(t->unchecked[i]->reason)));
  json_object_set_new(object, "unchecked", unchecked);
  if (t->member)
    json_object_update_new(
        object, json_pack("{s:s s:I s:I s:b}", "job", t->member->job, "rank", GS_JSON_INT(t->member->rank),
                          "ranks", GS_JSON_INT(t->member->ranks), "waiting", t->waiting));
  gs_json_print(object);
}

static void add_hits(gs_table *table, const gs_pb_target *target) {
  char text[256] = "";
  gs_append_item(text, sizeof text, gs_amount(target->hits, "").text);
  if (target->coalesced_hits)
    gs_append(text, sizeof text, ", %s coalesced", gs_amount(target->coalesced_hits, "").text);
  if (target->dropped_hits)
    gs_append(text, sizeof text, ", %s not kept", gs_amount(target->dropped_hits, "").text);
  gs_cell(table, target->hits ? GS_PLAIN : GS_FAINT, "%s", text);
}

static gs_phrase phrase_state(const gs_pb_target *target) {
  static const struct {
    double seconds;
    const char *name;
  } units[] = {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}};
  gs_phrase phrase = {""};
  gs_append(phrase.text, sizeof phrase.text, "%s", target->waiting ? "waiting" : gs_state_name(target));
  if (target->state != GS_STATE(STOPPED) || !target->stopped_since) return phrase;
  double seconds = GS_MAX(gs_unix_time_s() - target->stopped_since, 0);
  size_t unit = 0;
  while (unit + 1 < GS_COUNT(units) && seconds < 2 * units[unit].seconds) unit++;
  gs_append(phrase.text, sizeof phrase.text, " for %.0f %s", seconds / units[unit].seconds, units[unit].name);
  return phrase;
}

static void add_row(gs_table *table, const gs_pb_target *target) {
  gs_style style = target->state == GS_STATE(RUNNING) && !target->waiting ? GS_GOOD
                   : target->state == GS_STATE(ENDED)                     ? GS_FAINT
                                                                          : GS_WARNING;
  char roots[128] = "";
  for (size_t i = 0; i < target->n_roots; i++) gs_append_item(roots, sizeof roots, target->roots[i]);
  gs_cell(table, GS_NAME, "%s", target->name);
  gs_cell(table, style, "%s", phrase_state(target).text);
  gs_cell(table, GS_PLAIN, "%s", target->owner);
  gs_cell(table, GS_PLAIN, "%s", target->host);
  gs_cell(table, GS_PLAIN, "%s", gs_phrase_time(target->started).text);
  gs_cell(table, GS_PLAIN, "%s", roots);
  add_hits(table, target);
  const gs_pb_position *at = target->position;
  if (target->end)
    gs_cell(table, GS_PLAIN, "after %s", gs_amount((uint64_t)target->end->steps, "full step").text);
  else if (at && target->stop)
    gs_cell(table, GS_PLAIN, "step %" PRId64 ", %s, %s (%s)", at->step, at->root, at->node,
            target->stop->reason);
  else if (at)
    gs_cell(table, GS_PLAIN, "step %" PRId64 "%s", at->step, target->waiting ? ", in a collective" : "");
  else
    gs_cell(table, GS_PLAIN, "%s", "");
  if (target->n_mistakes) gs_cell(table, GS_WARNING, "%s", gs_amount(target->n_mistakes, "mistake").text);
  if (target->n_unchecked == 1)
    gs_cell(table, GS_WARNING, "unchecked: %s", target->unchecked[0]->what);
  else if (target->n_unchecked)
    gs_cell(table, GS_WARNING, "unchecked: %s and %zu more", target->unchecked[0]->what,
            target->n_unchecked - 1);
  gs_end_row(table);
}

void gs_report_roster(const gs_invocation *call, gs_pb_target **targets, size_t count) {
  gather_ranks(targets, count);
  gs_table table = {0};
  if (!call->json)
    gs_headings(&table,
                count ? "TARGET|STATE|OWNER|HOST|STARTED|ROOTS|HITS|POSITION" : "No target has attached.");
  for (size_t i = 0; i < count; i++)
    if (call->json)
      emit_target(targets[i]);
    else
      add_row(&table, targets[i]);
  gs_table_print(&table);
}
