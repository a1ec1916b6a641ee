// What the engine's runs add to the target's health record. Private to runtime/exec.
//
// Losses, learning rates and gradient norms are taken in every run. The rest is taken in a root's first 16
// runs and then in every 16th, so that two runs of a program sample the same steps. A run is recorded once,
// however often the target goes back over it, unless it has been edited.
#ifndef GS_EXEC_VITALS_H
#define GS_EXEC_VITALS_H

#include "exec/plan.h"

typedef struct gs_vitals gs_vitals;  // of one root; it lies in the plan's arena

// For a live run. Sets its `vitals`, unless it is not to be recorded.
void gs_vitals_begin_run(gs_run *run);
void gs_vitals_note_node(const gs_run *run, gs_tensor *const *outputs);

// Its nodes are done, and its updates are not yet committed.
void gs_vitals_end_run(const gs_run *run);

// Around each step of a program.
void gs_vitals_begin_step(gs_engine *engine);
void gs_vitals_end_step(gs_engine *engine, int64_t step);

// The run of that ordinal, in that step, has been edited.
void gs_vitals_forget_from(gs_engine *engine, uint64_t ordinal, int64_t step);

#endif
