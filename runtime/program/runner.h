// Runs a prepared program step by step. Borrows the program and the debugger, which outlive it.
// One thread uses it.
#ifndef GS_PROGRAM_RUNNER_H
#define GS_PROGRAM_RUNNER_H

#include "debug/debugger.h"
#include "exec/options.h"
#include "program/program.h"
#include "tensor/npy.h"

typedef struct gs_runner gs_runner;

// Adds the program's roots to the debugger, which must not be held by the caller.
gs_status gs_runner_create(const gs_program *program, const gs_engine_options *options, gs_debugger *debugger,
                           gs_runner **out_runner, gs_error *err);

// Whatever reads tensors through the debugger, such as a link, is closed first.
void gs_runner_destroy(gs_runner *runner);

// Runs `steps` steps, or until the program's `until` holds, and then reports the end to the debugger.
// Gives GS_CANCELLED if it was killed, or ended by a hit under GS_ON_HIT_EXIT.
gs_status gs_runner_run(gs_runner *runner, int64_t steps, gs_error *err);

// The outputs of each root's latest completed run, named NAME, or ROOT:NAME if there are several roots.
// The caller frees the list.
gs_status gs_runner_outputs(const gs_runner *runner, gs_named_tensors *out_tensors, gs_error *err);

#endif
