#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "report/show_study.h"

enum { LONGEST_REGION = 100 };  // of those that are listed without --all

static bool is_kind(const gs_pb_divergence *d, const char *kind) { return !strcmp(d->kind, kind); }

static double sqnr_of(const gs_pb_similarity *similarity) { return 0 - 20 * log10(similarity->rms_error); }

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

static void add_similarity(json_t *event, const char *cosine, const char *sqnr,
                           const gs_pb_similarity *similarity) {
  if (!similarity) return;
  json_object_set_new(event, cosine, gs_json_number(similarity->cosine));
  json_object_set_new(event, sqnr, gs_json_number(sqnr_of(similarity)));
}

static json_t *json_of_quantisation(const gs_pb_quantisation *q) {
  return json_pack("{s:s s:s s:o s:o s:o}", "tensor", q->tensor, "dtype", q->dtype, "scale",
                   gs_json_number(q->scale), "clipped", gs_json_number(q->clipped), "zeroed",
                   gs_json_number(q->zeroed));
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
  add_similarity(event, "cosine", "sqnr", d->similarity);
  if (d->effect) json_object_set_new(event, "effect", gs_json_number(d->effect->rms_error));
  add_similarity(event, "effect_cosine", "effect_sqnr", d->effect);
  if (d->quantisation) json_object_set_new(event, "quantised", json_of_quantisation(d->quantisation));
  if (d->n_surplus) json_object_set_new(event, "surplus", gs_json_strings(d->surplus, d->n_surplus));
  if (d->n_other_surplus)
    json_object_set_new(event, "other_surplus", gs_json_strings(d->other_surplus, d->n_other_surplus));
  gs_json_print(event);
}

static void emit_coverage(const gs_pb_diff_coverage *root) {
  json_t *event = gs_json_event(
      "pairing", "s:s s:o s:I s:I s:I s:I s:I s:I s:I s:I s:I s:I s:o", "root", root->root, "other_root",
      text_or_null(root->other_root), "runs", GS_JSON_INT(root->runs), "nodes", GS_JSON_INT(root->nodes),
      "by_name", GS_JSON_INT(root->paired_by_name), "by_structure", GS_JSON_INT(root->paired_by_structure),
      "by_value", GS_JSON_INT(root->paired_by_value), "in_regions", GS_JSON_INT(root->in_regions), "weights",
      GS_JSON_INT(root->weights), "paired_weights", GS_JSON_INT(root->paired_weights), "outputs",
      GS_JSON_INT(root->outputs), "compared_outputs", GS_JSON_INT(root->compared_outputs), "output_error",
      gs_json_number(root->output_error));
  add_similarity(event, "output_cosine", "output_sqnr", root->output_similarity);
  gs_json_print(event);
}

// ---- For people

// Any of a region's nodes may be the wrong one, so it is listed whole or not at all.
static void show_nodes(const char *label, char *const *nodes, size_t count, bool all) {
  if (count > LONGEST_REGION && !all) {
    gs_put(GS_FAINT, "%s", label);
    gs_line(GS_PLAIN, "%s, any of which may be the cause; --all lists them", gs_amount(count, "node").text);
    return;
  }
  char *text = NULL;
  size_t length;
  FILE *list = open_memstream(&text, &length);
  for (size_t i = 0; list && i < count; i++) fprintf(list, "%s%s", i ? ", " : "", nodes[i]);
  if (list && !fclose(list)) gs_paragraph(label, GS_NAME, text);
  free(text);
}

static bool says_something(const gs_pb_similarity *similarity) {
  return similarity && similarity->rms_error > 0 && isfinite(similarity->rms_error);
}

static void put_similarity(const char *before, const gs_pb_similarity *similarity) {
  if (says_something(similarity))
    gs_put(GS_PLAIN, "%scosine %.4f, SQNR %.1f dB", before, similarity->cosine, sqnr_of(similarity));
}

static void show_measures(const gs_pb_divergence *d) {
  if (says_something(d->similarity)) {
    gs_put(GS_FAINT, "  similarity  ");
    put_similarity("", d->similarity);
    gs_line(GS_PLAIN, "%s", *d->output ? ", in the output" : "");
  }
  if (d->effect) {
    gs_put(GS_FAINT, "  effect      ");
    if (says_something(d->effect))
      gs_put(GS_PLAIN, "alone, it moves an output by %.3g%%", 100 * d->effect->rms_error);
    else
      gs_put(GS_PLAIN, "%s",
             d->effect->rms_error ? "alone, it changes an output's shape or finiteness, or fails the run"
                                  : "none on the outputs, for this input");
    put_similarity(": ", d->effect);
    gs_newline();
  }
  const gs_pb_quantisation *q = d->quantisation;
  if (!q) return;
  gs_put(GS_FAINT, "  quantised   ");
  gs_line(GS_PLAIN, "to %s with a scale of %.3g: %.3g%% is clipped, and %.3g%% rounded to zero", q->dtype,
          q->scale, 100 * q->clipped, 100 * q->zeroed);
}

static void show_divergence(const gs_pb_divergence *d, bool all) {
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
  show_measures(d);
  if (*d->weight && !is_kind(d, "weight")) {
    gs_put(GS_FAINT, "  weight      ");
    gs_line(GS_WARNING, "%s differs from the reference's %s", d->weight, d->other_weight);
  }
  if (d->n_region + d->n_other_region > 2 || d->n_region > 1) {
    show_nodes("  only here   ", d->surplus, d->n_surplus, all);
    show_nodes("  only there  ", d->other_surplus, d->n_other_surplus, all);
    show_nodes("  region      ", d->region, d->n_region, all);
    show_nodes("  against     ", d->other_region, d->n_other_region, all);
  }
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
  if (!root->compared_outputs) return;
  gs_put(GS_PLAIN, "  in %s, outputs are off by at most %.2g of their largest magnitude",
         gs_amount((uint64_t)root->runs, "run").text, root->output_error);
  put_similarity("; ", root->output_similarity);
  gs_newline();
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
    if (format.json)
      emit_divergence(report->divergences[i]);
    else
      show_divergence(report->divergences[i], format.all);
  if (!format.json && !report->n_divergences) show_verdict(report);
  for (size_t i = 0; i < report->n_roots; i++)
    (format.json ? emit_coverage : show_coverage)(report->roots[i]);
  if (!format.json && report->n_divergences && !format.all)
    gs_line(GS_FAINT, "%s; --all lists every independent one",
            report->n_divergences > 1 ? "Those are a divergence that does far more harm, and then the first"
                                      : "That is the first divergence");
  if (!format.json && report->n_divergences > 1 && format.all)
    gs_line(GS_FAINT, "%s, in the order of their effect on the outputs",
            gs_amount(report->n_divergences, "divergence").text);
  for (size_t i = 0; i < report->n_unchecked; i++) gs_show_unchecked(format, report->unchecked[i]);
}
