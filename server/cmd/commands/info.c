#include <inttypes.h>

#include "base/text.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "program/program.h"

typedef struct parameters {
  uint64_t count, elements, shared, updated;
} parameters;

static parameters count_parameters(const gs_graph *graph) {
  parameters p = {0};
  GS_EACH (value, graph->values) {
    if (!value->initial) continue;
    p.count++;
    p.elements += value->initial->count * (value->initial->packs ? 2 : 1);
    p.shared += value->shared;
    p.updated += value->update != GS_NONE;
  }
  return p;
}

// A dimension is a number, a name, or null.
static json_t *json_of_shape(const gs_type *type) {
  json_t *shape = type->has_shape ? json_array() : json_null();
  for (size_t i = 0; type->has_shape && i < type->rank; i++) {
    const char *name = type->dim_names ? type->dim_names[i] : "";
    json_array_append_new(shape, type->dims[i] >= 0 ? json_integer(type->dims[i])
                                 : *name            ? json_string(name)
                                                    : json_null());
  }
  return shape;
}

static json_t *json_of_values(const gs_graph *graph, gs_ids ids) {
  json_t *list = json_array();
  GS_EACH (id, ids) {
    const gs_value *value = &graph->values.items[*id];
    json_array_append_new(list, json_pack("{s:s s:s? s:o}", "name", value->name, "dtype",
                                          value->type.dtype ? gs_dtype_name(value->type.dtype) : NULL,
                                          "shape", json_of_shape(&value->type)));
  }
  return list;
}

static void add_rows(gs_table *table, const char *role, const gs_graph *graph, gs_ids ids) {
  GS_EACH (id, ids) {
    gs_cell(table, GS_FAINT, "  %s", role);
    gs_cell(table, GS_NAME, "%s", graph->values.items[*id].name);
    gs_cell(table, GS_PLAIN, "%s", gs_type_format(&graph->values.items[*id].type).text);
    gs_end_row(table);
  }
}

static void show_root(const gs_program_root *root, const parameters *p, const json_t *unsupported) {
  const gs_graph *graph = root->graph;
  gs_put(GS_BOLD, "Root %s", graph->name);
  gs_put(GS_FAINT, "  %s", root->path);
  if (root->once) gs_put(GS_PLAIN, ", on step 0 only");
  if (root->every > 1) gs_put(GS_PLAIN, ", every %" PRId64 " steps", root->every);
  gs_newline();
  gs_put(GS_PLAIN, "  %s, %s", gs_amount(graph->nodes.count, "node").text,
         gs_amount(p->count, "parameter").text);
  if (p->count) gs_put(GS_PLAIN, " of %s", gs_amount(p->elements, "element").text);
  if (p->shared || p->updated)
    gs_put(GS_PLAIN, " (%" PRIu64 " shared, %" PRIu64 " updated here)", p->shared, p->updated);
  gs_newline();
  gs_table table = {0};
  add_rows(&table, "input", graph, graph->blocks.items[0].inputs);
  add_rows(&table, "output", graph, graph->blocks.items[0].outputs);
  gs_table_print(&table);
  char defaults[200] = "";
  GS_EACH (value, graph->values)
    if (value->input_type) gs_append_item(defaults, sizeof defaults, value->name);
  if (*defaults) gs_line(GS_PLAIN, "  inputs with a default: %s", defaults);
  for (size_t i = 0; i < json_array_size(unsupported); i++)
    gs_line(GS_ALARM, "  unsupported: %s", json_string_value(json_array_get(unsupported, i)));
}

static void note_unsupported(void *list, const char *what) {
  json_array_append_new(list, gs_json_text(what));
}

static json_t *json_of_defaults(const gs_graph *graph) {
  json_t *names = json_array();
  GS_EACH (value, graph->values)
    if (value->input_type) json_array_append_new(names, gs_json_text(value->name));
  return names;
}

static void warn_if_too_new(gs_invocation *call, const gs_graph *graph) {
  gs_error what, reason;
  GS_EACH (node, graph->nodes) {
    if (!gs_is_too_new(NULL, node, &what, &reason)) continue;
    gs_show_unchecked(gs_format_of(call), &GS_PB(unchecked, .what = what.message, .reason = reason.message));
    if (gs_flag_given(call, "strict")) call->exit_status = GS_EXIT_UNCHECKED;
    return;
  }
}

static gs_status report_root(gs_invocation *call, const gs_program_root *root, gs_error *err) {
  const gs_graph *graph = root->graph;
  parameters p = count_parameters(graph);
  json_t *unsupported = json_array();
  bool listed = unsupported && gs_each_unsupported(graph, note_unsupported, unsupported);
  if (listed && call->json)
    gs_emit("root", "s:o s:o s:I s:I s:I s:I s:b s:o s:o s:o s:O", "name", gs_json_text(graph->name), "model",
            gs_json_text(root->path), "nodes", GS_JSON_INT(graph->nodes.count), "parameters",
            GS_JSON_INT(p.count), "parameter_elements", GS_JSON_INT(p.elements), "every",
            GS_JSON_INT(root->every), "once", root->once, "inputs",
            json_of_values(graph, graph->blocks.items[0].inputs), "outputs",
            json_of_values(graph, graph->blocks.items[0].outputs), "defaults", json_of_defaults(graph),
            "unsupported", unsupported);
  else if (listed)
    show_root(root, &p, unsupported);
  json_decref(unsupported);
  warn_if_too_new(call, graph);
  return listed ? GS_OK : gs_out_of_memory(err);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_program *program;
  GS_TRY(gs_program_load(call->operands.items[0], &program, err));
  if (call->json)
    gs_emit("program", "s:o s:I s:s*", "name", gs_json_text(program->name), "steps",
            GS_JSON_INT(program->steps), "until", program->until);
  else if (program->roots.count > 1 || program->steps != 1)
    gs_line(GS_BOLD, "Program %s: %s, %s%s%s", program->name, gs_amount(program->roots.count, "root").text,
            gs_amount((uint64_t)program->steps, "step").text, program->until ? " or until " : "",
            program->until ? program->until : "");
  gs_status status = GS_OK;
  for (size_t i = 0; status == GS_OK && i < program->roots.count; i++)
    status = report_root(call, &program->roots.items[i], err);
  for (size_t i = 0; status == GS_OK && gs_flag_given(call, "strict") && i < program->roots.count; i++)
    status = gs_refuse_unsupported(NULL, &(const gs_graph *){program->roots.items[i].graph}, 1, err);
  if (status != GS_OK) call->exit_status = GS_EXIT_ERROR;
  gs_program_destroy(program);
  return status;
}

static const gs_flag flags[] = {
    {"strict", NULL, "exit with 1 if it cannot run, and with 4 if its opset is newer than graphstep knows"},
    {0},
};

const gs_command gs_command_info = {
    .name = "info",
    .operands = "PROGRAM",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "show a program's roots, inputs, outputs and anything unsupported",
    .example = "info model.onnx",
    .flags = {flags},
    .run = run,
};
