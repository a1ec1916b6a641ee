// What the engine knows of a root, and of one run of it. Private to runtime/exec. All of it belongs to the
// thread that holds the debugger, except where scheduler.h and prewarmer.h say otherwise.
#ifndef GS_EXEC_PLAN_H
#define GS_EXEC_PLAN_H

#include "exec/dispatch.h"
#include "exec/past.h"

typedef struct gs_variable {
  gs_tensor *current, *previous;
  const char *first_root;  // the one that gave it its first value
  size_t index;            // among the engine's
} gs_variable;

struct gs_engine {
  gs_debugger *debugger;
  gs_pool *pool;
  gs_allocator *buffer_pool;
  gs_dispatcher dispatcher;
  uint64_t seed;
  bool kernel_by_kernel;
  bool (*may_stop)(void *host, bool is_stopped);
  void *host;
  GS_VECTOR(const gs_op *) host_ops;
  GS_VECTOR(gs_plan *) plans;
  GS_VECTOR(gs_variable *) variables;
  gs_map shared_variables;  // by name
  gs_arena arena;
  struct gs_tracer *tracer;  // NULL until there is a trace
  uint64_t last_tag;
  bool must_check_files;  // as after a stop, however lately they were
  GS_VECTOR(struct gs_trace *) traces;
  struct gs_trace *tracing;  // the one whose run is in progress, or NULL
  struct gs_run *live;       // the run in progress, or NULL
  gs_plan *last_plan;        // whose run is in progress, or ended last
  int64_t step;              // of the latest run
  uint64_t ordinal;          // how many runs have begun

  bool is_for_program, is_at_end;
  gs_driver driver;
  gs_past past;
  struct gs_engine_vitals {
    gs_health *record;      // NULL if nothing is recorded
    uint64_t next_ordinal;  // of the first run that it lacks
    int64_t step_began_ns;  // 0 for a step that is not timed, as it is not new or has had a stop
    int64_t timed_ns;       // the beginning of the last that was
  } vitals;
  const gs_observer *visitor;  // set while the past is being run again on the side
  gs_seek_target seek_target;
  bool is_seeking;   // it is on that seek
  bool must_rewind;  // which starts from a checkpoint
  gs_error warning;  // for its arrival
  // The ordinal, plus one, of a run that was computed to its end before a fault took the target back into it.
  // What lies ahead in that run can be read.
  uint64_t foreseen;
  uint64_t replays;      // how many have begun
  int64_t files_due_ns;  // until then, the models' files are taken to be as they were
};

typedef struct gs_planned_node {
  const gs_op *op;
  gs_kernel_binding binding;
  gs_ids last_uses;   // values that nothing needs after this node
  gs_ids dependants;  // later nodes of its block, once for each value of its that they use
  uint32_t dependencies;
  bool waits_for_turn;  // it has bodies, or is a host's, which may have side effects
} gs_planned_node;

struct gs_plan {
  gs_engine *engine;
  const gs_graph *graph;
  size_t index;  // among the engine's: a program's roots run in this order
  bool is_apart;
  gs_planned_node *nodes;
  gs_ids sources;           // its inputs in order, then its parameters
  gs_variable **variables;  // by value; NULL unless it is a parameter
  struct {
    const gs_graph *graph;
    const gs_id *nodes;
  } borrowed_draws;

  gs_tensor **values;              // of the live run; all NULL between runs
  uint64_t *block_keys;            // of the live run
  struct gs_scheduler *scheduler;  // NULL if nodes run one by one
  gs_run_record latest, before;
  gs_tensor **outputs;
  int64_t completed_runs;
  struct gs_vitals *vitals;  // NULL until a run is recorded
  int64_t least_run;         // the number of its next, if that is further on
  gs_arena arena;
};

typedef struct gs_run {
  gs_plan *plan;
  gs_tensor **values;  // by number; NULL before one is made, and after its last use
  gs_position position;
  gs_frame frames[GS_MAX_NESTING];
  uint64_t *block_keys;  // for random operators: the seed and the position, down to each block
  uint64_t ordinal, events, nodes_done;
  bool nodes_are_done, is_edited, failure_named;
  gs_error *err;

  // A live run reports to the debugger, and may have work done ahead of it.
  const gs_needs *needs;
  struct gs_scheduler *scheduler;
  struct gs_kernel_prewarmer *prewarmer;
  struct gs_vitals *vitals;  // NULL unless it goes into the health record
  bool is_seeking;           // it is silent until the end of the engine's seek

  // A replay reports to its observer, if any. It ends after `last_event`, and keeps the latest `wanted`
  // value; or, with a `first_event`, the first from there on.
  bool is_replay, looks_ahead, reached_limit;
  const gs_observer *observer;
  const gs_variation *variation;
  uint64_t serial, first_event, last_event, found_event;
  gs_id wanted;
  gs_tensor *found;
  int64_t found_trip;
  bool found_is_stale;  // a later iteration has begun
} gs_run;

// plan.c
gs_status gs_plan_create(gs_engine *engine, const gs_graph *graph, gs_plan **out_plan, gs_error *err);
// For replays alone: its parameters are no variables of the engine's.
gs_status gs_plan_create_apart(gs_engine *engine, const gs_graph *graph, gs_plan **out_plan, gs_error *err);
void gs_plan_destroy(gs_plan *plan);
const gs_op *gs_engine_find_op(const gs_engine *engine, const gs_node *node);
// NULL for a trace's graph.
gs_plan *gs_engine_plan_of(const gs_engine *engine, const gs_graph *graph);

// compute.c
// A node's inputs and then its outputs, on the stack unless there are many.
typedef struct gs_operands {
  gs_tensor **inputs, **outputs, *few[16];
} gs_operands;
gs_status gs_operands_gather(const gs_run *run, const gs_node *node, gs_operands *out_operands,
                             gs_error *err);
void gs_operands_free(gs_operands *operands);
// Takes the reference, even if it fails.
gs_status gs_run_store(gs_run *run, gs_id value, gs_tensor *tensor, gs_error *err);
// Computes one node and stores its outputs. Any thread may call it for a node whose inputs are ready.
gs_status gs_run_compute(gs_run *run, const gs_node *node, float *out_seconds, gs_error *err);

// run.c
// What random operators are keyed by: in one run of a root, and at one node of that.
uint64_t gs_run_key(uint64_t seed, const gs_graph *root, int64_t step, int64_t run);
uint64_t gs_node_key(const gs_run *run, const gs_node *node);
// Runs block 0 from the record's sources. What it leaves in `values` the caller takes or releases.
gs_status gs_run_root(gs_run *run, const gs_run_record *record);
gs_status gs_run_body(gs_call *call, gs_id block, int64_t iteration, gs_tensor *const *inputs,
                      gs_tensor **outputs);
// Stops if this is the end of the engine's seek, or of the run.
gs_status gs_run_arrive(gs_run *run, bool after);
gs_status gs_run_observe_end(gs_run *run);
// Returns when no other thread is working for this run. It goes on from its next node.
void gs_run_settle(gs_run *run);
void gs_run_release_values(gs_run *run);

// replay.c
// Runs the whole of the record's run in buffers of its own, and calls `then`, unless NULL, before they go.
gs_status gs_run_apart(gs_run *run, const gs_run_record *record, gs_status (*then)(gs_run *run));
// The run in progress, if the record is its; or NULL.
gs_run *gs_live_run_of(const gs_run_record *record);
bool gs_is_foreseen(const gs_run_record *record);
// These two go no further than the run has got, unless it is foreseen or they look ahead.
gs_status gs_replay_run(gs_run *run, const gs_run_record *record);
gs_status gs_replay_record(const gs_run_record *record, gs_replay *replay, gs_error *err);

// GS_NOT_FOUND, with a message.
gs_status gs_had_no_run(const gs_graph *root, int64_t step, gs_error *err);

// files.c
// Fails if a file from which weights are mapped has been written to. It looks at most once a millisecond,
// unless `must_check_files` is set.
gs_status gs_engine_check_files(gs_engine *engine, gs_error *err);

// seek.c
// `record` may be NULL. An edit of any other value than a source changes nothing here.
void gs_edit_apply_to_sources(const gs_edit *edit, gs_run_record *record);

// The abilities that the engine gives the debugger, in read.c, replay.c and seek.c.
gs_status gs_engine_read(void *engine, gs_observation *observation, gs_moment at, gs_error *err);
gs_status gs_engine_locate(void *engine, gs_moment at, gs_replay *replay, gs_error *err);
gs_status gs_engine_replay(void *engine, gs_replay *replay, gs_error *err);
gs_status gs_engine_scan(void *engine, const gs_observer *observer, gs_error *err);
gs_status gs_engine_sources(void *engine, const gs_node *node, const gs_node_report *report, size_t output,
                            size_t offset, gs_sources *out_sources, gs_error *err);
gs_status gs_engine_decompose(void *engine, const gs_node *node, const gs_node_report *report,
                              gs_decomposition *out, gs_error *err);
gs_status gs_engine_travel(void *engine, const gs_seek_target *to, gs_error *err);
void gs_engine_return_to(void *engine, uint64_t event);
gs_status gs_engine_write(void *engine, const gs_graph *root, gs_id value, gs_tensor *tensor,
                          bool *out_restarts, gs_error *err);

#endif
