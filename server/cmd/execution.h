// A program run in this process, as `run`, `debug` and the studies do it. Zero it to start; it must not move.
#ifndef GS_CMD_EXECUTION_H
#define GS_CMD_EXECUTION_H

#include "analysis/studies.h"
#include "cmd/command.h"
#include "link/link.h"
#include "program/runner.h"
#include "report/printer.h"

extern const gs_flag gs_input_flags[], gs_execution_flags[];  // a study takes the first alone

typedef struct gs_execution {
  gs_invocation *call;
  gs_debugger_options options;
  int64_t steps;
  gs_strings watches;
  gs_program *program;
  gs_debugger *debugger;
  gs_runner *runner;
  gs_link *link;
  gs_reference *reference;  // NULL without --reference
  gs_studies studies;
  gs_printer printer;
} gs_execution;

// Reads the flags, which override `defaults`, and loads the program that the first operand names.
// The caller frees the execution, even after a failure.
gs_status gs_execution_prepare(gs_execution *execution, gs_invocation *call, gs_debugger_options defaults,
                               gs_error *err);
void gs_execution_free(gs_execution *execution);

// Parses the watches that were given, and warns of any that matches nothing. With `install`, they become
// the target's own.
gs_status gs_execution_check_watches(gs_execution *execution, bool install, gs_error *err);

// `token` may be NULL.
gs_status gs_execution_attach(gs_execution *execution, const char *server, const char *token, gs_error *err);

// The exit status when nothing was found: 0, unless --strict was given and something went unchecked.
int gs_execution_clean_status(const gs_execution *execution);

// Sets the invocation's exit status.
void gs_execution_conclude_study(const gs_execution *execution, bool has_finding, bool has_unchecked);

// Runs it, prints what happens, writes --output, and sets the invocation's exit status.
gs_status gs_execution_run(gs_execution *execution, gs_error *err);

// Runs it with nothing printed but progress, and then calls `study` while holding the debugger. Ctrl+C
// cancels either, and sets the invocation's exit status.
gs_status gs_execution_study(gs_execution *execution,
                             gs_status (*study)(gs_debugger *debugger, void *context, gs_error *err),
                             void *context, gs_error *err);

#endif
