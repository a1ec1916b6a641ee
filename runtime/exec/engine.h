// The runtime's executor: roots, the variables that they share, and running them under a debugger.
// One thread uses it, and holds the debugger (debug/debugger.h) for every call but `create` and `destroy`.
#ifndef GS_EXEC_ENGINE_H
#define GS_EXEC_ENGINE_H

#include "backends/backend.h"
#include "debug/executor.h"
#include "exec/options.h"

typedef struct gs_engine gs_engine;
typedef struct gs_plan gs_plan;  // one root, ready to run; the engine owns it

// Borrows the debugger, and becomes its executor. One that is for a program is run by gs_engine_drive.
gs_status gs_engine_create(const gs_engine_options *options, bool is_for_program, gs_debugger *debugger,
                           gs_engine **out_engine, gs_error *err);
void gs_engine_destroy(gs_engine *engine);

// These apply to roots that are added afterwards. The operator and the backend are borrowed. A host's
// operator comes before the table's of the same name.
gs_status gs_engine_add_op(gs_engine *engine, const gs_op *op, gs_error *err);
gs_status gs_engine_add_backend(gs_engine *engine, const gs_backend *backend, gs_error *err);
gs_status gs_engine_add_placement(gs_engine *engine, const char *rule, gs_error *err);

// Borrows the finished graph. It may be called at any time between runs. Refuses, naming them all, the
// operators and types that are missing; and then any node that its operator's signature refuses.
gs_status gs_engine_add_root(gs_engine *engine, const gs_graph *graph, gs_plan **out_plan, gs_error *err);

// Runs the root once and commits its updates. It borrows `inputs`, one for each of the graph's. Gives
// GS_CANCELLED if the debugger ends the target.
gs_status gs_engine_run(gs_plan *plan, int64_t step, gs_tensor *const *inputs, gs_error *err);

// Gives the root's next run its number, when the runs before that took place elsewhere.
void gs_plan_skip_to(gs_plan *plan, int64_t run);

// Gives one of the root's parameters another tensor, between runs. Takes that reference, and gives the old
// one.
gs_tensor *gs_plan_exchange(gs_plan *plan, gs_id parameter, gs_tensor *tensor);

// Has the root's random nodes draw what nodes of another graph would. It borrows `nodes`, which has one of
// `other`'s or GS_NONE for each of the root's.
void gs_plan_borrow_draws(gs_plan *plan, const gs_graph *other, const gs_id *nodes);

// What runs a program's steps. With one, the engine can run any step again, and so has all of its past.
typedef struct gs_driver {
  // Calls gs_engine_run for each root that is due, with inputs that depend on the engine's state alone.
  gs_status (*run_step)(void *context, int64_t step, gs_error *err);
  // Warns if a file that inputs were read from has changed since.
  void (*check_inputs)(void *context, gs_error *out_warning);
  void *context;
  int64_t steps;
} gs_driver;

// Runs the driver's steps, going back whenever the debugger asks, and then reports the end to the debugger.
// All roots have been added. Gives GS_CANCELLED if the debugger ends the target.
gs_status gs_engine_drive(gs_engine *engine, const gs_driver *driver, gs_error *err);

// Those of the root's latest completed run, borrowed until its next; NULL if there has been none.
gs_tensor *const *gs_plan_outputs(const gs_plan *plan);
int64_t gs_plan_completed_runs(const gs_plan *plan);

#endif
