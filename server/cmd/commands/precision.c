#include "analysis/precision.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "cmd/execution.h"
#include "cmd/interrupt.h"
#include "rpc/event_message.h"

#define TYPE_CHOICES "float16|bfloat16"
#define CONSTANT_CHOICES "cast|clamp"

enum { SHOWN_NODES = 10 };

static json_t *position_of(const gs_headroom *node) {
  gs_position_message room;
  return gs_json_position(gs_position_encode(&node->position, &room));
}

static void emit_root(const gs_precision_options *options, const gs_root_precision *root) {
  GS_EACH (node, root->nodes)
    gs_emit("headroom", "s:o s:o s:o", "*", position_of(node), "absmax", gs_json_number(node->absmax),
            "headroom", gs_json_number(node->headroom));
  GS_EACH (lost, root->constants)
    gs_emit("constant", "s:s s:s s:I s:I s:I s:o", "root", root->root->name, "tensor", lost->value->name,
            "count", GS_JSON_INT(lost->count), "overflowing", GS_JSON_INT(lost->overflowing), "vanishing",
            GS_JSON_INT(lost->vanishing), "example", gs_json_number(lost->example));
  GS_EACH (node, root->nodes)
    if (node->kept) gs_emit("keep", "s:o", "*", position_of(node));
  gs_emit("precision", "s:s s:s s:o s:o s:o s:I s:I s:I", "root", root->root->name, "dtype",
          gs_dtype_name(options->dtype), "tolerance", gs_json_number(options->tolerance), "error",
          gs_json_number(root->error), "error_with_kept", gs_json_number(root->error_with_kept), "kept",
          GS_JSON_INT(root->kept), "runs", GS_JSON_INT(root->runs), "worst_step",
          GS_JSON_INT(root->worst_step));
}

static int by_headroom(const void *left, const void *right) {
  const gs_headroom *a = left, *b = right;
  if (a->absmax != b->absmax) return a->absmax > b->absmax ? -1 : 1;
  return a->position.node->id < b->position.node->id ? -1 : 1;
}

static void add_node_row(gs_table *table, const gs_headroom *node, bool with_step) {
  gs_cell(table, GS_NAME, "  %s", node->position.node->name);
  gs_cell(table, GS_PLAIN, "%s", node->position.node->op);
  gs_cell(table, GS_PLAIN, "%s", gs_phrase_number(node->absmax).text);
  gs_cell(table,
          node->headroom < 1   ? GS_ALARM
          : node->headroom < 2 ? GS_WARNING
                               : GS_PLAIN,
          "%.3gx", node->headroom);
  if (with_step) gs_cell(table, GS_PLAIN, "%" PRId64, node->position.step);
  gs_end_row(table);
}

static void show_nodes(const gs_root_precision *root, size_t count, bool only_kept) {
  gs_table table = {0};
  gs_headings(&table, root->runs > 1 ? "  NODE|OP|LARGEST|HEADROOM|AT STEP" : "  NODE|OP|LARGEST|HEADROOM");
  for (const gs_headroom *node = root->nodes.items; node < root->nodes.items + count; node++)
    if (node->kept || !only_kept) add_node_row(&table, node, root->runs > 1);
  gs_table_print(&table);
}

// Any large weight has a few elements that vanish, so those are only counted unless all are asked for.
static void show_constants(const gs_root_precision *root, bool all) {
  gs_table table = {0};
  size_t unshown = 0;
  gs_newline();
  gs_line(GS_BOLD,
          root->constants.count ? "Constants that overflow or vanish" : "No constant overflows or vanishes");
  GS_EACH (lost, root->constants) {
    if (!all && !lost->overflowing && lost->vanishing * 100 < lost->count) {
      unshown++;
      continue;
    }
    if (!table.cells.count) gs_headings(&table, "  TENSOR|ELEMENTS|OVERFLOW|VANISH|SUCH AS");
    gs_cell(&table, GS_NAME, "  %s", lost->value->name);
    const uint64_t counts[] = {lost->count, lost->overflowing, lost->vanishing};
    for (size_t i = 0; i < GS_COUNT(counts); i++)
      gs_cell(&table, GS_PLAIN, "%llu", (unsigned long long)counts[i]);
    gs_cell(&table, GS_PLAIN, "%s", gs_phrase_number(lost->example).text);
    gs_end_row(&table);
  }
  gs_table_print(&table);
  if (unshown)
    gs_line(GS_FAINT, "  in %s under 1%% vanishes; --all lists them", gs_amount(unshown, "tensor").text);
}

static void show_error(const char *subject, double error, double tolerance) {
  if (isinf(error))
    gs_line(GS_ALARM, "%s, an output gains or loses a NaN or an infinity, or the run fails", subject);
  else
    gs_line(error > tolerance ? GS_ALARM : GS_GOOD,
            "%s, outputs are off by at most %.3g%% of their largest magnitude", subject, 100 * error);
}

static void show_root(const gs_precision_options *options, gs_root_precision *root, bool all) {
  gs_line(GS_BOLD, "%s in %s", root->root->name, gs_dtype_name(options->dtype));
  show_error("With every node converted", root->error, options->tolerance);
  if (root->runs > 1)
    gs_line(GS_PLAIN, "Of %s, the worst is that of step %" PRId64,
            gs_amount((uint64_t)root->runs, "run").text, root->worst_step);
  show_constants(root, all);
  gs_newline();
  if (root->error_with_kept > options->tolerance) {
    gs_line(GS_ALARM, "No list of nodes to keep brings the error within %.3g%%", 100 * options->tolerance);
  } else if (root->kept) {
    gs_line(GS_BOLD, "Keep %s in float32", gs_amount(root->kept, "node").text);
    show_nodes(root, root->nodes.count, true);
    show_error("With those kept", root->error_with_kept, options->tolerance);
  } else {
    gs_line(GS_BOLD, "No node needs to stay in float32");
  }
  if (!root->nodes.count) return;
  gs_newline();
  gs_line(GS_BOLD, all ? "Headroom" : "Least headroom");
  if (!all) qsort(root->nodes.items, root->nodes.count, sizeof *root->nodes.items, by_headroom);
  show_nodes(root, all ? root->nodes.count : GS_MIN(root->nodes.count, SHOWN_NODES), false);
}

// A list of names, or with several roots an object that has a list for each.
static gs_status write_keep_list(const gs_precision *report, bool several, const char *path, gs_error *err) {
  json_t *lists = json_object(), *names = NULL;
  GS_EACH (root, report->roots) {
    json_object_set_new(lists, root->root->name, names = json_array());
    GS_EACH (node, root->nodes)
      if (node->kept) json_array_append_new(names, json_string(node->position.node->name));
  }
  int failed = json_dump_file(several ? lists : names, path, JSON_INDENT(2));
  json_decref(lists);
  return failed ? gs_fail(err, GS_FAILED_PRECONDITION, "cannot write %s: %s", path, strerror(errno)) : GS_OK;
}

static gs_status read_options(gs_invocation *call, gs_precision_options *options, gs_error *err) {
  int to = -1, constants = 0;
  GS_TRY(gs_flag_choice(call, "to", TYPE_CHOICES, &to, err));
  GS_TRY(gs_flag_choice(call, "constants", CONSTANT_CHOICES, &constants, err));
  if (to < 0) return gs_usage(call, err, "say which type to try: --to float16 or --to bfloat16");
  char *end, *tolerance = gs_flag_text(call, "tolerance", "5%");
  *options = (gs_precision_options){to ? GS_BFLOAT16 : GS_FLOAT16, constants, strtod(tolerance, &end)};
  if (*end == '%') options->tolerance /= 100, end++;
  if (*end || !(options->tolerance > 0) || isinf(options->tolerance))
    return gs_usage(call, err, "--tolerance takes a number above 0, such as 0.01 or 1%%, not '%s'",
                    tolerance);
  return GS_OK;
}

static gs_status study(gs_debugger *debugger, void *context, gs_error *err) {
  gs_precision *report = context;
  gs_precision_options options = report->options;
  return gs_precision_study(debugger, &options, report, err);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_precision_options options;
  GS_TRY(read_options(call, &options, err));
  GS_TRY(gs_interrupts_start(err));
  gs_execution execution;
  gs_precision report = {.options = options};
  gs_status status =
      gs_execution_prepare(&execution, call, (gs_debugger_options){.on_hit = GS_ON_HIT_EXIT}, err);
  if (status == GS_OK) status = gs_execution_study(&execution, study, &report, err);
  const char *path = gs_flag_text(call, "keep-list", NULL);
  bool is_met = gs_precision_is_met(&report);
  if (status == GS_OK && path && !is_met)
    gs_warn("the error stays above the tolerance, so %s was not written", path);
  gs_status written = status == GS_OK && path && is_met
                          ? write_keep_list(&report, execution.program->roots.count > 1, path, err)
                          : GS_OK;
  for (size_t i = 0; status == GS_OK && i < report.roots.count; i++) {
    if (i && !call->json) gs_newline();
    if (call->json)
      emit_root(&report.options, &report.roots.items[i]);
    else
      show_root(&report.options, &report.roots.items[i], gs_flag_given(call, "all"));
  }
  if (status == GS_OK && written == GS_OK)
    gs_execution_conclude_study(&execution, &report.unchecked, !is_met);
  gs_precision_free(&report);
  gs_execution_free(&execution);
  return status == GS_OK ? written : status;
}

static const gs_flag flags[] = {
    {"to", TYPE_CHOICES, "the type to try"},
    {"constants", CONSTANT_CHOICES,
     "cast, or clamp to the type's range as onnxruntime's converter does (default: cast)"},
    {"tolerance", "ERROR", "how far an output may move, as a share of its largest magnitude (default: 5%)"},
    {"keep-list", "FILE.json", "write the nodes to keep, as a node_block_list for onnxruntime's converter"},
    {"all", NULL, "list every node's headroom, and every constant that loses an element"},
    {0},
};

const gs_command gs_command_precision = {
    .name = "precision",
    .operands = "PROGRAM",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "try a float32 program in float16 or bfloat16, and find the nodes that must stay in float32",
    .example = "precision model.onnx --to float16 --input x=batch.npy --keep-list keep.json",
    .flags = {flags, gs_input_flags},
    .run = run,
};
