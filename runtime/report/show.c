#include "report/show.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "debug/watch.h"
#include "rpc/event_message.h"

#define APPEND(phrase, ...) gs_append((phrase).text, sizeof(phrase).text, __VA_ARGS__)

gs_phrase gs_phrase_number(double number) { return gs_phrase_number_beside(number, number); }

gs_phrase gs_phrase_number_beside(double number, double other) {
  gs_phrase phrase = {""};
  if (isfinite(number))
    APPEND(phrase, "%.*g", gs_digits_to_tell(number, other, 6), number);
  else
    APPEND(phrase, "%s", isnan(number) ? "NaN" : number > 0 ? "+Inf" : "-Inf");
  return phrase;
}

gs_phrase gs_phrase_type(const char *dtype, const int64_t *dims, size_t rank) {
  gs_phrase phrase = {""};
  APPEND(phrase, "%s[", dtype);
  for (size_t i = 0; i < rank; i++) APPEND(phrase, "%s%" PRId64, i ? ", " : "", dims[i]);
  APPEND(phrase, "]");
  return phrase;
}

gs_phrase gs_phrase_nonfinite(const gs_pb_summary *message) {
  gs_summary summary = gs_summary_decode(message);
  return gs_nonfinite_format(&summary);
}

gs_phrase gs_phrase_statistics(const gs_pb_summary *message) {
  gs_summary summary = gs_summary_decode(message);
  return gs_statistics_format(&summary);
}

gs_phrase gs_phrase_source(const gs_pb_source_line *line) {
  gs_phrase phrase = {""};
  APPEND(phrase, "%s:%" PRIu32, line->file, line->line);
  return phrase;
}

void gs_show_summary(const char *indent, const gs_pb_summary *summary) {
  gs_phrase nonfinite = gs_phrase_nonfinite(summary), statistics = gs_phrase_statistics(summary);
  gs_put(GS_PLAIN, "%s", indent);
  if (*nonfinite.text) gs_put(GS_ALARM, "%s", nonfinite.text);
  gs_line(GS_PLAIN, "%s%s", *nonfinite.text && *statistics.text ? "  " : "", statistics.text);
}

void gs_show_source(const char *indent, const gs_pb_source_line *line) {
  gs_put(GS_FAINT, "%s%s%s%s", indent, gs_phrase_source(line).text, *line->function ? " in " : "",
         line->function);
  gs_line(GS_PLAIN, "%s%s", *line->text ? ":  " : "", line->text);
}

void gs_show_position(const char *indent, const char *preposition, const gs_pb_position *p) {
  if (!p) return;
  gs_put(GS_PLAIN, "%s", indent);
  if (*p->node)
    gs_put(GS_PLAIN, "%s ", preposition), gs_put(GS_NAME, "%s", p->node), gs_put(GS_PLAIN, " (%s), ", p->op);
  gs_put(GS_PLAIN, "step %" PRId64 ", root %s", p->step, p->root);
  if (p->run != p->step) gs_put(GS_PLAIN, ", run %" PRId64, p->run);
  if (*p->phase) gs_put(GS_PLAIN, ", %s", p->phase);
  if (p->updated) gs_put(GS_PLAIN, ", after the update");
  if (gs_has_rank(p)) gs_put(GS_PLAIN, ", rank %" PRIu32, p->rank);
  gs_newline();
  for (size_t i = p->n_frames; i--;) {
    const gs_pb_frame *frame = p->frames[i];
    if (frame->place_case == GS_FRAME(BRANCH))
      gs_line(GS_PLAIN, "%sinside %s, %s", indent, frame->node, frame->branch);
    else
      gs_line(GS_PLAIN, "%sinside %s, iteration %" PRId64, indent, frame->node, frame->iteration);
  }
  if (p->n_source) gs_show_source(indent, p->source[0]);
}

static json_t *json_of_readings(const gs_pb_hit *hit) {
  json_t *list = json_array();
  for (size_t i = 0; i < hit->n_readings; i++) {
    const gs_pb_reading *r = hit->readings[i];
    json_array_append_new(list, json_pack("{s:s s:s s:o s:o s:b}", "quantity", r->quantity, "relation",
                                          r->relation, "threshold", gs_json_number(r->threshold), "actual",
                                          gs_json_number(r->actual), "holds", r->holds));
  }
  return list;
}

// A count of bad elements needs no line of its own, since the summary has it.
static void show_reading(const gs_pb_reading *r) {
  for (gs_quantity count = GS_QUANTITY_NAN; count <= GS_QUANTITY_OVERFLOW; count++)
    if (!strcmp(r->quantity, gs_quantity_names[count])) return;
  bool fraction = !strcmp(r->quantity, "zeros") || !strncmp(r->quantity, "within", strlen("within"));
  double scale = fraction ? 100 : 1;
  const char *unit = fraction ? "%" : "";
  gs_put(GS_PLAIN, "  %s is ", r->quantity);
  if (isnan(r->actual))
    gs_put(GS_FAINT, "undefined");
  else
    gs_put(r->holds ? GS_ALARM : GS_PLAIN, "%s%s",
           gs_phrase_number_beside(scale * r->actual, scale * r->threshold).text, unit);
  gs_line(GS_FAINT, "  (%s%s %s%s)", r->holds ? "" : "not ", r->relation,
          gs_phrase_number_beside(scale * r->threshold, scale * r->actual).text, unit);
}

static bool is_told_by_its_cause(const gs_pb_hit *hit) {
  gs_watch *watch;
  if (gs_watch_parse(hit->watch, &watch, NULL, &(gs_error){0}) != GS_OK) return false;
  bool result = gs_watch_is_verdict(watch) || gs_watch_asks(watch, GS_QUANTITY_SPIKE);
  gs_watch_destroy(watch);
  return result;
}

json_t *gs_json_hit(const gs_pb_hit *hit) {
  return gs_json_event("hit", "s:I s:f s:o s:o s:I s:s s:s s:s s:o s:o s:o s:I s:I s:b s:b", "id",
                       GS_JSON_INT(hit->id), "time", hit->time, "*", gs_json_position(hit->position), "watch",
                       gs_json_text(hit->watch), "watch_id", GS_JSON_INT(hit->watch_id), "tensor",
                       hit->tensor, "kind", hit->kind, "dtype", hit->dtype, "shape",
                       gs_json_integers(hit->shape, hit->n_shape), "summary", gs_json_summary(hit->summary),
                       "readings", json_of_readings(hit), "count", GS_JSON_INT(hit->count), "group",
                       GS_JSON_INT(hit->group), "inherited", hit->inherited, "advisory", hit->advisory);
}

void gs_show_hit(gs_format format, const gs_pb_hit *hit) {
  bool explained = hit->cause && format.why;
  if (format.json) {
    gs_json_print(gs_json_hit(hit));
    if (explained) gs_show_cause(format, hit->cause);
    return;
  }
  if (hit->id)
    gs_put(GS_ALARM, "Hit %" PRIu64 ": ", hit->id);
  else
    gs_put(GS_ALARM, "First held: ");
  gs_put(GS_BOLD, "%s", hit->watch);
  if (hit->count > 1) gs_put(GS_FAINT, "  (%s)", gs_amount(hit->count, "time").text);
  if (hit->advisory) gs_put(GS_FAINT, "  (advisory: the watch is left over, or another user's)");
  gs_newline();
  if (hit->cause && is_told_by_its_cause(hit)) {
    gs_show_cause(format, hit->cause);
    gs_newline();
    return;
  }
  gs_show_position("  ", "at", hit->position);
  gs_put(GS_PLAIN, "  %s ", hit->kind);
  gs_put(GS_NAME, "%s", hit->tensor);
  gs_line(GS_PLAIN, "  %s%s", gs_phrase_type(hit->dtype, hit->shape, hit->n_shape).text,
          hit->inherited ? ", computed from a tensor that also hit" : "");
  gs_show_summary("  ", hit->summary);
  for (size_t i = 0; i < hit->n_readings; i++) show_reading(hit->readings[i]);
  if (explained) gs_newline(), gs_show_cause(format, hit->cause);
}

static void warn_of_stop(const gs_pb_stop *stop) {
  if (*stop->message && strcmp(stop->reason, "error") != 0) gs_warn("%s", stop->message);
}

void gs_show_stop_heading(const gs_pb_stop *stop) {
  static const char *const headings[][2] = {
      {"start", "Waiting at the start"},
      {"hit", "Stopped by a hit"},
      {"breakpoint", "Stopped at breakpoint"},
      {"pause", "Paused"},
      {"error", "Stopped by an error: "},
      {"end", "Stopped at the end"},
      {"travel", "Arrived"},
      {"edit", "Edited"},
  };
  warn_of_stop(stop);
  const char *heading = "Stopped";
  for (size_t i = 0; i < GS_COUNT(headings); i++)
    if (!strcmp(stop->reason, headings[i][0])) heading = headings[i][1];
  gs_put(GS_BOLD, "%s%s", heading, strcmp(stop->reason, "error") ? "" : stop->message);
  if (stop->breakpoint) gs_put(GS_BOLD, " %" PRIu64, stop->breakpoint);
  gs_newline();
}

void gs_show_stop(gs_format format, const gs_pb_stop *stop) {
  if (format.json) {
    warn_of_stop(stop);
    gs_emit("stop", "s:o s:s s:b s:o* s:o*", "*", gs_json_position(stop->position), "reason", stop->reason,
            "after", stop->after, "breakpoint",
            stop->breakpoint ? json_integer(GS_JSON_INT(stop->breakpoint)) : NULL, "message",
            *stop->message ? gs_json_text(stop->message) : NULL);
    return;
  }
  gs_show_stop_heading(stop);
  gs_show_position("  ", stop->after ? "after" : "before", stop->position);
}

void gs_show_mistake(gs_format format, const gs_pb_mistake *m) {
  if (format.json) {
    gs_emit("mistake", "s:o s:o s:o s:o s:o", "rule", gs_json_text(m->rule), "*",
            gs_json_position(m->position), "tensor", gs_json_text(m->tensor), "reason",
            gs_json_text(m->reason), "remedy", gs_json_text(m->remedy));
    return;
  }
  gs_put(GS_WARNING, "Mistake: ");
  gs_put(GS_BOLD, "%s", m->rule);
  if (m->position) gs_put(GS_PLAIN, ", found at step %" PRId64, m->position->step);
  if (m->position && gs_has_rank(m->position)) gs_put(GS_PLAIN, " on rank %" PRIu32, m->position->rank);
  gs_newline();
  gs_paragraph("", GS_PLAIN, m->reason);
  if (m->position && m->position->n_source) gs_show_source("  ", m->position->source[0]);
  gs_paragraph("Try: ", GS_GOOD, m->remedy);
  gs_newline();
}

void gs_show_unchecked(gs_format format, const gs_pb_unchecked *u) {
  bool says_what = !strncmp(u->reason, u->what, strlen(u->what));
  gs_warn("unchecked: %s%s%s", says_what ? "" : u->what, says_what ? "" : ": ", u->reason);
  if (format.json)
    gs_emit("unchecked", "s:o s:o s:o", "what", gs_json_text(u->what), "reason", gs_json_text(u->reason), "*",
            gs_json_position(u->position));
}

void gs_show_coverage(const gs_pb_end *end) {
  const gs_pb_coverage *c = end->coverage;
  if (!c) return;
  gs_put(GS_FAINT, "Checked %s in %s with %s watch%s; ", gs_amount(c->tensors, "tensor").text,
         gs_amount((uint64_t)end->steps, "full step").text, gs_amount(c->watches, "").text,
         c->watches == 1 ? "" : "es");
  gs_line(c->unchecked ? GS_WARNING : GS_FAINT, "%s unchecked",
          c->unchecked ? gs_amount(c->unchecked, "thing").text : "nothing");
}

static json_t *json_of_coverage(const gs_pb_coverage *c) {
  return c ? json_pack("{s:I s:I s:I}", "tensors", GS_JSON_INT(c->tensors), "watches",
                       GS_JSON_INT(c->watches), "unchecked", GS_JSON_INT(c->unchecked))
           : json_null();
}

void gs_show_end(gs_format format, const gs_pb_end *end) {
  if (format.json) {
    gs_emit("end", "s:I s:b s:b s:o s:o*", "steps", GS_JSON_INT(end->steps), "killed", end->killed,
            "detached", end->detached, "*", json_of_coverage(end->coverage), "error",
            *end->error ? gs_json_text(end->error) : NULL);
    return;
  }
  const char *how = *end->error ? "Failed" : end->killed ? "Killed" : end->detached ? "Detached" : "Ended";
  gs_line(*end->error ? GS_ALARM : GS_BOLD, "%s after %s%s%s", how,
          gs_amount((uint64_t)end->steps, "full step").text, *end->error ? ": " : "", end->error);
  gs_show_coverage(end);
}
