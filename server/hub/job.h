// The ranks of one job, which stop and go on together.
//
// A job has a standing order. Whenever a rank reports, and at every tick, gs_job_reconcile tells each rank
// whatever it takes to bring it into line, so commands and stops may cross in any way.
#ifndef GS_HUB_JOB_H
#define GS_HUB_JOB_H

#include "hub/state.h"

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
void gs_job_note_stop(gs_target *target, gs_pb_stop *stop);  // one that the job will pass becomes a pause
void gs_job_note_resumption(gs_target *target);              // before its stop is cleared
void gs_job_note_loss(gs_target *target);

// Accepts NULL.
void gs_job_reconcile(gs_job *job);

#endif
