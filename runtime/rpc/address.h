// HOST:PORT. Any thread may call these.
#ifndef GS_RPC_ADDRESS_H
#define GS_RPC_ADDRESS_H

#include <stdbool.h>

#include "base/status.h"

#define GS_DEFAULT_SERVER "127.0.0.1:7410"
#define GS_TLS_SCHEME "tls://"

typedef struct gs_address {
  char host[256];  // an IPv6 address is without its brackets
  int port;
} gs_address;

// A missing host is 127.0.0.1.
gs_status gs_address_parse(const char *text, gs_address *out_address, gs_error *err);

// The text itself, unless it starts with GS_TLS_SCHEME.
const char *gs_without_tls_scheme(const char *text);

// By the host as it is written: no name is looked up.
bool gs_address_is_loopback(const gs_address *address);

// Makes the host numeric, and gives a socket that is bound to it and does not block. The caller closes that.
gs_status gs_address_bind(gs_address *address, int *out_socket, gs_error *err);

// Likewise, but it only tries the port, since gRPC does not say why it cannot listen.
gs_status gs_address_prepare_to_listen(gs_address *address, gs_error *err);

// The text lasts to the end of the expression.
typedef struct gs_address_text {
  char text[280];
} gs_address_text;
gs_address_text gs_address_format(const gs_address *address);

#endif
