// Calls that tell a target to do something, and wait for the result.
//
// A waiter goes through three phases: it has no target yet (a Resume or a Travel may wait for one to attach);
// it has sent its command; it has the reply, and waits for a stop or the end. Of a job, most commands are
// orders to all its ranks, which job.h sees through.
#ifndef GS_HUB_CONTROL_H
#define GS_HUB_CONTROL_H

#include "hub/state.h"

gs_handler gs_resume_target, gs_pause_target, gs_kill_target, gs_detach_target, gs_recheck;
gs_handler gs_travel_target, gs_write_tensor;

// Answers the calls that were waiting for what has just happened.
void gs_control_poll_waiters(gs_hub *hub);
void gs_control_take_reply(gs_target *target, const gs_pb_reply *reply);

#endif
