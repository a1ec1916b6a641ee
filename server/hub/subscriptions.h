// A subscription opens with a snapshot of everything. A client that has fallen behind, or from which hits
// were withheld, gets another in place of what it missed.
#ifndef GS_HUB_SUBSCRIPTIONS_H
#define GS_HUB_SUBSCRIPTIONS_H

#include "hub/state.h"

gs_handler gs_subscribe;
void gs_subscriptions_tick(gs_hub *hub);

#endif
