// A cause, for people or as JSON.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "report/show.h"

// People are shown this many links from each end of the way to the origin, and this many runs of a run-up.
enum { SHOWN_FROM_EACH_END = 6, SHOWN_RUNS = 6 };

static bool has_index(const gs_pb_tensor_element *e) { return e->n_index || !e->summary; }

// ---- JSON

static json_t *json_of_element(const gs_pb_tensor_element *e) {
  return json_pack("{s:o s:s s:o* s:o* s:o}", "tensor", gs_json_text(e->tensor), "dtype", e->dtype, "element",
                   has_index(e) ? gs_json_integers(e->index, e->n_index) : NULL, "summary",
                   e->summary ? gs_json_summary(e->summary) : NULL, "value", gs_json_number(e->value));
}

// Its position, its element and its operands.
static json_t *json_of_place(const gs_pb_cause_link *link) {
  json_t *object = gs_json_position(link->position), *operands = json_array();
  for (size_t i = 0; i < link->n_operands; i++)
    json_array_append_new(operands, json_of_element(link->operands[i]));
  json_object_update_new(object, json_of_element(link->element));
  json_object_set_new(object, "operands", operands);
  return object;
}

static json_t *json_of_link(const gs_pb_cause_link *link) {
  json_t *object = json_of_place(link);
  json_object_update_new(
      object, json_pack("{s:I s:s s:o s:b s:b s:I}", "operand_total", GS_JSON_INT(link->operand_total),
                        "role", link->role, "text", gs_json_text(link->text), "copy", link->is_copy,
                        "approximate", link->approximate, "omitted", GS_JSON_INT(link->omitted)));
  return object;
}

static json_t *json_of_run_up(const gs_pb_cause *cause) {
  json_t *list = cause->n_run_up ? json_array() : json_null();
  for (size_t i = 0; i < cause->n_run_up; i++) {
    json_t *points = json_array();
    for (size_t j = 0; j < cause->run_up[i]->n_points; j++) {
      const gs_pb_run_up__point *point = cause->run_up[i]->points[j];
      json_array_append_new(
          points, json_pack("{s:I s:I s:o}", "step", GS_JSON_INT(point->step), "run", GS_JSON_INT(point->run),
                            "summary", gs_json_summary(point->summary)));
    }
    json_array_append_new(
        list, json_pack("{s:o s:o}", "tensor", gs_json_text(cause->run_up[i]->tensor), "points", points));
  }
  return list;
}

json_t *gs_json_cause(const gs_pb_cause *cause) {
  json_t *path = json_array();
  for (size_t i = 0; i < cause->n_path; i++) json_array_append_new(path, json_of_link(cause->path[i]));
  return gs_json_event("cause", "s:o s:o s:o s:o* s:b s:b s:o s:o s:o*", "*",
                       json_of_place(cause->path[cause->origin]), "reason", gs_json_text(cause->reason),
                       "background", gs_json_text(cause->background), "remedy",
                       cause->unsure ? NULL : gs_json_text(cause->remedy), "unsure", cause->unsure,
                       "intended", cause->intended, "path", path, "run_up", json_of_run_up(cause),
                       "from_other_rank", cause->from_other_rank ? json_true() : NULL);
}

// ---- For people

static gs_phrase phrase_element(const gs_pb_tensor_element *element) {
  gs_phrase whole = {""};
  gs_append(whole.text, sizeof whole.text, "%s", element->tensor);
  return !has_index(element) ? whole : gs_phrase_type(element->tensor, element->index, element->n_index);
}

static bool is_worth_showing(const gs_pb_cause *cause, size_t at) {
  return !cause->path[at]->is_copy || at == 0 || at == cause->origin || cause->path[at]->approximate;
}

static void add_row(gs_table *table, const gs_pb_cause_link *link, const gs_pb_position *above,
                    bool with_element) {
  bool is_origin = !strcmp(link->role, "origin");
  const gs_pb_position *p = link->position;
  gs_cell(table, is_origin ? GS_ALARM : GS_NAME, "  %c %s", is_origin ? '>' : ' ', p->node);
  if (with_element) gs_cell(table, GS_FAINT, "%s", phrase_element(link->element).text);
  gs_cell(table, is_origin ? GS_ALARM : GS_PLAIN, "%s%s", link->text,
          link->approximate ? " (approximate link)" : "");
  if (p->step != above->step || strcmp(p->root, above->root) != 0)
    gs_cell(table, GS_FAINT, "step %" PRId64 ", root %s", p->step, p->root);
  gs_end_row(table);
}

// In the order in which it was computed, which is the reverse of the path's.
static void show_path(const gs_pb_cause *cause, bool all) {
  size_t after_origin = 0;
  for (size_t i = 0; i < cause->origin; i++) after_origin += is_worth_showing(cause, i);
  gs_table table = {0};
  const gs_pb_position *above = cause->path[cause->origin]->position;
  uint64_t passed_over = 0;
  for (size_t i = cause->n_path, rank = 0; i--;) {
    const gs_pb_cause_link *link = cause->path[i];
    if (!all && !is_worth_showing(cause, i)) continue;
    rank += i < cause->origin;
    if (!all && rank > SHOWN_FROM_EACH_END && rank + SHOWN_FROM_EACH_END <= after_origin) {
      passed_over += 1 + link->omitted;
      continue;
    }
    if (passed_over)
      gs_cell(&table, GS_FAINT, "    (%s more)", gs_amount(passed_over, "").text), gs_end_row(&table);
    add_row(&table, link, above, all);
    above = link->position;
    passed_over = all ? link->omitted : 0;
  }
  gs_table_print(&table);
}

static void add_point(gs_table *table, const gs_pb_run_up__point *point, bool has_runs) {
  gs_cell(table, GS_FAINT, "    step %" PRId64, point->step);
  if (has_runs) gs_cell(table, GS_FAINT, "run %" PRId64, point->run);
  gs_cell(table, GS_PLAIN, "%s", gs_phrase_statistics(point->summary).text);
  gs_cell(table, GS_ALARM, "%s", gs_phrase_nonfinite(point->summary).text);
  gs_end_row(table);
}

static void show_run_up(const gs_pb_run_up *run_up, bool all) {
  gs_put(GS_PLAIN, "  Run-up of ");
  gs_line(GS_NAME, "%s", run_up->tensor);
  gs_table table = {0};
  bool has_runs = false;
  for (size_t i = 1; i < run_up->n_points; i++)
    has_runs |= run_up->points[i]->step == run_up->points[i - 1]->step;
  for (size_t i = 0; i < run_up->n_points; i++)
    if (run_up->points[i]->summary && (all || i + SHOWN_RUNS >= run_up->n_points))
      add_point(&table, run_up->points[i], has_runs);
  gs_table_print(&table);
}

static void show_cause(const gs_pb_cause *cause, bool all) {
  gs_paragraph(cause->unsure ? "Unsure: " : "", GS_BOLD, cause->reason);
  const gs_pb_cause_link *origin = cause->path[cause->origin];
  gs_phrase what = phrase_element(origin->element);
  if (!strcmp(what.text, origin->position->node)) *what.text = '\0';
  gs_append(what.text, sizeof what.text, "%sat", *what.text ? " " : "");
  gs_show_position("  ", what.text, origin->position);
  if (*cause->background) gs_newline(), gs_paragraph("", GS_PLAIN, cause->background);
  gs_newline();
  show_path(cause, all);
  if (cause->n_run_up) gs_newline();
  for (size_t i = 0; i < cause->n_run_up; i++) show_run_up(cause->run_up[i], all);
  if (*cause->remedy && !cause->unsure) gs_newline(), gs_paragraph("Try: ", GS_GOOD, cause->remedy);
}

static bool has_origin(const gs_pb_cause *cause) {
  for (size_t i = 0; i < cause->n_path; i++)
    if (!cause->path[i]->position || !cause->path[i]->element) return false;
  return cause->origin < cause->n_path;
}

void gs_show_cause(gs_format format, const gs_pb_cause *cause) {
  if (has_origin(cause) && format.json)
    gs_json_print(gs_json_cause(cause));
  else if (has_origin(cause))
    show_cause(cause, format.all);
  else if (format.json && cause->unsure)
    gs_emit("cause", "s:o s:b s:[]", "reason", gs_json_text(cause->reason), "unsure", true, "path");
  else if (format.json)
    gs_emit("healthy", "s:o", "reason", gs_json_text(cause->reason));
  else
    gs_paragraph(cause->unsure ? "Unsure: " : "", GS_PLAIN, cause->reason);
}
