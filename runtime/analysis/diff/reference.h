// The reference's side of a comparison: running it, and finding its tensors. Private to diff.
#ifndef GS_ANALYSIS_DIFF_REFERENCE_H
#define GS_ANALYSIS_DIFF_REFERENCE_H

#include "analysis/diff/rounding.h"
#include "debug/replay.h"
#include "exec/engine.h"
#include "program/program.h"
#include "tensor/npy.h"

struct gs_reference {
  const char *path;
  gs_engine_options options;
  gs_program *program;  // NULL for an .npz, which is a graph that has values and nothing else
  gs_graph *npz;
  gs_arena arena;
};

// Tells the iterations of loops apart, and is 0 outside them. Branches and calls do not count.
uint64_t gs_iteration_key(const gs_position *position);

// A Loop's or Scan's trips, or whether an If took "then". `branches_or_trips` has one for each node. This is
// called for every value that is stored, and gives that number for the node that made it.
int64_t gs_record_control_flow(int64_t *branches_or_trips, const gs_position *position, gs_id value);

static inline bool gs_is_body_input(const gs_value *value) {
  return value->block && value->producer == GS_NONE && !value->initial;
}

// Marks the values that no input or updated parameter has a part in. An output is never one.
void gs_mark_constants(const gs_graph *graph, bool *constants);

// One tensor that the reference made.
typedef struct gs_reference_tensor {
  gs_id value;
  gs_tensor *tensor;
  gs_rounding_estimate rounding;
  int64_t branch_or_trips;
  // The one before it that has as many elements, in the same iteration.
  struct gs_reference_tensor *next_of_size;
} gs_reference_tensor;

// One run of the reference. The lists are by value.
typedef struct gs_reference_run {
  const gs_graph *graph;
  gs_debugger *debugger;  // that it ran under; NULL for an .npz
  int64_t step;
  bool *constants;
  gs_rounding_estimate *roundings;
  const gs_reference_tensor **latest;
  int64_t *branches_or_trips;
  GS_VECTOR(gs_reference_tensor *) all;
  gs_map by_value, by_count;
  gs_arena arena;
} gs_reference_run;

const gs_reference_tensor *gs_reference_tensor_of(const gs_reference_run *run, gs_id value,
                                                  uint64_t iteration);
const gs_reference_tensor *gs_reference_tensors_of_size(const gs_reference_run *run, size_t count,
                                                        uint64_t iteration);

// Runs it again, with changes. Not for an .npz.
gs_status gs_reference_replay(const gs_reference_run *run, const gs_variation *variation, gs_error *err);
void gs_reference_run_free(gs_reference_run *run);

// The reference as it runs beside a target. Zero it, then set `reference`.
typedef struct gs_reference_runner {
  const gs_reference *reference;
  gs_debugger *debugger;
  gs_engine *engine;
  gs_plan **plans;
  const gs_id **draws;  // by root, as gs_pair_draws gives them
  gs_arena arena;
} gs_reference_runner;

// The reference's graph for one of the target's roots: the one of that name, or a lone root's only one.
const gs_graph *gs_reference_root(const gs_reference *reference, const gs_graph *root, bool is_lone);

// Has `theirs` take as inputs those of the root's for which it has only a default. It comes before any run.
gs_status gs_reference_take_inputs(const gs_reference *reference, const gs_graph *theirs,
                                   const gs_graph *root, gs_error *err);

// The value of `theirs` that has the name of one of `root`'s, or GS_NONE.
gs_id gs_value_of_same_name(const gs_graph *theirs, const gs_graph *root, gs_id value);

// Of the root's inputs, the one that feeds one of the reference's: by name, or else in order. Or GS_NONE.
gs_id gs_input_feeding(const gs_graph *root, const gs_graph *theirs, size_t input);

// Runs `theirs` on the inputs of our run. The caller frees the reference tensors, even if this fails.
gs_status gs_reference_runner_run(gs_reference_runner *runner, const gs_graph *theirs,
                                  const gs_recorded_run *ours, gs_reference_run *out_run, gs_error *err);
void gs_reference_runner_free(gs_reference_runner *runner);

#endif
