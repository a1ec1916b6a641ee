#include "base/terminal.h"
#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"
#include "cmd/execution.h"
#include "cmd/interrupt.h"
#include "cmd/launcher.h"
#include "cmd/service/service.h"

#define DEFAULT_WATCH "fault"

// The watches are the server's, so that they can be changed in the browser.
static gs_status attach(gs_execution *execution, const gs_service *service, gs_error *err) {
  gs_invocation *call = execution->call;
  const char *server = service->own_address.text;
  GS_TRY(gs_channel_create(server, service->token.text, &call->channel, err));
  if (!execution->watches.count)
    GS_TRY(gs_ask(call, "AddWatch", &GS_PB(watch, .text = DEFAULT_WATCH), NULL, err));
  GS_EACH (text, execution->watches)
    GS_TRY(gs_ask(call, "AddWatch", &GS_PB(watch, .text = (char *)*text), NULL, err));
  return gs_execution_attach(execution, server, service->token.text, err);
}

static void serve_on(void) {
  if (!gs_interrupts_exit_status()) gs_note(GS_FAINT, "note", "the server goes on until Ctrl+C");
  gs_interrupts_await();
}

static gs_status debug_script(gs_invocation *call, gs_service *service, gs_error *err) {
  GS_TRY(gs_service_start(service, call, err));
  if (!gs_flag_given(call, "no-browser")) gs_service_open_browser(service);
  GS_TRY(gs_launcher_run(call, service->own_address.text, service->token.text, err));
  if (call->exit_status != GS_EXIT_USAGE) serve_on();
  return GS_OK;
}

static gs_status debug(gs_invocation *call, gs_execution *execution, gs_service *service, gs_error *err) {
  GS_TRY(gs_execution_prepare(
      execution, call,
      (gs_debugger_options){.on_hit = GS_ON_HIT_STOP, .stop_at_end = true, .explain_errors = true}, err));
  GS_EACH (text, execution->watches) {  // now, as a bad one should start no server
    gs_watch *watch;
    GS_TRY(gs_watch_parse(*text, &watch, NULL, err));
    gs_watch_destroy(watch);
  }
  GS_TRY(gs_service_start(service, call, err));
  GS_TRY(gs_execution_check_watches(execution, false, err));
  GS_TRY(attach(execution, service, err));
  if (!gs_flag_given(call, "no-browser")) gs_service_open_browser(service);
  bool failed = gs_execution_run(execution, err) != GS_OK;
  gs_interrupts_handle(&gs_interrupts_noted);
  if (failed) gs_note(GS_ALARM, "graphstep", "%s", err->message);
  serve_on();
  call->exit_status = failed                    ? GS_EXIT_ERROR
                      : execution->printer.hits ? 0
                                                : gs_execution_clean_status(execution);
  return GS_OK;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  GS_TRY(gs_interrupts_start(err));
  gs_execution execution = {0};
  gs_service service = {.has_own_rules = true, .has_own_targets = true};
  gs_status status =
      call->script.count ? debug_script(call, &service, err) : debug(call, &execution, &service, err);
  gs_execution_free(&execution);
  gs_service_stop(&service);
  return status;
}

static const gs_flag flags[] = {{"no-browser", NULL, "only print the address"}, {0}};

const gs_command gs_command_debug = {
    .name = "debug",
    .operands = "PROGRAM | SCRIPT.py [ARGUMENTS]",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "serve, run to the first hit (of '" DEFAULT_WATCH "' by default) and open the browser",
    .example = "debug model.onnx --input x=normal",
    .flags = {gs_input_flags, gs_execution_flags, gs_service_flags, flags},
    .script_flags = (const gs_flag *const[]){gs_service_flags, flags, NULL},
    .run = run,
};
