// The package goes without oneDNN: this takes the place of backends/onednn.c when it is linked. oneDNN brings
// OpenMP, whose threads and settings the job's own libraries would share, and a replay can afford to be
// slower.
#include "backends/backend.h"

static bool accepts_nothing(const gs_backend *self, const gs_call *call) {
  (void)self, (void)call;
  return false;
}

const gs_backend gs_backend_onednn = {.name = "onednn", .accepts = accepts_nothing};
