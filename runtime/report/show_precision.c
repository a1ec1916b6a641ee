#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "report/show_study.h"

enum { SHOWN_NODES = 10, SHOWN_KEPT = 20 };

static size_t count_kept(const gs_pb_root_precision *root) {
  size_t count = 0;
  for (size_t i = 0; i < root->n_nodes; i++) count += root->nodes[i]->kept;
  return count;
}

static bool is_int8(const gs_pb_precision_report *report) { return !strcmp(report->dtype, "int8"); }

// ---- JSON

static void emit_verdict(const gs_pb_precision_report *report, const gs_pb_root_precision *root) {
  gs_emit("precision", "s:s s:s s:o s:o s:o s:I s:I s:I s:I s:I s:o s:I s:o s:b s:b s:o", "root", root->root,
          "dtype", report->dtype, "tolerance", gs_json_number(report->tolerance), "error",
          gs_json_number(root->error), "error_with_kept", gs_json_number(root->error_with_kept), "kept",
          GS_JSON_INT(count_kept(root)), "runs", GS_JSON_INT(root->runs), "worst_step",
          GS_JSON_INT(root->worst_step), "convertible", GS_JSON_INT(root->convertible), "converted",
          GS_JSON_INT(root->converted), "cosine", gs_json_number(root->similarity->cosine), "held_out",
          GS_JSON_INT(root->held_out), "held_out_error",
          root->held_out ? gs_json_number(root->held_out_error) : json_null(), "held_out_are_rotated",
          root->held_out_are_rotated, "ran_out_of_time", root->ran_out_of_time, "file",
          *root->file ? gs_json_text(root->file) : json_null());
}

static void emit_root(const gs_pb_precision_report *report, const gs_pb_root_precision *root) {
  for (size_t i = 0; i < root->n_nodes && !is_int8(report); i++) {
    const gs_pb_headroom *node = root->nodes[i];
    gs_emit("headroom", "s:o s:o s:o", "*", gs_json_position(node->position), "absmax",
            gs_json_number(node->absmax), "headroom", gs_json_number(node->headroom));
  }
  for (size_t i = 0; i < root->n_constants; i++) {
    const gs_pb_lost_constant *lost = root->constants[i];
    gs_emit("constant", "s:s s:s s:I s:I s:I s:o", "root", root->root, "tensor", lost->tensor, "count",
            GS_JSON_INT(lost->count), "overflowing", GS_JSON_INT(lost->overflowing), "vanishing",
            GS_JSON_INT(lost->vanishing), "example", gs_json_number(lost->example));
  }
  for (size_t i = 0; i < root->n_nodes; i++)
    if (root->nodes[i]->kept)
      gs_emit("keep", "s:o s:s", "*", gs_json_position(root->nodes[i]->position), "for",
              root->nodes[i]->kept_for);
  emit_verdict(report, root);
}

// ---- For people

static int by_headroom(const void *left, const void *right) {
  const gs_pb_headroom *a = *(gs_pb_headroom *const *)left, *b = *(gs_pb_headroom *const *)right;
  if (a->absmax != b->absmax) return a->absmax > b->absmax ? -1 : 1;
  return a->position->event < b->position->event ? -1 : 1;
}

static void add_node_cells(gs_table *table, const gs_pb_headroom *node) {
  gs_cell(table, GS_NAME, "  %s", node->position->node);
  gs_cell(table, GS_PLAIN, "%s", node->position->op);
  gs_cell(table, GS_PLAIN, "%s", gs_phrase_number(node->absmax).text);
}

// It sorts the nodes.
static void show_headroom(gs_pb_root_precision *root, bool all) {
  gs_table table = {0};
  gs_newline();
  gs_line(GS_BOLD, all ? "Headroom" : "Least headroom");
  if (!all) qsort(root->nodes, root->n_nodes, sizeof(gs_pb_headroom *), by_headroom);
  gs_headings(&table, root->runs > 1 ? "  NODE|OP|LARGEST|HEADROOM|AT STEP" : "  NODE|OP|LARGEST|HEADROOM");
  for (size_t i = 0; i < root->n_nodes && (all || i < SHOWN_NODES); i++) {
    const gs_pb_headroom *node = root->nodes[i];
    add_node_cells(&table, node);
    gs_cell(&table,
            node->headroom < 1   ? GS_ALARM
            : node->headroom < 2 ? GS_WARNING
                                 : GS_PLAIN,
            "%.3gx", node->headroom);
    if (root->runs > 1) gs_cell(&table, GS_PLAIN, "%" PRId64, node->position->step);
    gs_end_row(&table);
  }
  gs_table_print(&table);
}

static const struct {
  const char *name, *words;
} reasons[] = {{"error", "too large an error"},         {"range", "could overflow"},
               {"integer", "feeds or counts integers"}, {"size", "decides a size"},
               {"phase", "feeds a large angle"},        {"reader", "a kept node reads it"}};

// A long list is shown as the first few for each reason.
static void show_kept(const gs_pb_root_precision *root, bool all) {
  gs_table table = {0};
  size_t most = all || count_kept(root) <= SHOWN_KEPT ? SIZE_MAX : SHOWN_KEPT / 4;
  gs_line(GS_BOLD, "Keep %s in float32", gs_amount(count_kept(root), "node").text);
  gs_headings(&table, "  NODE|OP|LARGEST|WHY");
  for (size_t r = 0; r < GS_COUNT(reasons); r++) {
    size_t count = 0;
    for (size_t i = 0; i < root->n_nodes; i++) {
      if (strcmp(root->nodes[i]->kept_for, reasons[r].name) != 0 || ++count > most) continue;
      add_node_cells(&table, root->nodes[i]);
      gs_cell(&table, GS_PLAIN, "%s", reasons[r].words);
      gs_end_row(&table);
    }
    if (count <= most) continue;
    gs_cell(&table, GS_FAINT, "  and %s more; --all lists them", gs_amount(count - most, "").text);
    gs_end_row(&table);
  }
  gs_table_print(&table);
}

// Any large weight has a few elements that vanish, so those are only counted unless all are asked for.
static void show_constants(const gs_pb_root_precision *root, bool all) {
  gs_table table = {0};
  size_t unshown = 0;
  gs_newline();
  gs_line(GS_BOLD,
          root->n_constants ? "Constants that overflow or vanish" : "No constant overflows or vanishes");
  for (size_t c = 0; c < root->n_constants; c++) {
    const gs_pb_lost_constant *lost = root->constants[c];
    if (!all && !lost->overflowing && lost->vanishing * 100 < lost->count) {
      unshown++;
      continue;
    }
    if (!table.cells.count) gs_headings(&table, "  TENSOR|ELEMENTS|OVERFLOW|VANISH|SUCH AS");
    gs_cell(&table, GS_NAME, "  %s", lost->tensor);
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

static void show_error(const gs_pb_precision_report *report, const char *subject, double error) {
  if (isinf(error))
    gs_line(GS_ALARM,
            "%s, an output changes its shape, gains or loses a NaN or an infinity, or the run fails",
            subject);
  else
    gs_line(error > report->tolerance ? GS_ALARM : GS_GOOD,
            "%s, outputs are off by at most %.3g%% of their %s", subject, 100 * error,
            is_int8(report) ? "norm" : "largest magnitude");
}

static void show_checks(const gs_pb_precision_report *report, const gs_pb_root_precision *root) {
  gs_error subject;
  if (count_kept(root)) show_error(report, "With those kept", root->error_with_kept);
  gs_error_set(
      &subject, "On %s that the list was not chosen from",
      gs_amount((uint64_t)root->held_out, root->held_out_are_rotated ? "rotated input" : "run").text);
  if (root->held_out) show_error(report, subject.message, root->held_out_error);
  if (root->held_out && root->held_out_are_rotated)
    gs_line(GS_FAINT,
            "A rotated input is one of yours, shifted along its last axis; more steps with real inputs are a "
            "better check");
  if (root->ran_out_of_time)
    gs_line(
        GS_WARNING,
        "The search ran out of time, so the list may be longer than it need be; --search-time gives it more");
  if (root->error_with_kept > report->tolerance)
    gs_line(GS_ALARM, "No list of nodes to keep brings the error within %.3g%%", 100 * report->tolerance);
  else
    gs_line(GS_BOLD, "%s of %s converted; the lowest cosine is %.4f", gs_amount(root->converted, "").text,
            gs_amount(root->convertible, is_int8(report) ? "layer" : "node").text, root->similarity->cosine);
  if (*root->failure) gs_line(GS_PLAIN, "The latest run to fail said: %s", root->failure);
  if (*root->file)
    gs_line(GS_GOOD, "Wrote %s (%.3g MB), which is within the tolerance of %.3g%% on every run", root->file,
            (double)root->file_bytes / 1e6, 100 * report->tolerance);
}

static void show_root(const gs_pb_precision_report *report, gs_pb_root_precision *root, bool all) {
  gs_line(GS_BOLD, "%s in %s", root->root, report->dtype);
  show_error(report, "With every node converted", root->error);
  if (root->runs > 1)
    gs_line(GS_PLAIN, "Of %s, the worst is that of step %" PRId64,
            gs_amount((uint64_t)root->runs, "run").text, root->worst_step);
  if (!is_int8(report)) show_constants(root, all);
  if (!is_int8(report) && root->n_nodes) show_headroom(root, all);
  gs_newline();
  if (count_kept(root))
    show_kept(root, all);
  else
    gs_line(GS_BOLD, "No node needs to stay in float32");
  show_checks(report, root);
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
