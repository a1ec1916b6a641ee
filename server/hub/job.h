// The ranks of one job, which stop and go on together. Private to server/hub.
//
// A job has a standing order. Whenever a rank reports, and at every tick, gs_job_reconcile tells each rank
// whatever it takes to bring it into line, so commands and stops may cross in any way.
#ifndef GS_HUB_JOB_H
#define GS_HUB_JOB_H

#include "base/vector.h"
#include "rpc/messages.h"

typedef struct gs_target gs_target;

// What a job knows of one of its ranks.
typedef struct gs_rank {
  gs_pb_member shown;
  uint64_t collectives;
  uint64_t last_order;  // the number of the last order to go that it was told of
  enum {
    GS_TOLD_NOTHING,  // since its last stop
    GS_TOLD_TO_GO,
    GS_TOLD_TO_JOIN,
    GS_TOLD_TO_MAKE_WAY,  // to run until the ranks that were told to go have stopped
    GS_TOLD_TO_PAUSE,
    GS_TOLD_TO_TRAVEL,  // or to write; it stops again by itself
  } told;
} gs_rank;

typedef struct gs_job {
  char *id, *name;
  GS_VECTOR(gs_target *) ranks;  // by rising rank
  enum { GS_JOB_IDLE, GS_JOB_HOLD, GS_JOB_GO, GS_JOB_STEP } order;
  uint64_t orders_to_go, halts;    // so far
  int64_t until_step;              // with GS_JOB_GO
  int64_t since_ns;                // when it was halted, or a rank began to be in the way
  gs_target *halted_by, *stepped;  // whose stop halted it, while that lasts; who was last stepped
} gs_job;

// The job is made for its first rank, and goes with its last. A target without a Member has none.
// `id` is that of the job that it was in under an earlier server, or NULL.
bool gs_job_add_rank(gs_target *target, const char *id);
void gs_job_remove_rank(gs_target *target);

bool gs_job_is_live(const gs_job *job);

// The rank that the job's name stands for. At least one must have been shown.
gs_target *gs_job_leader(const gs_job *job);

// How many of its ranks are still expected at the start.
size_t gs_job_missing_ranks(const gs_job *job);

// Whether it has been halted, and its ranks have stopped, are waiting, or have had their time.
bool gs_job_is_at_rest(const gs_job *job, int64_t now_ns);
bool gs_job_is_under_way(const gs_job *job);

// Orders. `steps` is 0 to continue.
void gs_job_go(gs_job *job, int64_t steps);
void gs_job_pause(gs_job *job);
void gs_job_kill_or_detach(gs_job *job, gs_pb_command kill_or_detach);

// What has happened to a rank. Each does nothing for a target that is in no job.
void gs_job_note_command(gs_target *target, const gs_pb_command *command);  // one that a client gave it
void gs_job_note_refusal(gs_target *target, const gs_pb_command *command);
void gs_job_note_stop(gs_target *target);
void gs_job_note_resumption(gs_target *target);  // before its stop is cleared
void gs_job_note_loss(gs_target *target);

// Accepts NULL.
void gs_job_reconcile(gs_job *job);

#endif
