// Makes targets, changes their states, and frees them. Each change of state is published, and answers the
// calls that were waiting for it. state.h says what the states are.
#ifndef GS_HUB_LIFECYCLE_H
#define GS_HUB_LIFECYCLE_H

#include "hub/state.h"

// `job_id` is as for gs_job_add_rank.
gs_status gs_target_create(gs_hub *hub, const gs_pb_hello *hello, const char *owner, const char *job_id,
                           gs_target **out_target, gs_error *err);
void gs_target_destroy(gs_target *target);

void gs_target_set_state(gs_target *target, Graphstep__V1__Target__State state);
void gs_target_set_connected(gs_target *target, bool connected);

#endif
