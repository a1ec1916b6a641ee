#include "analysis/precision.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "cmd/execution.h"
#include "cmd/interrupt.h"
#include "report/show_study.h"

#define TYPE_CHOICES "float16|bfloat16"
#define CONSTANT_CHOICES "cast|clamp"

// A list of names, or with several roots an object that has a list for each.
static gs_status write_keep_list(const gs_pb_precision_report *report, bool several, const char *path,
                                 gs_error *err) {
  json_t *lists = json_object(), *names = NULL;
  for (size_t i = 0; i < report->n_roots; i++) {
    const gs_pb_root_precision *root = report->roots[i];
    json_object_set_new(lists, root->root, names = json_array());
    for (size_t j = 0; j < root->n_nodes; j++)
      if (root->nodes[j]->kept) json_array_append_new(names, json_string(root->nodes[j]->position->node));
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

typedef struct request {
  gs_precision_options options;
  gs_arena *arena;
  gs_pb_precision_report *report;
} request;

static gs_status study(gs_debugger *debugger, void *context, gs_error *err) {
  request *r = context;
  return gs_precision_study(debugger, &r->options, r->arena, &r->report, err);
}

static gs_status deliver(const gs_execution *execution, const gs_pb_precision_report *report, gs_error *err) {
  const char *path = gs_flag_text(execution->call, "keep-list", NULL);
  bool is_met = gs_precision_is_met(report);
  if (path && !is_met) gs_warn("the error stays above the tolerance, so %s was not written", path);
  gs_status written =
      path && is_met ? write_keep_list(report, execution->program->roots.count > 1, path, err) : GS_OK;
  gs_show_precision(gs_format_of(execution->call), report);
  if (written == GS_OK) gs_execution_conclude_study(execution, !is_met, report->n_unchecked);
  return written;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  request r = {.arena = &call->arena};
  GS_TRY(read_options(call, &r.options, err));
  GS_TRY(gs_interrupts_start(err));
  gs_execution execution;
  gs_status status =
      gs_execution_prepare(&execution, call, (gs_debugger_options){.on_hit = GS_ON_HIT_EXIT}, err);
  if (status == GS_OK) status = gs_execution_study(&execution, study, &r, err);
  if (status == GS_OK) status = deliver(&execution, r.report, err);
  gs_execution_free(&execution);
  return status;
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
