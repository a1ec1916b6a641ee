// What gRPC's clients and servers have in common. Private to runtime/rpc; any thread may call it.
#ifndef GS_RPC_CORE_H
#define GS_RPC_CORE_H

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

// Starts gRPC the first time, for the life of the process, and gives the settings for a channel or server.
const grpc_channel_args *gs_grpc_start(void);

// Copies into a string, cutting what does not fit.
void gs_slice_text(grpc_slice slice, char *out, size_t size);

#endif
