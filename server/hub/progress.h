// What a target's reports do to the hub's picture of it.
//
// 1. Each of its events takes effect once, in order, however often it is sent.
// 2. An end is final, but for an archive, which goes on reporting.
#ifndef GS_HUB_PROGRESS_H
#define GS_HUB_PROGRESS_H

#include "hub/state.h"

void gs_progress_take(gs_target *target, const gs_pb_progress *progress);

// For what the link learns in other ways: from a Hello, or from the end of the connection.
void gs_progress_take_unchecked(gs_target *target, gs_pb_unchecked *unchecked);
void gs_progress_take_end(gs_target *target, gs_pb_end end);
void gs_progress_set_work(gs_target *target, const gs_pb_work *work);  // NULL if there is none

#endif
