#include "mindspore/coverage.h"

#include <stdarg.h>
#include <stdio.h>

void gs_ms_report_unchecked(gs_ms_coverage *coverage, const gs_ms_run *run, const char *reason,
                            const char *what, ...) {
  if (!coverage) return;
  gs_error kind;
  va_list arguments;
  va_start(arguments, what);
  vsnprintf(kind.message, sizeof kind.message, what, arguments);
  va_end(arguments);
  gs_position at = run ? gs_ms_position(run, GS_NONE) : (gs_position){0};
  const gs_unchecked *added =
      gs_unchecked_add(&coverage->unchecked, &(gs_unchecked){kind.message, reason, at});
  if (added && coverage->listener && coverage->listener->unchecked)
    coverage->listener->unchecked(coverage->listener->context, added);
}
