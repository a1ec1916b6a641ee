// Lengths of time as people type them. Any thread may call this.
#ifndef GS_BASE_DURATION_H
#define GS_BASE_DURATION_H

#include <stdbool.h>
#include <stdint.h>

// True if all of `text` is one, such as "500ms", "30s" or "2h". It is at least a nanosecond.
bool gs_parse_duration(const char *text, int64_t *out_ns);

#endif
