// The debugger core, as its controllers see it: run control, watches, breakpoints and reading tensors.
// debug/executor.h has the executor's side.
//
// One thread at a time holds the debugger. The executor holds it during a run, and lets go between two
// nodes when another thread asks, while stopped, and between runs. A controller calls gs_debugger_acquire,
// does what it came for, and calls gs_debugger_release; the target waits meanwhile, so it does no I/O there.
#ifndef GS_DEBUG_DEBUGGER_H
#define GS_DEBUG_DEBUGGER_H

#include "cause/cause.h"
#include "debug/event.h"
#include "debug/probe.h"
#include "health/record.h"

typedef struct gs_debugger gs_debugger;

typedef enum gs_on_hit { GS_ON_HIT_STOP, GS_ON_HIT_CONTINUE, GS_ON_HIT_EXIT } gs_on_hit;

// Bounds on finding causes. Zero gives the defaults.
typedef struct gs_analysis_limits {
  size_t tape_bytes;  // for all that is kept of replayed runs
  size_t reruns;      // for judging one run
  gs_walk_limits walk;
} gs_analysis_limits;

typedef struct gs_debugger_options {
  gs_on_hit on_hit;
  bool stop_at_start;       // before the first node
  bool stop_at_end;         // after the last node, or at one that fails, while tensors can still be read
  bool survives_faults;     // a hit of `fault` neither stops nor ends the target
  bool explain_hits;        // the first hit of every group gets a cause, not only each watch's first
  bool explain_errors;      // a node that fails gets one too
  int64_t stop_timeout_ns;  // a stop ends by itself after this long; 0 for never
  gs_analysis_limits limits;
} gs_debugger_options;

// ---- Any thread, not holding the debugger.

gs_status gs_debugger_create(const gs_debugger_options *options, gs_debugger **out_debugger, gs_error *err);
void gs_debugger_destroy(gs_debugger *debugger);

// The target's health record, which lasts as long as the debugger.
gs_health *gs_debugger_health(const gs_debugger *debugger);

// Waits for the node in progress, if any.
void gs_debugger_acquire(gs_debugger *debugger);
void gs_debugger_release(gs_debugger *debugger);

// Ends the run at the next node, stopped or not: the executor gets GS_CANCELLED from then on.
// It does not wait, and may also be called while holding the debugger.
void gs_debugger_kill(gs_debugger *debugger);

// ---- The rest is called while holding it.

// The listener is borrowed until it is removed. It is told at once of the roots and own watches so far, of
// what has gone unchecked, and of a stop.
gs_status gs_debugger_add_listener(gs_debugger *debugger, const gs_listener *listener, gs_error *err);
void gs_debugger_remove_listener(gs_debugger *debugger, const gs_listener *listener);

// Its watches, breakpoints and pins. They last as long as it does.
gs_probes *gs_debugger_probes(gs_debugger *debugger);

// Takes the watch, even if it fails, and replaces whichever had that id.
gs_status gs_debugger_set_watch(gs_debugger *debugger, uint64_t id, gs_watch *watch, gs_error *err);

// Numbered as ResumeRequest.Mode in the API, where they are described.
typedef enum gs_resume_mode {
  GS_RESUME_CONTINUE,
  GS_RESUME_OVER,
  GS_RESUME_INTO,
  GS_RESUME_OUT,
  GS_RESUME_ROOT,
  GS_RESUME_STEPS,
  GS_RESUME_NODE,
  GS_RESUME_JOIN,  // not in the API: see gs_debugger_join
} gs_resume_mode;

typedef struct gs_resume {
  gs_resume_mode mode;
  int64_t steps;
  const char *root, *node;  // for GS_RESUME_NODE; `root` may be ""
} gs_resume;

// On a running target this sets where it next stops, counted from where it is.
gs_status gs_debugger_resume(gs_debugger *debugger, const gs_resume *resume, gs_error *err);

// Goes on, and stops at the first node after this rank has begun so many collectives.
void gs_debugger_join(gs_debugger *debugger, uint64_t collectives);

// Stops before the next node. Does nothing if it is stopped.
void gs_debugger_pause(gs_debugger *debugger);

// Removes all that has a server's id, resumes, and never stops again.
void gs_debugger_detach(gs_debugger *debugger);

// Tells the listeners that something was not looked at, unless they know. `what` is a format, and its text
// is the kind: so it names no step, and seldom a node.
void gs_debugger_report_unchecked(gs_debugger *debugger, const char *reason, const char *what, ...)
    GS_PRINTF(3, 4);

// Reports as unchecked each of the target's own watches that matches nothing in the roots so far.
void gs_debugger_report_idle_watches(gs_debugger *debugger);

gs_coverage gs_debugger_coverage(const gs_debugger *debugger);
bool gs_debugger_is_stopped(const gs_debugger *debugger);
uint64_t gs_debugger_hit_count(const gs_debugger *debugger);

// The names of what the executor can do, as in the API's Target, ending with NULL.
const char *const *gs_debugger_abilities(const gs_debugger *debugger);

// The roots so far, borrowed while it is held.
const gs_graph *const *gs_debugger_roots(const gs_debugger *debugger, size_t *out_count);

// Where the target is, or last was.
const gs_position *gs_debugger_position(const gs_debugger *debugger);

// The executor's threads, or NULL. It may be used without holding the debugger, until the executor ends.
gs_pool *gs_debugger_pool(const gs_debugger *debugger);

// A value, and the moment that it belongs to, as in the API's TensorInfo. The caller releases both tensors,
// and may use them after letting go of the debugger.
typedef struct gs_observation {
  const gs_graph *root;
  const gs_value *value;
  gs_tensor *tensor;
  gs_tensor *previous;  // a parameter before its last update, or NULL
  int64_t step, run;
  int64_t trip;    // as gs_position_trip gives
  uint64_t event;  // a replay that ends here has it as the latest; 0 for one as far as the run has got
  bool stale, ahead, updated;
} gs_observation;

// Computes the value again if it is gone. `root` may be "", and `name` may be ROOT:NAME.
gs_status gs_debugger_read(gs_debugger *debugger, const char *root, const char *name,
                           gs_observation *out_observation, gs_error *err);

// Asks one watch, or all with 0, of what the stopped run has computed so far. Hits go to the listeners;
// those that have been reported already do not come again.
gs_status gs_debugger_recheck(gs_debugger *debugger, uint64_t watch_id, gs_error *err);

// What a root's values and nodes are like at one moment. Both lists are by number.
typedef struct gs_profile {
  const gs_graph *root;
  int64_t step, run;
  struct gs_profileed_value {
    gs_dtype dtype;  // GS_UNTYPED if it has not been seen
    gs_shape shape;
    gs_summary summary;
    int64_t step, trip;  // these three are as in gs_observation
    bool updated;
  } * values;
  struct gs_profileed_node {
    const char *backend;  // NULL if it has not run
    float seconds;
  } * nodes;
} gs_profile;

// It has what gs_debugger_read_at gives, but for what is stale or ahead. For the present of a running target,
// this gives what there is and has the root's next run profiled. The result is borrowed while it is held.
gs_status gs_debugger_profile(gs_debugger *debugger, const char *root, gs_moment at,
                              const gs_profile **out_profile, gs_error *err);

#endif
