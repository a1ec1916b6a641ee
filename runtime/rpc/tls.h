// Certificates, and gRPC's credentials. Any thread may call these.
#ifndef GS_RPC_TLS_H
#define GS_RPC_TLS_H

#include "base/arena.h"
#include "base/status.h"

struct grpc_channel_credentials;

// A server's, in PEM form. Everything is borrowed.
typedef struct gs_certificate {
  const char *chain_path, *key_path;
  const char *chain, *key;
} gs_certificate;

// `source` names the flag or variable that gave the path, for the message.
gs_status gs_pem_read(const char *path, const char *source, gs_arena *arena, const char **out_text,
                      gs_error *err);

// The caller releases these. A client trusts the issuers in the file $GRAPHSTEP_CA, else the system's.
gs_status gs_client_credentials(bool uses_tls, struct grpc_channel_credentials **out_credentials,
                                gs_error *err);
struct grpc_server_credentials *gs_server_credentials(const gs_certificate *certificate);  // NULL: no TLS

#endif
