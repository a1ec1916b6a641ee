// The server as `serve` and `debug` run it: the hub and its listeners, on a thread of their own.
#ifndef GS_CMD_SERVICE_SERVICE_H
#define GS_CMD_SERVICE_SERVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/folder.h"
#include "cmd/command.h"
#include "grpc/front.h"
#include "mindspore/listener.h"
#include "rpc/server.h"
#include "web/web.h"

extern const gs_flag gs_service_flags[];

typedef struct gs_listening {
  gs_address given, bound;
} gs_listening;

// Zero it to start. It must not move.
typedef struct gs_service {
  bool has_own_rules;  // set before it starts: it neither takes watches and breakpoints over, nor leaves any
  bool has_own_targets;  // likewise: this process will dial `own_address`

  gs_path state;  // "" if nothing is kept
  gs_token token;
  gs_certificate certificate;  // zero without TLS
  const char *certified_name;  // NULL if there is none
  gs_listening for_clients, for_browsers, for_jobs;
  gs_address_text own_address;
  gs_path redirect;  // the browser's way to `url`, or ""
  char url[1200];    // of the web client, with the token

  gs_hub *hub;
  gs_web *web;
  gs_rpc_server *grpc;
  gs_ms_listener *mindspore;  // NULL without --mindspore
  pthread_t thread;
  bool running;
  atomic_bool stopping;
} gs_service;

// Prints where it listens. The caller stops it, even after a failure.
gs_status gs_service_start(gs_service *service, gs_invocation *call, gs_error *err);
void gs_service_stop(gs_service *service);

// With $BROWSER, else xdg-open.
void gs_service_open_browser(gs_service *service);

#endif
