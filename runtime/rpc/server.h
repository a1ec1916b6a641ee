// A gRPC listener whose calls are all served on its owner's thread. A thread of its own only waits for
// gRPC, and wakes the owner, who then calls gs_rpc_server_dispatch.
#ifndef GS_RPC_SERVER_H
#define GS_RPC_SERVER_H

#include "rpc/address.h"
#include "rpc/call.h"
#include "rpc/tls.h"

typedef struct gs_rpc_server gs_rpc_server;

typedef struct gs_rpc_server_options {
  // Gives a new call a handler, or finishes it. `bearer` is the token that came with it, or "".
  void (*accept)(void *context, gs_rpc_call *call, const char *method, const char *bearer);
  void *accept_context;
  void (*wake)(void *context);  // called from the other thread
  void *wake_context;
  const gs_certificate *certificate;  // NULL for no TLS
  gs_address *side_door;              // unless NULL, it listens there too, without TLS, and sets the port
} gs_rpc_server_options;

// Sets the address's port to the one that was bound.
gs_status gs_rpc_server_create(gs_address *address, const gs_rpc_server_options *options,
                               gs_rpc_server **out_server, gs_error *err);

// Cancels every call. Accepts NULL.
void gs_rpc_server_destroy(gs_rpc_server *server);

// Serves what has happened since the last time. It does not wait.
void gs_rpc_server_dispatch(gs_rpc_server *server);

#endif
