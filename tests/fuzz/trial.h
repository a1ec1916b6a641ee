// Loading and running a program as `graphstep run --why` does, with nothing printed.
#ifndef GS_FUZZ_TRIAL_H
#define GS_FUZZ_TRIAL_H

#include "debug/debugger.h"
#include "program/program.h"

typedef struct trial {
  const char *watch;
  int64_t patience_ns;  // after which it is killed, since a Loop may fairly never end
  gs_analysis_limits limits;
  uint64_t digest;    // of the outputs, added to what it held
  char origins[512];  // of the hits whose causes are sure: " NODE " for each
  uint64_t hits, unchecked;
} trial;

// Inputs that have no source are generated. The caller destroys the program, even after a failure.
gs_status trial_load(const char *path, gs_program **out_program, gs_error *err);

// Runs a few steps at most, on one thread.
gs_status trial_run(trial *t, const gs_program *program, gs_error *err);

gs_status trial_load_and_run(trial *t, const char *path, gs_error *err);

#endif
