// Guard and replay, for ONNX models that another runtime runs. Each run's outputs are judged, and one that
// has gone wrong is run again here, under the debugger. Each model is a root, and each run of any is a step.
//
// The caller holds the debugger for every call but `create` and `destroy`.
#ifndef GS_GUARD_GUARD_H
#define GS_GUARD_GUARD_H

#include "debug/debugger.h"
#include "guard/model_file.h"
#include "tensor/npy.h"

typedef struct gs_guard gs_guard;

typedef struct gs_guard_options {
  bool replays_all;         // healthy runs too, as a breakpoint or any other watch than `fault` has it do
  bool has_readers;         // who are to have the graphs from the start
  const char *save_folder;  // for the inputs of a root's first hit; with NULL, only a provider's are saved
  bool (*may_stop)(void *context, bool is_stopped);  // as in gs_abilities
  void *context;
} gs_guard_options;

// Borrows the debugger, and becomes its executor.
gs_status gs_guard_create(const gs_guard_options *options, gs_debugger *debugger, gs_guard **out_guard,
                          gs_error *err);
void gs_guard_destroy(gs_guard *guard);

// For a target that could not reach its server after all.
void gs_guard_lose_readers(gs_guard *guard);

typedef struct gs_guarded_output {
  const char *name;     // several may share one, as a sequence's members do
  gs_tensor *tensor;    // NULL if it cannot be judged
  const char *why_not;  // the reason for that
} gs_guarded_output;

// A run that has ended. All of it is borrowed for the call.
typedef struct gs_guarded_run {
  const gs_model_file *model;
  const char *provider;  // what ran it, such as "CUDAExecutionProvider"
  struct {
    const gs_guarded_output *items;
    size_t count;
  } outputs;
  bool has_failed;  // in a node; a run that was refused has only no outputs
  // Gives copies of what it was fed. It is called only for a replay.
  gs_status (*read_inputs)(void *context, gs_named_tensors *out_inputs, gs_error *err);
  void *context;
} gs_guarded_run;

// It may stop. What it cannot do it reports as unchecked, so it fails only with GS_CANCELLED, when the target
// is to end. To scan outputs in parallel, ask gs_tensor_is_finite of them before taking the debugger.
gs_status gs_guard_judge(gs_guard *guard, const gs_guarded_run *run);

int64_t gs_guard_steps(const gs_guard *guard);

#endif
