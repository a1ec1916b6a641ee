#include <inttypes.h>
#include <string.h>

#include "report/show_study.h"

enum { SHOWN_NAMES = 6 };

static bool is_kind(const gs_pb_divergence *d, const char *kind) { return !strcmp(d->kind, kind); }

// ---- JSON

static json_t *text_or_null(const char *text) { return *text ? gs_json_text(text) : json_null(); }

// The fields that only some kinds have.
static json_t *details_of(const gs_pb_divergence *d) {
  if (is_kind(d, "shape")) return json_object();
  if (is_kind(d, "output"))
    return json_pack("{s:s s:s*}", "output", d->output, "amplifier", *d->amplifier ? d->amplifier : NULL);
  bool has_element = !is_kind(d, "branch") && !is_kind(d, "trips");
  return json_pack("{s:o s:o s:o* s:o* s:o*}", "value", gs_json_number(d->value), "other_value",
                   gs_json_number(d->other_value), "element",
                   has_element ? gs_json_integers(d->element, d->n_element) : NULL, "axis",
                   d->axis < 0 ? NULL : json_integer(d->axis), "channel",
                   d->axis < 0 ? NULL : json_integer(d->channel));
}

static void emit_divergence(const gs_pb_divergence *d) {
  json_t *event = gs_json_event(
      "divergence", "s:o s:s s:s s:s s:o s:o s:s s:s s:o s:o s:o s:o s:o", "*", gs_json_position(d->position),
      "tensor", d->tensor, "other_node", d->other_node, "other_tensor", d->other_tensor, "local_error",
      gs_json_number(d->local_error), "total_error", gs_json_number(d->total_error), "kind", d->kind,
      "reason", d->reason, "tolerance", gs_json_number(d->tolerance), "region",
      gs_json_strings(d->region, d->n_region), "other_region",
      gs_json_strings(d->other_region, d->n_other_region), "weight", text_or_null(d->weight), "other_weight",
      text_or_null(d->other_weight));
  json_object_update_new(event, details_of(d));
  gs_json_print(event);
}

static void emit_coverage(const gs_pb_diff_coverage *root) {
  gs_emit("pairing", "s:s s:o s:I s:I s:I s:I s:I s:I s:I s:I s:I s:I s:o", "root", root->root, "other_root",
          text_or_null(root->other_root), "runs", GS_JSON_INT(root->runs), "nodes", GS_JSON_INT(root->nodes),
          "by_name", GS_JSON_INT(root->paired_by_name), "by_structure",
          GS_JSON_INT(root->paired_by_structure), "by_value", GS_JSON_INT(root->paired_by_value),
          "in_regions", GS_JSON_INT(root->in_regions), "weights", GS_JSON_INT(root->weights),
          "paired_weights", GS_JSON_INT(root->paired_weights), "outputs", GS_JSON_INT(root->outputs),
          "compared_outputs", GS_JSON_INT(root->compared_outputs), "output_error",
          gs_json_number(root->output_error));
}

// ---- For people

static void show_region(const char *label, char *const *nodes, size_t count) {
  if (count < 2) return;
  gs_put(GS_FAINT, "  %s", label);
  size_t first = count - GS_MIN(count, SHOWN_NAMES);
  if (first) gs_put(GS_PLAIN, "%s, then ", gs_amount(first, "node").text);
  for (size_t i = first; i < count; i++) gs_put(GS_NAME, "%s%s", i > first ? ", " : "", nodes[i]);
  gs_newline();
}

static void show_divergence(const gs_pb_divergence *d) {
  gs_put(GS_ALARM, "Diverges: ");
  gs_line(GS_BOLD, "%s", d->reason);
  gs_show_position("  ", "at", d->position);
  gs_put(GS_FAINT, "  tensor      ");
  gs_line(GS_NAME, "%s", d->tensor);
  gs_put(GS_FAINT, "  reference   ");
  gs_put(GS_NAME, "%s", d->other_tensor);
  if (*d->other_node) gs_put(GS_PLAIN, ", at %s (%s)", d->other_node, d->other_op);
  gs_newline();
  gs_put(GS_FAINT, "  error       ");
  gs_line(GS_PLAIN, "%.3g of its own, %.3g in all; the tolerance is %.3g", d->local_error, d->total_error,
          d->tolerance < 1e-300 ? 0 : d->tolerance);
  if (*d->weight && !is_kind(d, "weight")) {
    gs_put(GS_FAINT, "  weight      ");
    gs_line(GS_WARNING, "%s differs from the reference's %s", d->weight, d->other_weight);
  }
  show_region("region      ", d->region, d->n_region);
  show_region("against     ", d->other_region, d->n_other_region);
  gs_newline();
}

static void show_coverage(const gs_pb_diff_coverage *root) {
  gs_put(GS_BOLD, "%s: ", root->root);
  if (!root->runs) {
    gs_line(GS_WARNING, *root->other_root ? "not compared" : "the reference has no root of this name");
    return;
  }
  uint64_t paired = root->paired_by_name + root->paired_by_structure + root->paired_by_value;
  gs_line(GS_PLAIN,
          "%" PRIu64 " of %s paired (%" PRIu64 " by name, %" PRIu64 " by structure, %" PRIu64
          " by value), and %" PRIu64 " of %s",
          paired, gs_amount(root->nodes, "node").text, root->paired_by_name, root->paired_by_structure,
          root->paired_by_value, root->paired_weights, gs_amount(root->weights, "weight").text);
  if (root->in_regions) gs_line(GS_PLAIN, "  %" PRIu64 " more compared inside regions", root->in_regions);
  if (paired + root->in_regions < root->nodes)
    gs_line(GS_WARNING, "  %" PRIu64 " not compared", root->nodes - paired - root->in_regions);
  if (root->compared_outputs < root->outputs)
    gs_line(GS_WARNING, "  %" PRIu64 " of %s compared", root->compared_outputs,
            gs_amount(root->outputs, "output").text);
  if (root->compared_outputs)
    gs_line(GS_PLAIN, "  in %s, outputs are off by at most %.2g of their largest magnitude",
            gs_amount((uint64_t)root->runs, "run").text, root->output_error);
}

static void show_verdict(const gs_pb_diff_report *report) {
  bool covers_outputs = true;
  for (size_t i = 0; i < report->n_roots; i++)
    covers_outputs &= report->roots[i]->compared_outputs >= report->roots[i]->outputs;
  if (!covers_outputs)
    gs_line(GS_WARNING, "Inconclusive: not every output was compared");
  else if (report->n_unchecked)
    gs_line(GS_WARNING, "No divergence in what was compared; %s unchecked",
            gs_amount(report->n_unchecked, "thing").text);
  else
    gs_line(GS_GOOD, "No divergence");
}

void gs_show_diff(gs_format format, const gs_pb_diff_report *report) {
  for (size_t i = 0; i < report->n_divergences; i++)
    (format.json ? emit_divergence : show_divergence)(report->divergences[i]);
  if (!format.json && !report->n_divergences) show_verdict(report);
  for (size_t i = 0; i < report->n_roots; i++)
    (format.json ? emit_coverage : show_coverage)(report->roots[i]);
  if (!format.json && report->n_divergences && !format.all)
    gs_line(GS_FAINT, "That is the first divergence; --all lists every independent one");
  for (size_t i = 0; i < report->n_unchecked; i++) gs_show_unchecked(format, report->unchecked[i]);
}
