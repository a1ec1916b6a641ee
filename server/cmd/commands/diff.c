#include "analysis/diff/diff.h"

#include <string.h>

#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "cmd/execution.h"
#include "cmd/interrupt.h"
#include "report/show_study.h"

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
  gs_arena *arena;
  gs_pb_diff_report *report;
} comparison;

static gs_status compare(gs_debugger *debugger, void *context, gs_error *err) {
  comparison *c = context;
  return gs_diff_run(debugger, c->reference, c->options, c->arena, &c->report, err);
}

static gs_status run_against(gs_invocation *call, const gs_reference *reference,
                             const gs_diff_options *options, gs_error *err) {
  gs_execution execution;
  comparison c = {reference, options, &call->arena, NULL};
  GS_TRY(borrow_inputs(call, reference, err));
  gs_status status =
      gs_execution_prepare(&execution, call, (gs_debugger_options){.on_hit = GS_ON_HIT_EXIT}, err);
  if (status == GS_OK) status = gs_execution_study(&execution, compare, &c, err);
  if (status == GS_OK) {
    gs_show_diff(gs_format_of(call), c.report);
    gs_execution_conclude_study(&execution, c.report->n_divergences, c.report->n_unchecked);
  }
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
