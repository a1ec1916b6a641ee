// The engine's past, within a budget. Private to runtime/exec; it belongs to the thread that holds the
// debugger.
//
// A program's steps can be run again, so its past is a thinning series of checkpoints, and the records of the
// stretch that was last rebuilt from one. A host's cannot, so its past is the records of its latest runs.
// Tensors never change, so all of this holds references, not copies.
#ifndef GS_EXEC_PAST_H
#define GS_EXEC_PAST_H

#include "exec/engine.h"

// A run is a pure function of this, the seed and the edits, so any of its values can be had again.
typedef struct gs_run_record {
  gs_plan *plan;  // NULL if there has been no such run
  int64_t step, run;
  uint64_t ordinal;  // how many runs of any root came before it
  uint64_t events;   // how far it got
  bool completed;
  gs_tensor **sources;  // one for each of the plan's
} gs_run_record;

// All that one run passes to the next.
typedef struct gs_snapshot {
  int64_t step;
  uint64_t ordinal;
  gs_plan *last_plan;
  size_t bytes;  // not counting what the model files hold
  GS_VECTOR(gs_tensor *) tensors;
  GS_VECTOR(struct gs_plan_counts {
    gs_run_record latest;
    gs_run_record before;
    int64_t completed_runs;
  })
  plans;
} gs_snapshot;

// A value that the user has set in one run. An input's or parameter's applies from its start.
typedef struct gs_edit {
  uint64_t ordinal;
  gs_plan *plan;
  gs_id value;
  uint64_t event;   // the count when the value is stored
  bool is_ahead;    // that is not known yet: it is the first store from `event` on
  uint64_t replay;  // the serial of the last one that has met it while it was ahead
  gs_tensor *tensor;
} gs_edit;

typedef struct gs_past_variable {
  gs_tensor *current, *previous;
  bool is_taken;  // by a run of the step
} gs_past_variable;

// The variables as they were at the moment that was last asked for, since readers ask of many.
typedef struct gs_past_variables {
  const gs_plan *plan;  // NULL if there are none
  int64_t step;
  bool updated;
  GS_VECTOR(int64_t) runs;  // each plan's latest
  GS_VECTOR(gs_past_variable) list;
} gs_past_variables;

typedef struct gs_past {
  size_t budget_bytes;
  GS_VECTOR(gs_snapshot) checkpoints;  // each at the start of its step
  size_t checkpoint_bytes;
  int64_t spacing_ns, due_ns;
  GS_VECTOR(gs_run_record) records;  // consecutive runs, from `first_record` on
  size_t first_record, record_bytes;
  int64_t records_end_step;  // no run before this step is missing after them
  GS_VECTOR(gs_edit) edits;
  int64_t furthest_step;
  gs_past_variables variables;
} gs_past;

void gs_past_free(gs_past *past);

// A program is about to run this step, live.
void gs_past_begin_step(gs_engine *engine, int64_t step);

// Keeps a copy of the record, and lets the oldest go to make room.
void gs_past_keep(gs_engine *engine, const gs_run_record *record);

// Forgets what follows from the run of that ordinal on, which is in that step.
void gs_past_forget_from(gs_engine *engine, uint64_t ordinal, int64_t step);

// Puts the engine back to the latest checkpoint at or before the step, and gives that checkpoint's step.
int64_t gs_past_rewind(gs_engine *engine, int64_t step);

// Runs a program's steps from `first` (or from the checkpoint before it) up to `end` again, with no hits, and
// calls `arrive`, which may be NULL, in the state that they leave. Then the engine is as it was.
gs_status gs_past_visit(gs_engine *engine, int64_t first, int64_t end, const gs_observer *observer,
                        void (*arrive)(void *context), void *context, gs_error *err);

// The root's latest run at or before the step and run; either may be -1 for any. `*out_record` is borrowed
// until the engine is next used, and is NULL if there was none.
gs_status gs_past_find(gs_plan *plan, int64_t step, int64_t run, const gs_run_record **out_record,
                       gs_error *err);

// Fills in the past's `variables`: as the plan's run in that step took them or, with `updated`, left them. If
// it has no run there, each is as the step first took it. They last until the target goes on.
gs_status gs_past_recall_variables(gs_plan *plan, int64_t step, bool updated, gs_error *err);

// See `earliest` in gs_abilities.
gs_tensor *gs_past_earliest(void *engine, const gs_graph *root, gs_id parameter, int64_t step, size_t offset);

#endif
