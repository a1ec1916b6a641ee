#include "cmd/cause.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cmd/remote.h"
#include "cmd/report.h"

// People are shown this many links from each end of the way to the origin.
enum { SHOWN_FROM_EACH_END = 6 };

const gs_flag gs_why_flags[] = {
    {"hit", "ID", "the tensor of that hit, as it was then"},
    {"step", "N", "the tensor as it was in that step"},
    {"element", "INDEX", "an index such as 3,0, or one row-major offset (default: the worst element)"},
    {0},
};

static gs_status read_element(gs_invocation *call, gs_pb_why_request *request, gs_error *err) {
  char *text = gs_flag_text(call, "element", NULL);
  if (!text) return GS_OK;
  if (!(request->index = GS_ARENA_NEW(&call->arena, int64_t, strlen(text)))) return gs_out_of_memory(err);
  for (char *at = text + strspn(text, "[ "), *end; *at || !request->n_index; at = end + strspn(end, ",] ")) {
    int64_t number = strtoll(at, &end, 10);
    if (end == at || number < 0)
      return gs_usage(call, err, "--element takes an index such as 3,0, or an offset, not '%s'", text);
    request->index[request->n_index++] = number;
  }
  if (request->n_index == 1) {
    request->element_case = GS_WHY(OFFSET);
    request->offset = (uint64_t)request->index[--request->n_index];
  }
  return GS_OK;
}

gs_status gs_read_why_request(gs_invocation *call, gs_pb_why_request *out_request, gs_error *err) {
  int64_t hit = 0;
  GS_TRY(gs_flag_integer(call, "hit", 1, INT64_MAX, &hit, err));
  *out_request = GS_PB(why_request, .target = gs_target_flag(call), .hit = (uint64_t)hit);
  GS_TRY(read_element(call, out_request, err));
  if (!call->operands.count)
    return gs_flag_given(call, "step") ? gs_usage(call, err, "--step needs a TENSOR") : GS_OK;
  if (hit) return gs_usage(call, err, "give only one of TENSOR and --hit");
  gs_pb_tensor_ref ref = GS_PB(tensor_ref, .name = (char *)call->operands.items[0]);
  GS_TRY(gs_flag_moment(call, &ref.at, err));
  out_request->tensor = gs_arena_copy(&call->arena, &ref, 1, sizeof ref);
  return out_request->tensor ? GS_OK : gs_out_of_memory(err);
}

// ---- JSON

static json_t *json_of_element(const gs_pb_tensor_element *e) {
  return json_pack("{s:o s:s s:o s:o}", "tensor", gs_json_text(e->tensor), "dtype", e->dtype, "element",
                   gs_json_integers(e->index, e->n_index), "value", gs_json_number(e->value));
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

static void emit_cause(const gs_pb_cause *cause) {
  json_t *path = json_array();
  for (size_t i = 0; i < cause->n_path; i++) json_array_append_new(path, json_of_link(cause->path[i]));
  gs_emit("cause", "s:o s:o s:o s:o s:b s:o", "*", json_of_place(cause->path[cause->origin]), "reason",
          gs_json_text(cause->reason), "background", gs_json_text(cause->background), "remedy",
          gs_json_text(cause->remedy), "intended", cause->intended, "path", path);
}

// ---- For people

static gs_phrase phrase_element(const gs_pb_tensor_element *element) {
  return gs_phrase_type(element->tensor, element->index, element->n_index);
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

static void show_cause(const gs_pb_cause *cause, bool all) {
  gs_paragraph("", GS_BOLD, cause->reason);
  const gs_pb_cause_link *origin = cause->path[cause->origin];
  gs_phrase what = phrase_element(origin->element);
  gs_append(what.text, sizeof what.text, " at");
  gs_show_position("  ", what.text, origin->position);
  if (*cause->background) gs_newline(), gs_paragraph("", GS_PLAIN, cause->background);
  gs_newline();
  show_path(cause, all);
  if (*cause->remedy) gs_newline(), gs_paragraph("Try: ", GS_GOOD, cause->remedy);
}

static bool has_origin(const gs_pb_cause *cause) {
  for (size_t i = 0; i < cause->n_path; i++)
    if (!cause->path[i]->position || !cause->path[i]->element) return false;
  return cause->origin < cause->n_path;
}

void gs_report_cause(const gs_invocation *call, const gs_pb_cause *cause) {
  if (has_origin(cause) && call->json)
    emit_cause(cause);
  else if (has_origin(cause))
    show_cause(cause, gs_flag_given(call, "all"));
  else if (call->json)
    gs_emit("healthy", "s:o", "reason", gs_json_text(cause->reason));
  else
    gs_paragraph("", GS_PLAIN, cause->reason);
}
