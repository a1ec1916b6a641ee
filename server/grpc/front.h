// The gRPC transport: checks each call's token, and hands it to the hub, or to reflection or health.
// The hub's thread does everything here.
#ifndef GS_GRPC_FRONT_H
#define GS_GRPC_FRONT_H

#include "hub/hub.h"

// An `accept` for a gs_rpc_server, whose context is the hub.
void gs_grpc_accept(void *hub, gs_rpc_call *call, const char *method, const char *bearer);

#endif
