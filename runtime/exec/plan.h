// What the engine knows of a root, and of one run of it. Private to runtime/exec. All of it belongs to the
// thread that holds the debugger, except where flow.h and scout.h say otherwise.
#ifndef GS_EXEC_PLAN_H
#define GS_EXEC_PLAN_H

#include "exec/dispatch.h"
#include "exec/engine.h"

typedef struct gs_variable {
  gs_tensor *current, *previous;
  const char *first_root;  // the one that gave it its first value
} gs_variable;

struct gs_engine {
  gs_debugger *debugger;
  gs_pool *pool;
  gs_allocator *recycler;
  gs_dispatcher dispatcher;
  uint64_t seed;
  bool kernel_by_kernel;
  GS_VECTOR(const gs_op *) host_ops;
  GS_VECTOR(gs_plan *) plans;
  GS_VECTOR(gs_variable *) variables;
  gs_map shared_variables;  // by name
  gs_arena arena;
  GS_VECTOR(struct gs_trace *) traces;
  struct gs_trace *tracing;  // the one whose run is in progress, or NULL
  struct gs_run *live;       // the run in progress, or NULL
  int64_t step;              // of the latest run
};

typedef struct gs_planned_node {
  const gs_op *op;
  gs_seat seat;
  gs_ids last_uses;   // values that nothing needs after this node
  gs_ids dependants;  // later nodes of its block, once for each value of its that they use
  uint32_t dependencies;
  bool waits_for_turn;  // it has bodies, or is a host's, which may have side effects
} gs_planned_node;

// A run is a pure function of this and the seed, so any of its values can be had again.
typedef struct gs_record {
  int64_t step, run;
  gs_tensor **sources;  // one for each of the plan's
  uint64_t events;      // how far it got: each node counts one as it begins and one as it ends
  bool exists, completed;
} gs_record;

struct gs_plan {
  gs_engine *engine;
  const gs_graph *graph;
  gs_planned_node *nodes;
  gs_ids sources;           // its inputs in order, then its parameters
  gs_variable **variables;  // by value; NULL unless it is a parameter

  gs_tensor **values;    // of the live run; all NULL between runs
  uint64_t *block_keys;  // of the live run
  struct gs_flow *flow;  // NULL if nodes run one by one
  gs_record latest, before;
  gs_tensor **outputs;
  int64_t completed_runs;
  gs_arena arena;
};

typedef struct gs_run {
  gs_plan *plan;
  gs_tensor **values;  // by number; NULL before one is made, and after its last use
  gs_position position;
  gs_frame frames[GS_MAX_NESTING];
  uint64_t *block_keys;  // for random operators: the seed and the position, down to each block
  uint64_t events;
  bool failure_named;
  gs_error *err;

  // A live run reports to the debugger, and may have work done ahead of it.
  const gs_needs *needs;
  struct gs_flow *flow;
  struct gs_scout *scout;

  // A replay reports to its visitor, if any. It ends after `last_event`, and keeps the latest `wanted` value.
  bool is_replay;
  uint64_t last_event;
  gs_replay_visitor *visit;
  void *visit_context;
  gs_id wanted;
  gs_tensor *found;
} gs_run;

// plan.c
gs_status gs_plan_create(gs_engine *engine, const gs_graph *graph, gs_plan **out_plan, gs_error *err);
void gs_plan_destroy(gs_plan *plan);
const gs_op *gs_engine_find_op(const gs_engine *engine, const gs_node *node);

// run.c
// What random operators are keyed by, in one run of a root.
uint64_t gs_run_key(uint64_t seed, const gs_graph *root, int64_t step, int64_t run);
// Runs block 0 from the record's sources. What it leaves in `values` the caller takes or releases.
gs_status gs_run_root(gs_run *run, const gs_record *record);
// Computes one node and stores its outputs. Any thread may call it for a node whose inputs are ready.
gs_status gs_run_compute(gs_run *run, const gs_node *node, float *out_seconds, gs_error *err);
// Returns when no other thread is working for this run. It goes on from its next node.
void gs_run_settle(gs_run *run);
void gs_run_release_values(gs_run *run);

// replay.c: the abilities that the engine gives the debugger.
gs_status gs_engine_read(void *engine, gs_observation *observation, gs_error *err);
gs_status gs_engine_replay(void *engine, const gs_graph *root, gs_replay_visitor *visit, void *context,
                           gs_error *err);

#endif
