#include "backends/backend.h"

static bool accepts(const gs_backend *self, const gs_call *call) {
  (void)self, (void)call;
  return true;
}

static gs_status run(const gs_backend *self, const void *kernel, const gs_tensor *packed, gs_call *call) {
  (void)self, (void)kernel, (void)packed;
  return call->op->run(call);
}

const gs_backend gs_backend_portable = {.name = "portable", .accepts = accepts, .run = run};
