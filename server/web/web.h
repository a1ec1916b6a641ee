// The HTTP listener: the web client's files, and the Debugger service over the websocket at /ws.
// It is also the event loop of the hub's thread, which does everything here but gs_web_wake.
#ifndef GS_WEB_WEB_H
#define GS_WEB_WEB_H

#include "hub/hub.h"
#include "rpc/address.h"
#include "rpc/tls.h"

typedef struct gs_web gs_web;

// Everything is borrowed.
typedef struct gs_web_options {
  gs_hub *hub;
  // Names by which browsers may reach it, besides localhost and numeric addresses.
  const char *const *hosts;
  size_t host_count;
  const gs_certificate *certificate;  // NULL for no TLS
} gs_web_options;

// Sets the address's port to the one that was bound.
gs_status gs_web_create(gs_address *address, const gs_web_options *options, gs_web **out_web, gs_error *err);

// Closes every connection. Accepts NULL.
void gs_web_destroy(gs_web *web);

// Serves what there is to serve, waiting for that or for a wake-up, but not past `until_ns`.
void gs_web_serve(gs_web *web, int64_t until_ns);

// Any thread may call it.
void gs_web_wake(gs_web *web);

#endif
