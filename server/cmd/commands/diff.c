#include "analysis/diff/diff.h"

#include <string.h>

#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "cmd/execution.h"
#include "cmd/interrupt.h"
#include "rpc/event_message.h"

enum { SHOWN_NAMES = 6 };

static json_t *text_or_null(const char *text) { return text && *text ? gs_json_text(text) : json_null(); }

// Takes the event, and gives it back with the fields that only some kinds have.
static json_t *with_details(const gs_divergence *d, json_t *event) {
  if (d->kind == GS_DIVERGES_IN_SHAPE) return event;
  if (d->kind == GS_DIVERGES_IN_OUTPUT) {
    json_object_set_new(event, "output", gs_json_text(d->output));
    if (*d->amplifier) json_object_set_new(event, "amplifier", gs_json_text(d->amplifier));
    return event;
  }
  json_object_set_new(event, "value", gs_json_number(d->value));
  json_object_set_new(event, "other_value", gs_json_number(d->other_value));
  if (d->kind < GS_DIVERGES_IN_BRANCH)
    json_object_set_new(event, "element", gs_json_integers(d->element.dims, d->element.rank));
  if (d->axis < 0) return event;
  json_object_set_new(event, "axis", json_integer(d->axis));
  json_object_set_new(event, "channel", json_integer(d->channel));
  return event;
}

static void emit(const gs_diff *report) {
  GS_EACH (d, report->divergences) {
    gs_position_message room;
    json_t *event = gs_json_event(
        "divergence", "s:o s:s s:s s:s s:o s:o s:s s:s s:o s:o s:o s:o s:o", "*",
        gs_json_position(gs_position_encode(&d->position, &room)), "tensor", d->tensor, "other_node",
        d->other_node, "other_tensor", d->other_tensor, "local_error", gs_json_number(d->local_error),
        "total_error", gs_json_number(d->total_error), "kind", gs_divergence_kind_names[d->kind], "reason",
        d->reason, "tolerance", gs_json_number(d->tolerance), "region",
        gs_json_strings((char *const *)d->region.items, d->region.count), "other_region",
        gs_json_strings((char *const *)d->other_region.items, d->other_region.count), "weight",
        text_or_null(d->weight), "other_weight", text_or_null(d->other_weight));
    gs_json_print(with_details(d, event));
  }
  GS_EACH (root, report->roots)
    gs_emit("pairing", "s:s s:o s:I s:I s:I s:I s:I s:I s:I s:I s:I s:I s:o", "root", root->root->name,
            "other_root", text_or_null(root->other_root), "runs", GS_JSON_INT(root->runs), "nodes",
            GS_JSON_INT(root->nodes), "by_name", GS_JSON_INT(root->paired_by_name), "by_structure",
            GS_JSON_INT(root->paired_by_structure), "by_value", GS_JSON_INT(root->paired_by_value),
            "in_regions", GS_JSON_INT(root->in_regions), "weights", GS_JSON_INT(root->weights),
            "paired_weights", GS_JSON_INT(root->paired_weights), "outputs", GS_JSON_INT(root->outputs),
            "compared_outputs", GS_JSON_INT(root->compared_outputs), "output_error",
            gs_json_number(root->output_error));
}

static void show_region(const char *label, gs_region region) {
  if (region.count < 2) return;
  gs_put(GS_FAINT, "  %s", label);
  size_t first = region.count - GS_MIN(region.count, SHOWN_NAMES);
  if (first) gs_put(GS_PLAIN, "%s, then ", gs_amount(first, "node").text);
  for (size_t i = first; i < region.count; i++)
    gs_put(GS_NAME, "%s%s", i > first ? ", " : "", region.items[i]);
  gs_newline();
}

static void show_divergence(const gs_divergence *d) {
  gs_position_message room;
  gs_put(GS_ALARM, "Diverges: ");
  gs_line(GS_BOLD, "%s", d->reason);
  gs_show_position("  ", "at", gs_position_encode(&d->position, &room));
  gs_put(GS_FAINT, "  tensor      ");
  gs_line(GS_NAME, "%s", d->tensor);
  gs_put(GS_FAINT, "  reference   ");
  gs_put(GS_NAME, "%s", d->other_tensor);
  if (*d->other_node) gs_put(GS_PLAIN, ", at %s (%s)", d->other_node, d->other_op);
  gs_newline();
  gs_put(GS_FAINT, "  error       ");
  gs_line(GS_PLAIN, "%.3g of its own, %.3g in all; the tolerance is %.3g", d->local_error, d->total_error,
          d->tolerance < 1e-300 ? 0 : d->tolerance);
  if (*d->weight && d->kind != GS_DIVERGES_IN_WEIGHT) {
    gs_put(GS_FAINT, "  weight      ");
    gs_line(GS_WARNING, "%s differs from the reference's %s", d->weight, d->other_weight);
  }
  show_region("region      ", d->region);
  show_region("against     ", d->other_region);
  gs_newline();
}

static void show_coverage(const gs_diff_coverage *root) {
  gs_put(GS_BOLD, "%s: ", root->root->name);
  if (!root->runs) {
    gs_line(GS_WARNING, root->other_root ? "not compared" : "the reference has no root of this name");
    return;
  }
  size_t paired = root->paired_by_name + root->paired_by_structure + root->paired_by_value;
  gs_line(GS_PLAIN, "%zu of %s paired (%zu by name, %zu by structure, %zu by value), and %zu of %s", paired,
          gs_amount(root->nodes, "node").text, root->paired_by_name, root->paired_by_structure,
          root->paired_by_value, root->paired_weights, gs_amount(root->weights, "weight").text);
  if (root->in_regions) gs_line(GS_PLAIN, "  %zu more compared inside regions", root->in_regions);
  if (paired + root->in_regions < root->nodes)
    gs_line(GS_WARNING, "  %zu not compared", root->nodes - paired - root->in_regions);
  if (root->compared_outputs < root->outputs)
    gs_line(GS_WARNING, "  %zu of %s compared", root->compared_outputs,
            gs_amount(root->outputs, "output").text);
  if (root->compared_outputs)
    gs_line(GS_PLAIN, "  in %s, outputs are off by at most %.2g of their largest magnitude",
            gs_amount((uint64_t)root->runs, "run").text, root->output_error);
}

static void show_verdict(const gs_diff *report) {
  if (!gs_diff_covers_outputs(report))
    gs_line(GS_WARNING, "Inconclusive: not every output was compared");
  else if (report->unchecked.count)
    gs_line(GS_WARNING, "No divergence in what was compared; %s unchecked",
            gs_amount(report->unchecked.count, "thing").text);
  else
    gs_line(GS_GOOD, "No divergence");
}

static void show(const gs_diff *report, bool all) {
  GS_EACH (d, report->divergences) show_divergence(d);
  if (!report->divergences.count) show_verdict(report);
  GS_EACH (root, report->roots) show_coverage(root);
  if (report->divergences.count && !all)
    gs_line(GS_FAINT, "That is the first divergence; --all lists every independent one");
}

static gs_status read_options(gs_invocation *call, gs_diff_options *options, gs_engine_options *engine,
                              gs_error *err) {
  gs_strings tolerances;
  int64_t threads = 0, seed = 0;
  GS_TRY(gs_flag_integer(call, "threads", 1, GS_MAX_THREADS, &threads, err));
  GS_TRY(gs_flag_integer(call, "seed", 0, INT64_MAX, &seed, err));
  GS_TRY(gs_flag_list(call, "tolerance", &tolerances, err));
  *engine = (gs_engine_options){.threads = (size_t)threads, .seed = (uint64_t)seed};
  *options = (gs_diff_options){.all = gs_flag_given(call, "all")};
  GS_EACH (text, tolerances) {
    gs_error why;
    if (gs_diff_set_tolerance(options, *text, &why) != GS_OK)
      return gs_usage(call, err, "--tolerance: %s", why.message);
  }
  return GS_OK;
}

static bool give_first(gs_invocation *call, const char *name) {
  gs_given_flag flag = {"input", gs_arena_format(&call->arena, "%s=%s", name, call->operands.items[1])};
  if (!flag.value || !gs_vector_push(&call->flags, flag)) return false;
  memmove(call->flags.items + 1, call->flags.items, (call->flags.count - 1) * sizeof flag);
  call->flags.items[0] = flag;
  return true;
}

// The inputs that an .npz holds are used as if they had been given first, so that --input overrides them.
static gs_status borrow_inputs(gs_invocation *call, const gs_reference *reference, gs_error *err) {
  gs_program *program;
  GS_TRY(gs_program_load(call->operands.items[0], &program, err));
  bool ok = true;
  GS_EACH (root, program->roots) {
    gs_ids inputs = root->graph->blocks.items[0].inputs;
    for (size_t i = 0; ok && i < inputs.count; i++) {
      const char *name = root->graph->values.items[inputs.items[i]].name;
      if (root->feeds[i].source == GS_FEED_MISSING && !root->feeds[i].follows &&
          gs_reference_holds(reference, name))
        ok = give_first(call, name);
    }
    GS_EACH (value, root->graph->values)
      if (ok && value->input_type && !value->updated && gs_reference_holds(reference, value->name))
        ok = give_first(call, value->name);
  }
  gs_program_destroy(program);
  return ok ? GS_OK : gs_out_of_memory(err);
}

typedef struct comparison {
  const gs_reference *reference;
  const gs_diff_options *options;
  gs_diff *report;
} comparison;

static gs_status compare(gs_debugger *debugger, void *context, gs_error *err) {
  const comparison *c = context;
  return gs_diff_run(debugger, c->reference, c->options, c->report, err);
}

static gs_status run_against(gs_invocation *call, const gs_reference *reference,
                             const gs_diff_options *options, gs_error *err) {
  gs_execution execution;
  gs_diff report = {0};
  GS_TRY(borrow_inputs(call, reference, err));
  gs_status status =
      gs_execution_prepare(&execution, call, (gs_debugger_options){.on_hit = GS_ON_HIT_EXIT}, err);
  if (status == GS_OK)
    status = gs_execution_study(&execution, compare, &(comparison){reference, options, &report}, err);
  if (status == GS_OK && call->json) emit(&report);
  if (status == GS_OK && !call->json) show(&report, options->all);
  if (status == GS_OK) gs_execution_conclude_study(&execution, &report.unchecked, report.divergences.count);
  gs_diff_free(&report);
  gs_execution_free(&execution);
  return status;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_diff_options options;
  gs_engine_options engine;
  gs_reference *reference;
  GS_TRY(read_options(call, &options, &engine, err));
  GS_TRY(gs_interrupts_start(err));
  GS_TRY(gs_reference_open(call->operands.items[1], &engine, &reference, err));
  gs_status status = run_against(call, reference, &options, err);
  gs_reference_close(reference);
  return status;
}

static const gs_flag flags[] = {
    {"all", NULL, "list every independent divergence, not only the first"},
    {"tolerance", "[TYPE=]ERROR",
     "as a share of a tensor's largest magnitude, such as 1e-3 or float16=2%; may be repeated"},
    {0},
};

const gs_command gs_command_diff = {
    .name = "diff",
    .operands = "PROGRAM OTHER",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "find the first node that diverges from a reference: another program, or an .npz of tensors",
    .example = "diff exported.onnx trusted.onnx --input x=batch.npy --all",
    .flags = {flags, gs_input_flags},
    .run = run,
};
