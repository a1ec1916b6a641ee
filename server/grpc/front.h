// The gRPC transport: checks each call's token, and hands it to the hub, or to reflection or health.
// The hub's thread does everything here.
#ifndef GS_GRPC_FRONT_H
#define GS_GRPC_FRONT_H

#include "hub/hub.h"
#include "rpc/token.h"

// It borrows both.
typedef struct gs_grpc_front {
  gs_hub *hub;
  const gs_token *token;
} gs_grpc_front;

// An `accept` for a gs_rpc_server, whose context is a gs_grpc_front.
void gs_grpc_accept(void *front, gs_rpc_call *call, const char *method, const char *bearer);

#endif
