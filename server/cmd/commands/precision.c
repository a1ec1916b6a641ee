#include "analysis/precision/precision.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "cmd/execution.h"
#include "cmd/interrupt.h"
#include "report/show_study.h"

#define TYPE_CHOICES "float16|bfloat16|int8"
#define CONSTANT_CHOICES "cast|clamp"
#define LOG_PERIOD_NS (10 * GS_NS_PER_S)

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

// Leaves `*number` alone if the flag is not given.
static gs_status read_number(gs_invocation *call, const char *flag, double least, const char *wanted,
                             double *number, gs_error *err) {
  char *end, *text = gs_flag_text(call, flag, NULL);
  if (!text) return GS_OK;
  *number = strtod(text, &end);
  if (*end == '%') *number /= 100, end++;
  return *end || !(*number >= least) || isinf(*number)
             ? gs_usage(call, err, "--%s takes %s, not '%s'", flag, wanted, text)
             : GS_OK;
}

static gs_status read_options(gs_invocation *call, gs_precision_options *options, gs_error *err) {
  static const gs_dtype types[] = {GS_FLOAT16, GS_BFLOAT16, GS_INT8};
  int to = -1, constants = 0;
  GS_TRY(gs_flag_choice(call, "to", TYPE_CHOICES, &to, err));
  GS_TRY(gs_flag_choice(call, "constants", CONSTANT_CHOICES, &constants, err));
  if (to < 0) return gs_usage(call, err, "say which type to try: --to float16, --to bfloat16 or --to int8");
  if (types[to] == GS_INT8 && (gs_flag_given(call, "constants") || gs_flag_given(call, "margin")))
    return gs_usage(call, err, "--constants and --margin are for float16 and bfloat16");
  *options = (gs_precision_options){types[to], constants, .output = gs_flag_text(call, "output", NULL)};
  GS_TRY(read_number(call, "tolerance", DBL_MIN, "a number above 0, such as 0.01 or 1%", &options->tolerance,
                     err));
  GS_TRY(read_number(call, "margin", 1, "a factor of 1 or more", &options->margin, err));
  return gs_flag_duration(call, "search-time", &options->search_ns, err);
}

// A log has no status line, so it gets a line now and then.
static void log_progress(void *context, const char *what, int64_t done, int64_t total) {
  int64_t *due_ns = context, now_ns = gs_monotonic_ns();
  if (now_ns < *due_ns) return;
  *due_ns = now_ns + LOG_PERIOD_NS;
  if (total)
    gs_note(GS_FAINT, "progress", "%s: %" PRId64 " of %" PRId64, what, done, total);
  else
    gs_note(GS_FAINT, "progress", "%s: %" PRId64, what, done);
}

typedef struct request {
  gs_precision_options options;
  gs_arena *arena;
  gs_pb_precision_report *report;
  gs_listener logger;
  int64_t log_due_ns;
} request;

static gs_status study(gs_debugger *debugger, void *context, gs_error *err) {
  request *r = context;
  r->logger = (gs_listener){.progressed = log_progress, .context = &r->log_due_ns};
  if (!gs_has_status_line()) GS_TRY(gs_debugger_add_listener(debugger, &r->logger, err));
  return gs_precision_study(debugger, &r->options, r->arena, &r->report, err);
}

static gs_status deliver(const gs_execution *execution, const gs_pb_precision_report *report, gs_error *err) {
  const char *path = gs_flag_text(execution->call, "keep-list", NULL);
  bool is_met = gs_precision_is_met(report);
  if (path && !is_met) gs_warn("the error stays above the tolerance, so %s was not written", path);
  for (size_t i = 0; i < report->n_roots; i++)
    if (gs_flag_given(execution->call, "output") && !*report->roots[i]->file)
      gs_warn("the error stays above the tolerance, so no model was written for %s", report->roots[i]->root);
  gs_status written =
      path && is_met ? write_keep_list(report, execution->program->roots.count > 1, path, err) : GS_OK;
  gs_show_precision(gs_format_of(execution->call), report);
  if (written == GS_OK) gs_execution_conclude_study(execution, !is_met, report->n_unchecked);
  return written;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  request r = {.arena = &call->arena, .log_due_ns = gs_monotonic_ns() + LOG_PERIOD_NS};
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
    {"output", "FILE.onnx", "write the converted model, once that very file has passed on every run"},
    {"tolerance", "ERROR",
     "how far an output may move: 5% of its largest magnitude, or in int8 20% of its norm, by default"},
    {"margin", "FACTOR", "keep nodes whose values would overflow if they grew this many times (default: 4)"},
    {"search-time", "DURATION", "after this long, settle for a longer list (default: 45s)"},
    {"keep-list", "FILE.json", "write the nodes to keep, as a node_block_list for onnxruntime's converter"},
    {"all", NULL, "list every node's headroom, and every constant that loses an element"},
    {0},
};

const gs_command gs_command_precision = {
    .name = "precision",
    .operands = "PROGRAM",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "convert a float32 program to float16, bfloat16 or int8, keeping the nodes that need float32",
    .example = "precision model.onnx --to float16 --input x=batch.npy --output half.onnx",
    .flags = {flags, gs_input_flags},
    .run = run,
};
