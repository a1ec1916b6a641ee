// The debugger's insides. Private to runtime/debug. All but the first group of fields belongs to whichever
// thread holds the debugger.
//
// Each file calls only those that come before it:
//
//   lock, roots, coverage          holding it; finding things; what went unchecked
//   visits                         where it has been before, and where hits were
//   replay, fault/                 running again, to judge a run or to find a cause
//   spike/                         a tensor against its own past, and why it left that
//   hit, check                     from a watch's condition to a hit
//   fault_watch, profile, binding  what is asked of each node
//   control, travel, search        stopping, and moving
//   debugger                       its life
#ifndef GS_DEBUG_STATE_H
#define GS_DEBUG_STATE_H

#include <pthread.h>
#include <sys/types.h>

#include "debug/executor.h"
#include "debug/fault/fault.h"
#include "debug/group.h"
#include "debug/spike/score.h"
#include "debug/unchecked.h"

typedef struct gs_root_state gs_root_state;

// A point of a program's execution. Places are ordered by step, root and event.
typedef struct gs_place {
  int64_t step;
  size_t root;
  uint64_t event;  // as in gs_position, or one of these two, which follow the run's nodes
} gs_place;

#define GS_JUDGED (GS_WHOLE_RUN - 1)
#define GS_UPDATED GS_WHOLE_RUN

typedef struct gs_stretch {
  gs_place after, last;
} gs_stretch;

// A probe is bound to its sites when it or a root arrives, so a node pays only for the probes that match it.
// Its tracks are by gs_root_key, for which a shared parameter is one tensor in all roots.
struct gs_binding {
  uint64_t first_serial, first_node;  // when a watch arrived: the run, and how many of its nodes it missed
  gs_place since;                     // it has been asked of all that came after this, up to the present
  GS_VECTOR(gs_stretch) stretches;    // and of these, before that
  GS_VECTOR(struct gs_probe_place {
    gs_root_state *root;
    gs_id node;
  })
  places;
};

typedef struct gs_site {
  gs_probe *probe;
  gs_track *track;  // NULL for a breakpoint
  gs_id value;
  uint32_t slot;  // among the node's inputs or outputs
  bool is_source;
  bool can_overflow;  // the node's inputs are all that its outputs are made from
} gs_site;

typedef GS_VECTOR(gs_site) gs_sites;

// A parameter, shared or not.
typedef struct gs_variable_state {
  uint64_t version;
} gs_variable_state;

typedef struct gs_connection {
  gs_id input, from_value;
  gs_root_state *from_root;
} gs_connection;

// What `fault` keeps for one root.
typedef struct gs_fault_watch {
  bool is_on, suspicious;
  GS_VECTOR(const char *) origins;  // of its latest run, by the address of their values' names
  int64_t next_run;                 // the one after that
  size_t earlier_origins;           // while a run is judged: how many of those are the previous run's
  const gs_value *last_zero;        // that was fatal in the last fault of this run, or NULL
  uint64_t last_group;
} gs_fault_watch;

typedef struct gs_hit_place {
  gs_place place;
  uint64_t watch_id;  // 0 unless the target is to stop there whenever it comes by
} gs_hit_place;

struct gs_root_state {
  const gs_graph *graph;
  size_t index;
  bool explains;                             // its executor does, from summaries, and judges `fault` too
  GS_VECTOR(gs_sites) sites;                 // by node
  GS_VECTOR(gs_needs) needs;                 // by node
  gs_sites update_sites;                     // in order of value
  GS_VECTOR(gs_variable_state *) variables;  // by value; NULL unless it is a parameter
  GS_VECTOR(uint64_t) counted_at;            // by value: the debugger's `reports` when it was last counted
  GS_VECTOR(gs_connection) connections;
  uint64_t run_serial;  // of its latest run, or 0
  int64_t step, run;    // of that run

  gs_fault_watch faults;

  // For `spike`: the root mean squares of its first inputs, in its latest run and at most in those before.
  struct gs_input_sizes {
    struct gs_input_size {
      double latest, usual;
    } items[8];
    double rows;
    uint64_t run_serial;
  } input_sizes;

  gs_profile profile;
  size_t profiled_nodes, profiled_values;  // the lengths of its lists
  bool profile_wanted;                     // of its next run
  bool profiling;                          // its run in progress is being recorded
  bool profile_exact;  // the profile has its latest run as far as that has got, and no more
};

// The last is to the origin of a fault, from the end of its run.
typedef enum gs_seek_kind { GS_NO_SEEK, GS_TRAVELLING, GS_EDITING, GS_RETURNING } gs_seek_kind;

struct gs_debugger {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  uint64_t next_ticket, serving, resumes;
  atomic_bool attention;  // someone is waiting to hold it, or it has been killed
  atomic_bool killed, cancelled;
  pid_t process;
  gs_health *health;

  gs_debugger_options options;
  gs_abilities abilities;
  const char *ability_names[7];
  GS_VECTOR(const gs_listener *) listeners;
  GS_VECTOR(gs_root_state *) roots;
  GS_VECTOR(const gs_graph *) graphs;  // theirs
  gs_map roots_by_graph, roots_by_name;
  gs_map shared_variables;  // by name
  gs_arena arena;           // holds the variables
  gs_probes probes;
  unsigned probes_want;
  uint64_t wanted_at;  // their `changes` when that was worked out
  bool has_fault_watch;

  gs_root_state *root;  // that runs, or ran last
  gs_position position;
  uint64_t run_serial;  // counts the runs of all roots from 1
  uint64_t nodes_done;  // in this run
  uint64_t hit_count, group_count, collectives;
  uint64_t reports;  // of nodes and updates that had watches
  uint64_t tensors_checked;
  gs_unchecked_list unchecked;
  gs_position first_hit;  // since the last time that hits were acted on
  gs_frame first_hit_frames[GS_MAX_NESTING];
  GS_VECTOR(gs_hit_place) hit_places;  // in order
  gs_verdicts verdicts;
  int64_t progress_due_ns;
  bool hit_pending, goal_met, exiting, leaving, is_complete, looks_ahead;
  bool is_judged;     // the run in progress has been
  gs_seek_kind seek;  // that is under way

  bool stopped, pause_wanted, started;
  gs_stop stop;
  uint64_t stop_serial;  // of the run in which that was
  struct gs_destination {
    gs_resume_mode mode;
    size_t depth;
    uint64_t run_serial, collectives;
    int64_t step;
    char *root, *node;
  } destination;
};

static inline bool gs_probe_is_own_watch(const gs_probe *probe) {
  return probe->watch && probe->id >= GS_FIRST_LOCAL_ID && probe->id != GS_GOAL_ID;
}

#define GS_TELL(debugger, what, ...)       \
  GS_EACH (gs_told, (debugger)->listeners) \
    if ((*gs_told)->what) (*gs_told)->what((*gs_told)->context, __VA_ARGS__)

static inline void gs_debugger_fetch(const gs_debugger *debugger, gs_tensor *const *tensors, size_t count) {
  for (size_t i = 0; debugger->abilities.fetch && i < count; i++) debugger->abilities.fetch(tensors[i]);
}

// lock.c
// Lets others hold the debugger until it is resumed or killed. False if the deadline, unless 0, came first.
bool gs_debugger_await_resume(gs_debugger *debugger, int64_t deadline_ns);
void gs_debugger_signal_resume(gs_debugger *debugger);
void gs_debugger_yield(gs_debugger *debugger);
gs_status gs_debugger_check_cancelled(const gs_debugger *debugger, gs_error *err);

// roots.c
gs_root_state *gs_root_of(const gs_debugger *debugger, const gs_graph *graph);
gs_status gs_root_named(const gs_debugger *debugger, const char *name, gs_root_state **out_root,
                        gs_error *err);
// Fills in `root` and `value`.
gs_status gs_debugger_locate(const gs_debugger *debugger, const char *root, const char *name,
                             gs_observation *out_observation, gs_error *err);
uint64_t gs_root_key(const gs_root_state *root, gs_id value);
uint8_t gs_site_needs(const gs_site *site, const gs_node *node);
void gs_root_update_needs(gs_root_state *root, gs_id node);

// visits.c
gs_place gs_place_of(const gs_debugger *debugger, const gs_position *position);
gs_place gs_present_place(const gs_debugger *debugger);
// Whether the probe has been asked of the present place before.
bool gs_probe_has_visited(const gs_debugger *debugger, const gs_probe *probe);
// The target leaves the present place; arrives at it; or no longer has the future that came after a place.
void gs_visits_leave(gs_debugger *debugger);
void gs_visits_arrive(gs_debugger *debugger);
void gs_visits_forget_after(gs_debugger *debugger, gs_place place);
void gs_visits_note_hit(gs_debugger *debugger, const gs_position *position, uint64_t watch_id);
void gs_visits_forget_watch(gs_debugger *debugger, uint64_t watch_id);
bool gs_visits_stopped_here(const gs_debugger *debugger);
size_t gs_hits_before(const gs_debugger *debugger, gs_place place);

// hit.c
// Counts the hit and tells the listeners. One found `afterwards` stops nothing.
void gs_debugger_raise(gs_debugger *debugger, gs_hit *hit, bool afterwards);

// check.c
void gs_subject_place(gs_subject *subject, const gs_debugger *debugger, const gs_position *position);
// The id of the breakpoint that stops before this node, or 0.
uint64_t gs_check_breakpoints(gs_debugger *debugger, gs_tensor *const *inputs);
// `outputs` is NULL to check only the sources.
void gs_check_node(gs_debugger *debugger, gs_tensor *const *inputs, gs_tensor *const *outputs);
void gs_check_update(gs_debugger *debugger, gs_id parameter, gs_tensor *previous, gs_tensor *current);

// As gs_check_node, but its hits stop nothing.
void gs_check_passed_node(gs_debugger *debugger, const gs_node_report *report);

// fault_watch.c
void gs_fault_watch_update(gs_debugger *debugger, size_t first_root);
void gs_fault_watch_note(gs_debugger *debugger, const gs_node_report *report);
void gs_fault_watch_judge(gs_debugger *debugger, gs_tensor *const *values);
void gs_fault_watch_judge_failure(gs_debugger *debugger, gs_tensor *const *inputs);
void gs_fault_watch_reset(gs_fault_watch *faults);

// profile.c
void gs_profile_begin_run(gs_root_state *root, const gs_position *position);
void gs_profile_record(gs_debugger *debugger, gs_root_state *root, const gs_position *position,
                       const gs_node_report *report);
void gs_profile_end_run(gs_root_state *root);

// binding.c
void gs_probes_start(gs_debugger *debugger);
gs_status gs_probes_bind(gs_debugger *debugger, gs_root_state *root, gs_id first_node, gs_error *err);
void gs_probes_forget_roots(gs_debugger *debugger);

// control.c
void gs_debugger_end_stop(gs_debugger *debugger);
// Ends the stop for a seek that the executor has accepted.
void gs_debugger_leave(gs_debugger *debugger, gs_seek_kind kind);

#endif
