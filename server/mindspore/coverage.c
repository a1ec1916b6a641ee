#include "mindspore/coverage.h"

#include <stdarg.h>
#include <stdio.h>

void gs_ms_report_unchecked(gs_ms_coverage *coverage, const gs_ms_run *run, const char *reason,
                            const char *what, ...) {
  if (!coverage) return;
  char kind[2 * GS_UNCHECKED_WHAT_BYTES];  // the set cuts it short
  va_list arguments;
  va_start(arguments, what);
  vsnprintf(kind, sizeof kind, what, arguments);
  va_end(arguments);
  gs_pb_position *at =
      run ? &GS_PB(position, .step = run->step, .run = run->run, .root = (char *)run->root->graph->name)
          : NULL;
  gs_unchecked_set_add(&coverage->unchecked,
                       &GS_PB(unchecked, .what = kind, .reason = (char *)reason, .position = at));
}
