// The tokens that have been issued, so that each can be withdrawn alone. It also has gs_hub_identify.
//
// 1. A token that acts for a named user is good only while it is on record. A server that has lost its state
//    cannot know which were withdrawn, so it refuses them all.
// 2. One that acts for the server's own user may have been made without the server. It goes on record when it
//    is first used, and stays there once it has been withdrawn.
// 3. Withdrawing takes effect at once: no call that was made with the token outlasts it.
#ifndef GS_HUB_TOKENS_H
#define GS_HUB_TOKENS_H

#include "hub/persistence.h"

gs_handler gs_get_caller, gs_issue_token, gs_list_tokens, gs_withdraw_tokens;

// Fails if the call's token has been withdrawn since it was identified, as a websocket's may have been.
gs_status gs_tokens_admit(gs_hub *hub, gs_rpc_call *call, gs_error *err);

void gs_tokens_collect(gs_hub *hub);
gs_status gs_tokens_restore(gs_hub *hub, const gs_pb_stored_token *stored, gs_error *err);
void gs_tokens_free(gs_hub *hub);

#endif
