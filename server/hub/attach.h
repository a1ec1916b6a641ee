// The server's end of a target's link: a Hello, and then reports.
//
// 1. A target has one link at most. One that dials again takes its own place.
// 2. A round of the hub takes in only so much of large reports, so that a client's call never waits long.
#ifndef GS_HUB_ATTACH_H
#define GS_HUB_ATTACH_H

#include "hub/state.h"

void gs_attach_accept(gs_hub *hub, gs_rpc_call *call);
// Ends the link, and has the target run on alone if it has not ended: it must not wait for a server that will
// not have it back.
void gs_attach_dismiss(gs_target *target);

void gs_attach_tick(gs_hub *hub);
bool gs_attach_end_round(gs_hub *hub);  // true if reports are still waiting

#endif
