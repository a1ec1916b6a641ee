#include "cmd/client/report.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

gs_format gs_format_of(const gs_invocation *call) {
  return (gs_format){
      .json = call->json, .why = gs_flag_given(call, "why"), .all = gs_flag_given(call, "all")};
}

const char *gs_state_name(const gs_pb_target *target) {
  switch (target->state) {
  case GS_STATE(RUNNING): return "running";
  case GS_STATE(STOPPED): return "stopped";
  case GS_STATE(ENDED): return "ended";
  default: return "lost";
  }
}

gs_phrase gs_phrase_time(double unix_time_s) {
  gs_phrase phrase = {""};
  struct tm local;
  if (unix_time_s > 0 && unix_time_s < 1e12 && localtime_r(&(time_t){(time_t)unix_time_s}, &local))
    strftime(phrase.text, sizeof phrase.text, "%F %R", &local);
  return phrase;
}

json_t *gs_json_target(const gs_pb_target *t) {
  return gs_json_event("target", "s:s s:s s:o s:s s:o s:s* s:o s:o s:s s:s* s:o* s:o*", "name", t->name,
                       "state", gs_state_name(t), "roots", gs_json_strings(t->roots, t->n_roots), "id", t->id,
                       "*", gs_json_position(t->position), "reason", t->stop ? t->stop->reason : NULL,
                       "abilities", gs_json_strings(t->abilities, t->n_abilities), "notes",
                       gs_json_strings(t->notes, t->n_notes), "owner", t->owner, "host",
                       *t->host ? t->host : NULL, "started", t->started ? gs_json_number(t->started) : NULL,
                       "stopped_since", t->stopped_since ? gs_json_number(t->stopped_since) : NULL);
}

bool gs_has_ability(const gs_pb_target *target, const char *ability) {
  for (size_t i = 0; i < target->n_abilities; i++)
    if (!strcmp(target->abilities[i], ability)) return true;
  return false;
}

bool gs_is_archive(const gs_pb_target *target) { return gs_has_ability(target, "archive"); }

static bool is_at_first_hit(const gs_pb_outcome *outcome) {
  const gs_pb_position *stop = outcome->target->stop->position,
                       *hit = outcome->n_hits ? outcome->hits[0]->position : NULL;
  return stop && hit && stop->step == hit->step && stop->event == hit->event &&
         !strcmp(stop->root, hit->root);
}

// An archive has ended, but shows one of its steps.
static void report_archive(const gs_invocation *call, const gs_pb_target *target) {
  if (!gs_is_archive(target) || !target->position) return;
  if (call->json)
    gs_json_print(gs_json_target(target));
  else
    gs_line(GS_BOLD, "Showing step %" PRId64 " of %" PRId64 ", root %s", target->position->step,
            target->end->steps, target->position->root);
}

void gs_report_unchecked(const gs_invocation *call, gs_pb_unchecked *const *list, size_t count) {
  for (size_t i = 0; i < count; i++) gs_show_unchecked(gs_format_of(call), list[i]);
}

gs_status gs_report_outcome(const gs_invocation *call, const gs_pb_outcome *outcome, gs_error *err) {
  const gs_pb_target *target = outcome->target;
  gs_report_unchecked(call, outcome->unchecked, outcome->n_unchecked);
  if (target->state == GS_STATE(LOST))
    return gs_fail(err, GS_UNAVAILABLE, "target '%s' is lost: it has crashed or is cut off", target->name);
  for (size_t i = 0; i < outcome->n_hits; i++) gs_report_hit(call, outcome->hits[i]);
  if (target->end) {
    report_archive(call, target);
    gs_pb_coverage *coverage = target->end->coverage;  // which knows nothing of other ranks
    if (coverage) coverage->unchecked = GS_MAX(coverage->unchecked, outcome->n_unchecked);
    gs_report_end(call, target->end);
  } else if (target->stop && is_at_first_hit(outcome) && !call->json) {
    gs_show_stop_heading(target->stop);  // the hits have said where
  } else if (target->stop) {
    gs_report_stop(call, target->stop);
  } else if (call->json) {
    gs_json_print(gs_json_target(target));
  } else {
    gs_put(GS_GOOD, "Running");
    if (target->position)
      gs_put(GS_PLAIN, " at step %" PRId64 ", root %s", target->position->step, target->position->root);
    gs_newline();
  }
  return GS_OK;
}
