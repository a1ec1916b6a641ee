// The guard's insides. Private to runtime/guard: guard.c decides what to replay, replay.c does that, and
// verdict.c reports what only the provider made.
#ifndef GS_GUARD_STATE_H
#define GS_GUARD_STATE_H

#include "exec/engine.h"
#include "guard/guard.h"

enum { GS_MASK_PATTERNS = 4 };

// The shares of a run's float outputs that are infinite.
typedef struct gs_infinite_shares {
  double positive, negative;
} gs_infinite_shares;

typedef struct gs_guarded_root {
  const char *name;
  int64_t runs, bad_runs, failed_runs;
  gs_graph *graph;       // NULL until it is needed
  gs_plan *plan;         // NULL if the graph is only an outline
  const char *obstacle;  // why it is
  bool is_faulty;        // its latest run was, and a hit has said why
  bool was_faulty, has_saved;
  struct {
    gs_infinite_shares items[GS_MASK_PATTERNS];
    size_t count;
  } masks;  // that replays have shown to be such
} gs_guarded_root;

struct gs_guard {
  gs_guard_options options;
  gs_debugger *debugger;
  gs_engine *engine;
  gs_listener listener;
  gs_map roots;      // by their models' keys
  gs_map name_uses;  // by the models' names
  GS_VECTOR(gs_graph *) graphs;
  int64_t steps;
  size_t faulty_roots;
  bool has_warned_of_cost;
  bool has_begun;  // the run that is being judged, as far as the debugger knows
  bool is_edited;  // since the last replay ended
  gs_arena arena;
};

// One run that is being judged.
typedef struct gs_trial {
  gs_guard *guard;
  gs_guarded_root *root;
  const gs_guarded_run *run;
  int64_t step, number;
  gs_named_tensors inputs;
  bool has_inputs;
} gs_trial;

// replay.c
// Gives the root its graph, or else an outline and the obstacle.
gs_status gs_trial_load(gs_trial *trial, gs_error *err);
gs_status gs_trial_read_inputs(gs_trial *trial, gs_error *err);
gs_status gs_trial_replay(gs_trial *trial, gs_error *err);
// Later replays must have the weights that the provider has.
void gs_guard_undo_edits(gs_guard *guard);

// verdict.c
// Writes the inputs and the provider's outputs, once for each root. Gives a sentence that says where, or "".
gs_error gs_trial_save(gs_trial *trial);
// After a healthy replay: reports a NaN or infinity that only the provider gave, if there is one.
gs_status gs_trial_blame_provider(gs_trial *trial, bool *out_is_blamed, gs_error *err);
// Reports the output as a fault whose origin is not known.
gs_status gs_trial_give_up(gs_trial *trial, const gs_guarded_output *output, const char *why, gs_error *err);

#endif
