#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "report/show_study.h"

enum { SHOWN_NODES = 10 };

static size_t count_kept(const gs_pb_root_precision *root) {
  size_t count = 0;
  for (size_t i = 0; i < root->n_nodes; i++) count += root->nodes[i]->kept;
  return count;
}

static void emit_root(const gs_pb_precision_report *report, const gs_pb_root_precision *root) {
  for (gs_pb_headroom **node = root->nodes; node < root->nodes + root->n_nodes; node++)
    gs_emit("headroom", "s:o s:o s:o", "*", gs_json_position((*node)->position), "absmax",
            gs_json_number((*node)->absmax), "headroom", gs_json_number((*node)->headroom));
  for (gs_pb_lost_constant **lost = root->constants; lost < root->constants + root->n_constants; lost++)
    gs_emit("constant", "s:s s:s s:I s:I s:I s:o", "root", root->root, "tensor", (*lost)->tensor, "count",
            GS_JSON_INT((*lost)->count), "overflowing", GS_JSON_INT((*lost)->overflowing), "vanishing",
            GS_JSON_INT((*lost)->vanishing), "example", gs_json_number((*lost)->example));
  for (gs_pb_headroom **node = root->nodes; node < root->nodes + root->n_nodes; node++)
    if ((*node)->kept) gs_emit("keep", "s:o", "*", gs_json_position((*node)->position));
  gs_emit("precision", "s:s s:s s:o s:o s:o s:I s:I s:I", "root", root->root, "dtype", report->dtype,
          "tolerance", gs_json_number(report->tolerance), "error", gs_json_number(root->error),
          "error_with_kept", gs_json_number(root->error_with_kept), "kept", GS_JSON_INT(count_kept(root)),
          "runs", GS_JSON_INT(root->runs), "worst_step", GS_JSON_INT(root->worst_step));
}

static int by_headroom(const void *left, const void *right) {
  const gs_pb_headroom *a = *(gs_pb_headroom *const *)left, *b = *(gs_pb_headroom *const *)right;
  if (a->absmax != b->absmax) return a->absmax > b->absmax ? -1 : 1;
  return a->position->event < b->position->event ? -1 : 1;
}

static void add_node_row(gs_table *table, const gs_pb_headroom *node, bool with_step) {
  gs_cell(table, GS_NAME, "  %s", node->position->node);
  gs_cell(table, GS_PLAIN, "%s", node->position->op);
  gs_cell(table, GS_PLAIN, "%s", gs_phrase_number(node->absmax).text);
  gs_cell(table,
          node->headroom < 1   ? GS_ALARM
          : node->headroom < 2 ? GS_WARNING
                               : GS_PLAIN,
          "%.3gx", node->headroom);
  if (with_step) gs_cell(table, GS_PLAIN, "%" PRId64, node->position->step);
  gs_end_row(table);
}

static void show_nodes(const gs_pb_root_precision *root, size_t count, bool only_kept) {
  gs_table table = {0};
  gs_headings(&table, root->runs > 1 ? "  NODE|OP|LARGEST|HEADROOM|AT STEP" : "  NODE|OP|LARGEST|HEADROOM");
  for (size_t i = 0; i < count; i++)
    if (root->nodes[i]->kept || !only_kept) add_node_row(&table, root->nodes[i], root->runs > 1);
  gs_table_print(&table);
}

// Any large weight has a few elements that vanish, so those are only counted unless all are asked for.
static void show_constants(const gs_pb_root_precision *root, bool all) {
  gs_table table = {0};
  size_t unshown = 0;
  gs_newline();
  gs_line(GS_BOLD,
          root->n_constants ? "Constants that overflow or vanish" : "No constant overflows or vanishes");
  for (gs_pb_lost_constant **lost = root->constants; lost < root->constants + root->n_constants; lost++) {
    if (!all && !(*lost)->overflowing && (*lost)->vanishing * 100 < (*lost)->count) {
      unshown++;
      continue;
    }
    if (!table.cells.count) gs_headings(&table, "  TENSOR|ELEMENTS|OVERFLOW|VANISH|SUCH AS");
    gs_cell(&table, GS_NAME, "  %s", (*lost)->tensor);
    const uint64_t counts[] = {(*lost)->count, (*lost)->overflowing, (*lost)->vanishing};
    for (size_t i = 0; i < GS_COUNT(counts); i++)
      gs_cell(&table, GS_PLAIN, "%llu", (unsigned long long)counts[i]);
    gs_cell(&table, GS_PLAIN, "%s", gs_phrase_number((*lost)->example).text);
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

static void show_root(const gs_pb_precision_report *report, gs_pb_root_precision *root, bool all) {
  gs_line(GS_BOLD, "%s in %s", root->root, report->dtype);
  show_error("With every node converted", root->error, report->tolerance);
  if (root->runs > 1)
    gs_line(GS_PLAIN, "Of %s, the worst is that of step %" PRId64,
            gs_amount((uint64_t)root->runs, "run").text, root->worst_step);
  show_constants(root, all);
  gs_newline();
  if (root->error_with_kept > report->tolerance) {
    gs_line(GS_ALARM, "No list of nodes to keep brings the error within %.3g%%", 100 * report->tolerance);
  } else if (count_kept(root)) {
    gs_line(GS_BOLD, "Keep %s in float32", gs_amount(count_kept(root), "node").text);
    show_nodes(root, root->n_nodes, true);
    show_error("With those kept", root->error_with_kept, report->tolerance);
  } else {
    gs_line(GS_BOLD, "No node needs to stay in float32");
  }
  if (!root->n_nodes) return;
  gs_newline();
  gs_line(GS_BOLD, all ? "Headroom" : "Least headroom");
  if (!all) qsort(root->nodes, root->n_nodes, sizeof(gs_pb_headroom *), by_headroom);
  show_nodes(root, all ? root->n_nodes : GS_MIN(root->n_nodes, SHOWN_NODES), false);
}

void gs_show_precision(gs_format format, const gs_pb_precision_report *report) {
  for (size_t i = 0; i < report->n_roots; i++) {
    if (i && !format.json) gs_newline();
    if (format.json)
      emit_root(report, report->roots[i]);
    else
      show_root(report, report->roots[i], format.all);
  }
  for (size_t i = 0; i < report->n_unchecked; i++) gs_show_unchecked(format, report->unchecked[i]);
}

bool gs_precision_is_met(const gs_pb_precision_report *report) {
  for (size_t i = 0; i < report->n_roots; i++)
    if (report->roots[i]->error_with_kept > report->tolerance) return false;
  return true;
}
