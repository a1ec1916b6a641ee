// One cause is one row and one stop, however many ranks it reaches. A bad value on one rank comes to the
// others through a collective, and their hits, its echoes, say `from_other_rank`.
//
// 1. An incident has one origin at most, and the echoes of the same watch in the steps that follow without a
//    break. They may arrive in any order.
// 2. Once an incident has stopped the job, its echoes do not stop it again.
#ifndef GS_HUB_INCIDENTS_H
#define GS_HUB_INCIDENTS_H

#include "hub/state.h"

// Sets the hit's `incident`. It has its id, and is not in the log yet.
void gs_incidents_assign(gs_target *target, gs_pb_hit *hit);

// Call it for each stop of a rank. True if its hits only repeat what has already stopped the job.
bool gs_incidents_note_stop(gs_target *target);

#endif
