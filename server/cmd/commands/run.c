#include "cmd/commands/commands.h"
#include "cmd/execution.h"
#include "cmd/interrupt.h"
#include "cmd/launcher.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  if (call->script.count) return gs_launcher_become(call, err);
  const char *server = gs_flag_text(call, "server", NULL);
  gs_debugger_options defaults = {.on_hit = server ? GS_ON_HIT_STOP : GS_ON_HIT_EXIT,
                                  .stop_at_start = server && !gs_flag_given(call, "no-wait")};
  GS_TRY(gs_interrupts_start(err));
  gs_execution execution;
  gs_status status = gs_execution_prepare(&execution, call, defaults, err);
  if (status == GS_OK) status = gs_execution_check_watches(&execution, true, err);
  if (status == GS_OK && server) status = gs_execution_attach(&execution, server, NULL, err);
  if (status == GS_OK) status = gs_execution_run(&execution, err);
  gs_execution_free(&execution);
  return status;
}

static const gs_flag flags[] = {
    {"server", "HOST:PORT", "attach to a server, and wait before the first node"},
    {"no-wait", NULL, "with --server, start at once"},
    {0},
};

const gs_command gs_command_run = {
    .name = "run",
    .operands = "PROGRAM | SCRIPT.py [ARGUMENTS]",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "run an .onnx model, a .json program or a Python script, alone or attached to a server",
    .example = "run model.onnx --input x=batch.npy --watch nonfinite",
    .flags = {gs_input_flags, gs_execution_flags, flags},
    .script_flags = (const gs_flag *const[]){NULL},
    .run = run,
};
