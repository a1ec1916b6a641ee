#include "report/json.h"

#include <math.h>
#include <string.h>

#include "base/arena.h"
#include "base/terminal.h"
#include "rpc/event_message.h"

static const char *target_name;

void gs_json_name_target(const char *name) { target_name = name; }

json_t *gs_json_event(const char *event, const char *fields, ...) {
  char format[256];
  snprintf(format, sizeof format, "{%s}", fields);
  va_list args;
  va_start(args, fields);
  json_t *given = json_vpack_ex(NULL, 0, format, args), *value;
  va_end(args);
  json_t *object = given ? json_pack("{s:s}", "event", event) : NULL;
  if (object && target_name && strcmp(event, "target") != 0)
    json_object_set_new(object, "target", gs_json_text(target_name));
  const char *key;
  json_object_foreach(given, key, value) {
    if (json_is_null(value)) continue;
    if (*key == '*')
      json_object_update(object, value);
    else
      json_object_set(object, key, value);
  }
  json_decref(given);
  return object;
}

// ASCII only, so that no name can command a terminal.
void gs_json_print(json_t *object) {
  char *text = json_dumps(object, JSON_ENSURE_ASCII);
  gs_erase_progress();
  if (text)
    fprintf(gs_terminal_output(), "%s\n", text);
  else
    fputs("graphstep: out of memory\n", stderr);
  free(text);
  json_decref(object);
}

json_t *gs_json_number(double number) {
  return isfinite(number) ? json_real(number)
                          : json_string(isnan(number) ? "NaN"
                                        : number > 0  ? "Infinity"
                                                      : "-Infinity");
}

json_t *gs_json_text(const char *text) {
  gs_arena arena = {0};
  json_t *string = json_string(gs_arena_string(&arena, text));
  gs_arena_free(&arena);
  return string;
}

json_t *gs_json_integers(const int64_t *items, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, json_integer(items[i]));
  return list;
}

json_t *gs_json_strings(char *const *items, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, gs_json_text(items[i]));
  return list;
}

json_t *gs_json_summary(const gs_pb_summary *s) {
  if (!s) return json_null();
  return json_pack("{s:I s:I s:I s:I s:I s:o s:o s:o s:o}", "count", GS_JSON_INT(s->count), "nan",
                   GS_JSON_INT(s->nan), "posinf", GS_JSON_INT(s->posinf), "neginf", GS_JSON_INT(s->neginf),
                   "zeros", GS_JSON_INT(s->zeros), "min", gs_json_number(s->min), "max",
                   gs_json_number(s->max), "mean", gs_json_number(s->mean), "std", gs_json_number(s->std));
}

json_t *gs_json_source_line(const gs_pb_source_line *line) {
  return json_pack("{s:s s:I s:s* s:s*}", "file", line->file, "line", GS_JSON_INT(line->line), "function",
                   *line->function ? line->function : NULL, "text", *line->text ? line->text : NULL);
}

static json_t *json_of_frame(const gs_pb_frame *frame) {
  if (frame->place_case == GS_FRAME(BRANCH))
    return json_pack("{s:s s:s}", "node", frame->node, "branch", frame->branch);
  return json_pack("{s:s s:I}", "node", frame->node, "iteration", GS_JSON_INT(frame->iteration));
}

json_t *gs_json_position(const gs_pb_position *p) {
  if (!p) return json_null();
  json_t *frames = json_array(), *source = p->n_source ? json_array() : NULL;
  for (size_t i = 0; i < p->n_frames; i++) json_array_append_new(frames, json_of_frame(p->frames[i]));
  for (size_t i = 0; i < p->n_source; i++) json_array_append_new(source, gs_json_source_line(p->source[i]));
  return json_pack("{s:I s:o s:I s:s s:s s:o s:o* s:s* s:o* s:o*}", "step", GS_JSON_INT(p->step), "root",
                   gs_json_text(p->root), "run", GS_JSON_INT(p->run), "node", p->node, "op", p->op, "frames",
                   frames, "source", source, "phase", *p->phase ? p->phase : NULL, "rank",
                   gs_has_rank(p) ? json_integer(p->rank) : NULL, "updated", p->updated ? json_true() : NULL);
}
