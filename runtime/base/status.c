#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void gs_error_set(gs_error *err, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(err->message, sizeof err->message, format, args);
  va_end(args);
}

void gs_error_prefix(gs_error *err, const char *format, ...) {
  char context[sizeof err->message / 2];  // a long name must not push out the cause
  va_list args;
  va_start(args, format);
  vsnprintf(context, sizeof context, format, args);
  va_end(args);
  gs_error cause = *err;
  gs_error_set(err, "%s: %s", context, cause.message);
}
