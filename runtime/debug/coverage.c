// What has been checked, and what could not be.
#include <stdarg.h>
#include <stdio.h>

#include "debug/match.h"
#include "debug/state.h"

void gs_debugger_report_unchecked(gs_debugger *d, const char *reason, const char *what, ...) {
  char kind[512];
  va_list args;
  va_start(args, what);
  vsnprintf(kind, sizeof kind, what, args);
  va_end(args);
  const gs_unchecked *added = gs_unchecked_add(&d->unchecked, &(gs_unchecked){kind, reason, d->position});
  if (added) GS_TELL(d, unchecked, added);
}

// A server's watches may be meant for other targets, so it is the server that warns of those.
void gs_debugger_report_idle_watches(gs_debugger *d) {
  GS_EACH (probe, d->probes.in_order) {
    const gs_watch *watch = (*probe)->watch;
    gs_error why;
    if (gs_probe_is_own_watch(*probe) && d->graphs.count &&
        !gs_watch_count_matches(watch, d->graphs.items, d->graphs.count, &why))
      gs_debugger_report_unchecked(d, why.message, "the watch '%s'", watch->text);
  }
}

void gs_debugger_count_checked(gs_debugger *d, uint64_t tensors) { d->tensors_checked += tensors; }

gs_coverage gs_debugger_coverage(const gs_debugger *d) {
  return (gs_coverage){d->tensors_checked, d->probes.watches_had, d->unchecked.count};
}
