// What gRPC's clients and servers have in common. Private to runtime/rpc; any thread may call it.
#ifndef GS_RPC_CORE_H
#define GS_RPC_CORE_H

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)  // where newer releases declare TLS
#include <grpc/credentials.h>
#endif

#include <stdbool.h>

// Starts gRPC the first time, for the life of the process, and gives the settings for a channel or server.
// With `pings`, a channel gives up on a server that has been silent for half a minute. A server never pings,
// since it would cut off a client that is only suspended.
const grpc_channel_args *gs_grpc_start(bool pings);

// Copies into a string, cutting what does not fit.
void gs_slice_text(grpc_slice slice, char *out, size_t size);

// The last value of that key, or "".
void gs_metadata_text(const grpc_metadata_array *metadata, const char *key, char *out, size_t size);

#endif
