// The user's certificate and key, checked here since neither gRPC nor libwebsockets says what is wrong
// with them.
#ifndef GS_CMD_SERVICE_CERTIFICATE_H
#define GS_CMD_SERVICE_CERTIFICATE_H

#include "base/arena.h"
#include "rpc/tls.h"

// The texts lie in the arena. `out_name` is the first host that it is for, wildcards aside, or NULL.
gs_status gs_certificate_load(const char *chain_path, const char *key_path, gs_arena *arena,
                              gs_certificate *out_certificate, const char **out_name, gs_error *err);

#endif
