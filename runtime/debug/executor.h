// The debugger core, as an executor sees it. The executor holds the debugger (see debugger.h) for all of
// these. Those that give a status may stop, and give GS_CANCELLED when the target is to end.
//
//   begin_run, then for each node in order: before, [its bodies' nodes], after; then judge, update...,
//   end_run
#ifndef GS_DEBUG_EXECUTOR_H
#define GS_DEBUG_EXECUTOR_H

#include "cause/cause.h"
#include "debug/replay.h"
#include "debug/travel.h"
#include "graph/decomposition.h"
#include "graph/sources.h"

// A place in a step: at an event of a root's run, at one of its nodes, or after its updates.
typedef struct gs_seek_target {
  const gs_graph *root;  // NULL for the step's first
  int64_t step;
  uint64_t event;
  const gs_node *node;
  bool before_node, updated;
  bool to_previous_node;  // in place of all the above
  gs_stop_reason reason;
} gs_seek_target;

// What an executor can do for the debugger. Each may be NULL. They are called by whichever thread holds it.
typedef struct gs_abilities {
  // Fills in what follows `root` and `value`.
  gs_status (*read)(void *context, gs_observation *observation, gs_moment at, gs_error *err);
  // Gives GS_UNIMPLEMENTED for a root that cannot be replayed, and GS_NOT_FOUND if it had no such run.
  gs_status (*replay)(void *context, gs_replay *replay, gs_error *err);
  // Sets the replay's `step`, `run` and `last_event` to those that give its root at that moment. It fails as
  // `replay` does.
  gs_status (*locate)(void *context, gs_moment at, gs_replay *replay, gs_error *err);
  // Replays every run so far. The observer may use `replay`, which then sees the run that it is told of as
  // the latest.
  gs_status (*scan)(void *context, const gs_observer *observer, gs_error *err);
  gs_status (*sources)(void *context, const gs_node *node, const gs_node_report *report, size_t output,
                       size_t offset, gs_sources *out_sources, gs_error *err);
  // For a fused operator, whose `sources` are approximate; those of its inner nodes may then be asked for.
  gs_status (*decompose)(void *context, const gs_node *node, const gs_node_report *report,
                         gs_decomposition *out, gs_error *err);
  // A short cut through the past: a borrowed value of the parameter from as far before `step` as its element
  // is known to have stayed non-finite, or NULL.
  gs_tensor *(*earliest)(void *context, const gs_graph *root, gs_id parameter, int64_t step, size_t offset);
  // After these two succeed (`write` only if it `restarts`), the executor gets GS_CANCELLED, calls
  // gs_debugger_begin_seek, and later gs_debugger_end_seek. GS_NOT_FOUND says that the step has yet to be
  // run.
  gs_status (*travel)(void *context, const gs_seek_target *to, gs_error *err);
  gs_status (*write)(void *context, const gs_graph *root, gs_id value, gs_tensor *tensor, bool *out_restarts,
                     gs_error *err);
  // The run whose nodes are done is to be computed again up to this event, and to stop there for a hit. The
  // executor then gets GS_CANCELLED, as for `travel`.
  void (*return_to)(void *context, uint64_t event);
  // A stop is coming: it returns when nothing is being computed.
  void (*settle)(void *context);
  // Called on a tensor, or NULL, before its elements are looked at, in case they are on a device.
  void (*fetch)(gs_tensor *tensor);

  // For roots whose graphs grow. Their executor judges `fault` itself.
  gs_status (*explain)(void *context, const gs_graph *root, gs_id value, gs_cause *cause, gs_error *err);

  // These are for an executor that reports summary-only tensors.
  // Gives the value's latest summary-only tensor, or NULL, and the step that it belongs to.
  gs_tensor *(*recall)(void *context, const gs_graph *root, gs_id value, int64_t *out_step);
  gs_tensor *(*sample_losses)(void *context, const gs_graph *root);  // whose mean or sum the loss is; or NULL
  double (*measure)(const gs_test *test, const gs_subject *subject);
  // Asked before a stop, and then ten times a second. False passes the stop over, or ends it.
  bool (*may_stop)(void *context, bool is_stopped);
  void *context;
  gs_pool *pool;
  bool finds_mistakes;
} gs_abilities;

// NULL withdraws them and forgets all roots, after which the executor and its graphs may go.
void gs_debugger_set_executor(gs_debugger *debugger, const gs_abilities *abilities);

// Borrows the graph. An executor that learns its graph as it runs may add nodes and values to it between
// nodes, and calls this again each time; when it has finished the graph anew, it calls `publish`.
gs_status gs_debugger_add_root(gs_debugger *debugger, const gs_graph *root, gs_error *err);
void gs_debugger_publish_root(gs_debugger *debugger, const gs_graph *root);

// Says that an input is fed from some root's output, so that hits on the two are grouped.
gs_status gs_debugger_connect(gs_debugger *debugger, const gs_graph *root, gs_id input,
                              const gs_graph *from_root, gs_id from_value, gs_error *err);

// A watch that, instead of hitting, makes gs_debugger_goal_met true. Takes the watch, even if it fails.
gs_status gs_debugger_set_goal(gs_debugger *debugger, gs_watch *watch, gs_error *err);
bool gs_debugger_goal_met(const gs_debugger *debugger);

// What the debugger will ask of a node's outputs. An executor may have that worked out beforehand, on any
// thread, with gs_tensor_is_finite or gs_tensor_summary.
enum {
  GS_NEEDS_FINITENESS = 1,
  GS_NEEDS_SUMMARY = 2,
  GS_NEEDS_TIME = 4,
  GS_NEEDS_BEFORE = 8,
  GS_NEEDS_AFTER = 16
};
typedef _Atomic(uint8_t) gs_needs;

// One for each node. Any thread may read them, until the root grows or is forgotten.
const gs_needs *gs_debugger_needs(const gs_debugger *debugger, const gs_graph *root);

// True while the user goes node by node, when nothing should run ahead.
bool gs_debugger_is_stepping(const gs_debugger *debugger);

// What is being asked of the target as a whole, so that an executor can do less when it is little.
enum {
  GS_WANTS_FAULTS = 1,
  GS_WANTS_TENSORS = 2,  // there is some other watch, or a pin
  GS_WANTS_CHANGE = 4,
  GS_WANTS_STOPS = 8,   // without this, `before` may be left out
  GS_WANTS_INNER = 16,  // a breakpoint, or a watch or pin on more than the loss, inputs and parameters
  GS_WANTS_MISTAKES = 32,
  GS_WANTS_SPIKES = 64,
};
unsigned gs_debugger_wants(gs_debugger *debugger);

// Gives the ranges of the watches' `within` tests, as far as they fit.
size_t gs_debugger_ranges(const gs_debugger *debugger, double (*out_ranges)[2], size_t room);

// A position's frames must last until the next of these calls.
gs_status gs_debugger_begin_run(gs_debugger *debugger, const gs_position *position);
gs_status gs_debugger_before(gs_debugger *debugger, const gs_position *position, gs_tensor *const *inputs);
gs_status gs_debugger_after(gs_debugger *debugger, const gs_position *position, const gs_node_report *report);

// In place of all of those, for a run whose nodes ran elsewhere. A hit may still be reported in it. After a
// healthy one, a fault counts as new though it was reported before.
gs_status gs_debugger_pass_run(gs_debugger *debugger, const gs_position *position, bool is_healthy);

// Whether `fault` found an origin in the root's latest run that it judged, be that a new one or not.
bool gs_debugger_run_is_faulty(const gs_debugger *debugger);

// Goes on with a run that has been begun, after another root's nodes.
void gs_debugger_return_to_run(gs_debugger *debugger, const gs_position *position);

// For an executor that has `explain`: a hit of each `fault` watch that applies, at the origin of its cause.
// It gets its time, watch and group here. Hits take effect at `end_run`, which may come at any node.
void gs_debugger_report_fault(gs_debugger *debugger, gs_hit hit);

// Likewise for the watch `mistake`; and the listeners are told of the mistake, whether it is watched or not.
void gs_debugger_report_mistake(gs_debugger *debugger, gs_mistake mistake, gs_hit hit);

// For such an executor: it has looked at so many more tensors for `fault`.
void gs_debugger_count_checked(gs_debugger *debugger, uint64_t tensors);

// Other weights are trained from now on, so what `spike` has seen is no guide.
void gs_debugger_forget_spikes(gs_debugger *debugger);

// How many collectives this rank has begun.
void gs_debugger_count_collectives(gs_debugger *debugger, uint64_t count);

// From now a node that fails gets a cause, and stops the target if a hit would.
void gs_debugger_heed_errors(gs_debugger *debugger);

// In place of `after`, for a node that failed. `detail` is the message without the node's name.
void gs_debugger_failed(gs_debugger *debugger, const gs_position *position, gs_tensor *const *inputs,
                        const char *message, const char *detail);

// For a stretch with no nodes in it, such as an empty loop, so that it can be paused and killed.
// `whereabouts` is NULL, or says where a target is that has left its latest node behind.
gs_status gs_debugger_poll(gs_debugger *debugger, const char *whereabouts);

// Lets waiting controllers in, and never stops.
gs_status gs_debugger_admit_controllers(gs_debugger *debugger);

// The run's nodes are done, and its updates are not yet committed. `values` has its results by number.
gs_status gs_debugger_judge(gs_debugger *debugger, gs_tensor *const *values);

// A seek begins, unless this is false because the target has been killed. The run in which it ends begins
// as usual, but its nodes are not reported until `end_seek`, which stops there.
bool gs_debugger_begin_seek(gs_debugger *debugger);
gs_status gs_debugger_end_seek(gs_debugger *debugger, const gs_stop *stop, uint64_t nodes_done);

// In place of `after` on the way. Nothing stops there, and only an edited run is checked.
void gs_debugger_pass(gs_debugger *debugger, const gs_position *position, const gs_node_report *report);

// A parameter of the running root has been assigned to.
void gs_debugger_update(gs_debugger *debugger, gs_id parameter, gs_tensor *previous, gs_tensor *current);
// It may have changed, and is to be checked again at its next use.
void gs_debugger_touch(gs_debugger *debugger, gs_id parameter);

gs_status gs_debugger_end_run(gs_debugger *debugger);

// After GS_CANCELLED for a hit: the target goes on after all.
void gs_debugger_revive(gs_debugger *debugger);

// All steps are done. It stops if the options ask for that, and a seek may start from there.
void gs_debugger_stop_at_end(gs_debugger *debugger);

// `error` is NULL unless the target failed.
void gs_debugger_end(gs_debugger *debugger, int64_t steps, const char *error);

#endif
