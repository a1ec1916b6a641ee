// What the parts of a job share. Private to the job*.c files, and used by one thread at a time.
//
// A job is either running, or paused in a WaitCMD. It pauses by itself after every run, and is then *stopped*
// only if the user wants that. Only while it is paused can it be told or asked anything.
#ifndef GS_MINDSPORE_JOB_STATE_H
#define GS_MINDSPORE_JOB_STATE_H

#include "mindspore/check.h"
#include "mindspore/job.h"

// A breakpoint of our own, for running to a node.
#define GS_MS_JOB_DESTINATION_ID GS_FIRST_LOCAL_ID
#define GS_MS_JOB_NO_NODE_STOPS "an Ascend job stops only between runs"

// A job does not say why it has paused, so that is inferred.
typedef enum gs_ms_job_pause {
  GS_MS_JOB_BEFORE_ROOT,
  GS_MS_JOB_AFTER_KERNEL,
  GS_MS_JOB_AFTER_RUN
} gs_ms_job_pause;

typedef struct gs_ms_job_root {
  gs_ms_run run;  // its latest, or else its first
  int64_t runs_done;
  int64_t earlier_step;      // of the run before that one, or -1
  int64_t loaded_step;       // in which the job loaded its weights along with new graphs, or -1
  uint64_t watched_tensors;  // the job checks so many in each run, and reports only those that pass a filter
  gs_ms_sites sites;         // of the probes that the job has been told of, by value
  uint64_t listed_changes;   // by which to tell whether those are current
  GS_VECTOR(gs_id) unseen;   // those of them that it lacks under their own names, or has stale
  size_t absent;             // and those that it lacks under any
  int audits_left;           // runs at whose end it is yet to be asked which those are
} gs_ms_job_root;

// A kernel graph, as it came.
typedef struct gs_ms_job_part {
  const gs_ms_pb_graph *graph;
  int64_t id, root;
} gs_ms_job_part;

// A tensor in the job's store.
typedef struct gs_ms_job_name {
  const char *owner;
  uint32_t slot;
  bool is_previous;
} gs_ms_job_name;

// The job has said that a filter passed a tensor.
typedef struct gs_ms_job_report {
  int32_t watchpoint;
  int64_t slot;
  char *owner;
} gs_ms_job_report;

typedef struct gs_ms_job {
  gs_ms_target target;
  gs_ms_line *line;
  gs_ms_pb_status *status;  // of the latest pause
  gs_ms_message *answer;    // to the latest view
  char version[32];
  bool greeted, is_gone, finished, on_gpu;

  // job_roots.c
  gs_arena arena;
  GS_VECTOR(gs_ms_job_part) parts;
  GS_VECTOR(int64_t) running_ids;  // the roots that pauses have named
  GS_VECTOR(gs_ms_job_root *) states;
  gs_ms_roots roots;           // in the same order
  gs_ms_roots outdated_roots;  // which the link may still point into
  uint64_t root_changes;
  bool has_upload;   // since the last pause
  gs_error trouble;  // with a graph; for the next stop to tell

  // job.c
  gs_ms_job_root *current;
  gs_ms_source source;
  gs_listener listener;  // the checker's
  gs_ms_checker checker;
  gs_ms_coverage coverage;
  gs_ms_job_pause pause;
  gs_id kernel;          // that it is paused after, or GS_NONE
  uint64_t kernel_hash;  // of the name of the latest kernel that this run has paused after, or 0
  bool introduced, in_run, has_hit;

  // job_command.c
  bool pause_wanted, kill_wanted, rechecking;
  gs_resume_mode mode;
  int64_t last_step;  // with GS_RESUME_STEPS

  // job_watch.c
  gs_map watchpoints;  // by id
  uint64_t synced_changes, synced_roots;
  int64_t synced_step;  // the first that has run, or will, with all of the watchpoints
  int32_t last_watchpoint;
  bool is_stepping, watches_change;
  int64_t keeps_weights_since;   // the step during which it was told to, or INT64_MAX
  GS_VECTOR(int32_t) strangers;  // watchpoints that the job has, and should not
  GS_VECTOR(gs_ms_job_report) reports;

  // job_source.c
  gs_map weights;  // copies, by name
  bool reloads_weights;

  // job_view.c
  bool sends_elements_only;  // it is older than the other kinds of view
  struct gs_ms_job_fetched {
    gs_ms_job_name name;
    gs_tensor *tensor;
  } fetched[2];  // the latest in this pause: a browser asks tile after tile
} gs_ms_job;

// job.c: gives the paused job an order that leaves it paused, and waits until it is done. False if it is
// gone.
bool gs_ms_job_order(gs_ms_job *job, const gs_ms_pb_reply *order);

// job_command.c
gs_link_target gs_ms_job_table(gs_ms_job *job);
// An empty `node` takes the destination away.
gs_status gs_ms_job_set_destination(gs_ms_job *job, const char *root, const char *node, gs_error *err);

// job_roots.c
void gs_ms_job_take_graphs(gs_ms_job *job, const gs_ms_message *message);
// Brings the roots up to date, and gives the one that the pause names. NULL if there is none.
gs_ms_job_root *gs_ms_job_find_root(gs_ms_job *job, int64_t id);
void gs_ms_job_free_roots(gs_ms_job *job);

// job_watch.c
void gs_ms_job_take_hits(gs_ms_job *job, const gs_ms_message *message);
// Whether it has reported an output of the kernel that it ran last.
bool gs_ms_job_reports_kernel(const gs_ms_job *job);
// Makes the job's watchpoints those that the rules need.
void gs_ms_job_sync(gs_ms_job *job);
// Checks what has been reported of the current run. Updates wait until it is over, and so does what the job
// cannot check itself.
void gs_ms_job_check_reports(gs_ms_job *job);
// At the end of a run: learns which watched tensors the job does not have, and counts the rest as checked.
void gs_ms_job_audit(gs_ms_job *job);
// Checks the weights that a root is about to start with.
void gs_ms_job_check_weights(gs_ms_job *job);
void gs_ms_job_forget_reports(gs_ms_job *job);
void gs_ms_job_free_watchpoints(gs_ms_job *job);

// job_source.c
gs_ms_source gs_ms_job_source(gs_ms_job *job);
void gs_ms_job_learn_reloading(gs_ms_job *job);  // at the end of a run
void gs_ms_job_free_weights(gs_ms_job *job);

// job_view.c: a dtype is GS_UNTYPED where the job has nothing.
gs_ms_sight gs_ms_job_view(gs_ms_job *job, const gs_value *value, gs_ms_job_name name, bool wants_elements);
void gs_ms_job_describe(gs_ms_job *job, const gs_ms_job_name *names, size_t count,
                        struct gs_profileed_value *out);
bool gs_ms_job_has(gs_ms_job *job, gs_ms_job_name name);
// False for what may be too large for a job that answers every view with elements.
bool gs_ms_job_may_describe(const gs_ms_job *job, const gs_value *value);
void gs_ms_job_forget_fetched(gs_ms_job *job);

#endif
