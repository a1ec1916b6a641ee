// Weights stay in their mapped files, so writing to one in place changes them under the engine. Nothing is
// computed or read once that is seen, and no run is committed without a look.
#include "base/clock.h"
#include "exec/plan.h"

enum { TRUSTED_NS = 1000000 };

gs_status gs_engine_check_files(gs_engine *engine, gs_error *err) {
  if (!engine->must_check_files && gs_monotonic_ns() < engine->files_due_ns) return GS_OK;
  int64_t start_ns = gs_monotonic_ns();
  GS_EACH (plan, engine->plans)
    GS_EACH (file, (*plan)->graph->files)
      if (!file->is_copied && gs_file_mark_is_stale(file, true))
        return gs_fail(
            err, GS_FAILED_PRECONDITION,
            "%s has been written to, so the weights that were loaded from it are gone; start again, "
            "and next time replace the file with 'mv', which leaves them alone",
            file->path);
  engine->must_check_files = false;
  engine->files_due_ns = gs_monotonic_ns() + GS_MAX(TRUSTED_NS, gs_monotonic_ns() - start_ns);
  return GS_OK;
}
