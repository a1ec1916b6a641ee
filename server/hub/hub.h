// The server's state, and the handlers of the Debugger and Link services. Transports hand it calls that
// they have already authorised. One thread does everything here, and nothing here waits.
#ifndef GS_HUB_HUB_H
#define GS_HUB_HUB_H

#include "base/clock.h"
#include "rpc/call.h"

#define GS_HUB_TICK_NS (GS_NS_PER_S / 10)

typedef struct gs_hub gs_hub;

gs_status gs_hub_create(gs_hub **out_hub, gs_error *err);

// The transports have closed every call by then. Accepts NULL.
void gs_hub_destroy(gs_hub *hub);

// Where targets dial, for clients to show. The text is copied.
void gs_hub_set_address(gs_hub *hub, const char *grpc_address);

// Serves a new call. `method` is a path such as "/graphstep.v1.Debugger/AddWatch".
void gs_hub_accept(gs_hub *hub, gs_call *call, const char *method);

// Tells the hub the monotonic time, about every GS_HUB_TICK_NS. It has no other clock.
void gs_hub_tick(gs_hub *hub, int64_t now_ns);

#endif
