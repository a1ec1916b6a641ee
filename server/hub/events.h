// Events and notices, on their way to the clients that have subscribed.
//
// 1. Every client gets the same events, with the same rising numbers.
// 2. A client that falls behind gets no more, so it costs bounded memory. subscriptions.h sends it a snapshot
// later.
// 3. A packed snapshot is shared only until the next event.
#ifndef GS_HUB_EVENTS_H
#define GS_HUB_EVENTS_H

#include "hub/state.h"

typedef struct gs_subscriber {
  gs_hub *hub;
  gs_rpc_call *call;
  bool behind;
} gs_subscriber;

void gs_hub_publish(gs_hub *hub, gs_pb_event event);
#define GS_PUBLISH(hub, NAME, ...) \
  gs_hub_publish((hub), GS_PB(event, .body_case = GS_EVENT(NAME), __VA_ARGS__))

// For a hit that may be withheld when there are too many. Clients then soon get a snapshot.
void gs_hub_offer_hit(gs_hub *hub, gs_pb_hit *hit);

void gs_hub_remember_notice(gs_hub *hub, const gs_pb_notice *notice);
void gs_events_forget_snapshot(gs_hub *hub);
void gs_events_free(gs_hub *hub);

#endif
