// Running a run again, with an observer, and perhaps with changes. The caller holds the debugger.
#ifndef GS_DEBUG_REPLAY_H
#define GS_DEBUG_REPLAY_H

#include "debug/debugger.h"

// A node that has run. It borrows everything; tensors may be NULL.
typedef struct gs_node_report {
  gs_tensor *const *inputs, *const *outputs;  // as many as the node has
  const char *backend;
  float seconds;  // 0 unless GS_NEEDS_TIME asked
  // In a replay: the values that are alive, by number. The observer may put other tensors in the places of
  // the node's outputs, by gs_tensor_replace.
  gs_tensor **values;
} gs_node_report;

// What a replay reports to. Each function may be NULL; a failure ends the replay with that status.
typedef struct gs_observer {
  // It may replace the tensor.
  gs_status (*source)(void *context, const gs_position *position, gs_id value, gs_tensor **tensor,
                      gs_error *err);
  void (*began)(void *context, const gs_position *position);
  // A body, or an iteration of one, begins. The position is inside it, and `values` has its inputs.
  void (*entered)(void *context, const gs_position *position, gs_id block, gs_tensor *const *values);
  gs_status (*node)(void *context, const gs_position *position, const gs_node_report *report, gs_error *err);
  // `values` has those that are alive, by number: of a whole run, its sources and results. A scan tells only
  // of whole runs.
  gs_status (*ended)(void *context, const gs_position *position, gs_tensor *const *values, gs_error *err);
  void *context;
} gs_observer;

// Changes to a run, for one replay. Zero changes nothing.
typedef struct gs_variation {
  // The type in which a node computes: its float inputs are converted to that, its float outputs are rounded
  // to it, and a cast to a float becomes a cast to it. GS_UNTYPED leaves the node alone.
  gs_dtype (*float_type)(void *context, const gs_node *node);
  // May put another tensor in place of a source (with a NULL node) or of an output, by gs_tensor_replace.
  gs_status (*alter)(void *context, const gs_position *position, gs_id value, gs_tensor **tensor,
                     gs_error *err);
  // Likewise for an operand of a node that has a `float_type`, once it has been converted. It needs
  // `usual_types`.
  gs_status (*alter_operand)(const gs_node *node, gs_dtype usual_type, gs_tensor **tensor, gs_error *err);
  void *context;
  // The values' usual types, by number, or NULL. With these, a node that has no form in the type that is
  // asked for computes in float32, or else as usual; and fails if an operand is too large for that.
  const gs_dtype *usual_types;
} gs_variation;

// Another graph to run in a root's place, such as the root in another type. It need not be known to the
// debugger.
typedef struct gs_stand_in {
  const gs_graph *graph;
  gs_tensor *const
      *sources;        // by its values: each input, and any parameter that is not to have its first value
  const gs_id *draws;  // by its nodes: the root's whose random numbers each takes, or GS_NONE; may be NULL
} gs_stand_in;

// For `run`: the one in that step, even if the target has yet to get to it.
#define GS_RUN_OF_THE_STEP INT64_MAX

typedef struct gs_replay {
  const gs_graph *root;
  int64_t step,
      run;  // its latest run at or before these, each -1 for any; the replay sets them to that run's
  uint64_t last_event;  // 0 for as far as it has got
  const gs_observer *observer;
  const gs_variation *variation;
  const gs_stand_in *stand_in;  // or NULL; with one, `step` and `run` only key the random numbers
  bool looks_ahead;             // a program's run is taken past where it has got to
  bool complete;                // set if it got to the end of the run
} gs_replay;

// GS_UNIMPLEMENTED if the executor cannot. If a varied run fails, so does this.
gs_status gs_debugger_replay(gs_debugger *debugger, gs_replay *replay, gs_error *err);

// While this is on, a program that is stopped in its first step has that step replayed to its end. Until then
// there is nothing else to study.
void gs_debugger_look_ahead(gs_debugger *debugger, bool is_on);

// Which run was replayed, and what it began with.
typedef struct gs_recorded_run {
  const gs_graph *root;
  int64_t step, run;
  bool complete;
  gs_tensor *sources[];  // by value: its inputs and parameters; NULL for the rest
} gs_recorded_run;

// Replays the root's latest run at or before `step`, as far as that has got. `variation` may be NULL.
gs_status gs_debugger_record(gs_debugger *debugger, const gs_graph *root, int64_t step,
                             const gs_variation *variation, gs_recorded_run **out_run, gs_error *err);
void gs_recorded_run_destroy(gs_recorded_run *run);

#endif
