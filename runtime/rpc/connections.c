#include "rpc/connections.h"

#include <grpc/grpc.h>
#include <grpc/support/alloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONNECTIONS = 1 << 20 };

// The list is channelz's JSON, in which each socket's name ends with its peer.
char *gs_rpc_connections(void) {
  static const char key[] = "\"serverId\":\"";
  char *list = NULL, *servers = grpc_channelz_get_servers(0);
  size_t size;
  FILE *out = servers && strstr(servers, key) ? open_memstream(&list, &size) : NULL;
  for (const char *at = servers; out && (at = strstr(at, key));) {
    char *sockets = grpc_channelz_get_server_sockets(strtol(at += strlen(key), NULL, 10), 0, MAX_CONNECTIONS);
    if (sockets) fputs(sockets, out);
    gpr_free(sockets);
  }
  gpr_free(servers);
  if (out && fclose(out)) return free(list), NULL;
  return list;
}

bool gs_rpc_is_connected(const char *connections, const char *peer) {
  for (const char *at = connections; (at = strstr(at, peer)); at++)
    if (at[strlen(peer)] == '"') return true;
  return false;
}
