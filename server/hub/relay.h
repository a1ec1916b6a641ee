// Passes a client's query to a target, and the answer back without reading or copying it. The next response
// is read only when the client has taken the last, so a slow client slows its own stream alone.
#ifndef GS_HUB_RELAY_H
#define GS_HUB_RELAY_H

#include "hub/state.h"

gs_handler gs_read_tensor, gs_read_tile, gs_read_histogram, gs_find_nonfinite, gs_profile_root;
gs_handler gs_search_past, gs_study_precision, gs_study_diff;

// Takes over the call, unless it fails.
gs_status gs_relay_ask(gs_hub *hub, gs_rpc_call *call, const char *target_name, gs_pb_query query,
                       gs_error *err);

// The target's side: an Answer call, a failure on its link, or the end of that link.
void gs_relay_accept(gs_hub *hub, gs_rpc_call *call);
void gs_relay_take_reply(gs_target *target, const gs_pb_reply *reply);
void gs_relay_abandon(gs_target *target);

#endif
