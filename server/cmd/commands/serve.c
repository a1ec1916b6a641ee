#include "cmd/commands/commands.h"
#include "cmd/interrupt.h"
#include "cmd/service/service.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  gs_interrupts_handle(&gs_interrupts_noted);
  GS_TRY(gs_interrupts_start(err));
  gs_payload_keep_buffers();
  gs_service service = {0};
  gs_status status = gs_service_start(&service, call, err);
  if (status == GS_OK) gs_interrupts_await();
  gs_service_stop(&service);
  return status;
}

static const gs_flag flags[] = {
    {"mindspore", "HOST:PORT",
     "also listen for MindSpore jobs, which have no token (they dial port 50051 by default)"},
    {0}};

const gs_command gs_command_serve = {
    .name = "serve",
    .summary = "start the server that targets, clients and browsers connect to",
    .example = "serve --listen 127.0.0.1:7410",
    .flags = {gs_service_flags, flags},
    .run = run,
};
