// Who is connected to this process's listeners. gRPC tells of a lost connection only through a call that was
// open on it, so for a peer that has none, this has to be asked. Any thread may call these.
#ifndef GS_RPC_CONNECTIONS_H
#define GS_RPC_CONNECTIONS_H

#include <stdbool.h>

// The caller frees the list. NULL if it cannot be had.
char *gs_rpc_connections(void);

// `peer` is a gs_rpc_call's.
bool gs_rpc_is_connected(const char *connections, const char *peer);

#endif
