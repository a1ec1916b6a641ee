// Small things done to text. Nothing here allocates, and any thread may call it.
#ifndef GS_BASE_TEXT_H
#define GS_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

// Adds to the string in `buffer`. What does not fit is cut, and the string then ends in "...".
void gs_append(char *buffer, size_t size, const char *format, ...) GS_PRINTF(3, 4);

// Adds to a list in `buffer`, after ", " unless it is the first.
void gs_append_item(char *buffer, size_t size, const char *item);

// Replaces each byte that is NUL or not part of valid UTF-8 with '?'.
void gs_utf8_sanitize(char *text, size_t length);

// True if all of `text` is a decimal integer.
bool gs_parse_integer(const char *text, int64_t *out);

// The fewest significant digits, from `least` up, with which "%.*g" tells two numbers apart if they differ.
int gs_digits_to_tell(double a, double b, int least);

bool gs_ends_with(const char *text, const char *ending);

// Finds the name that someone meant: set `wanted`, zero the rest, and offer each known name.
// Borrows the strings.
typedef struct gs_nearest {
  const char *wanted;
  const char *best;  // NULL while nothing is near
  size_t distance;
  char hint[200];
} gs_nearest;

void gs_nearest_offer(gs_nearest *nearest, const char *name);

// "; did you mean 'NAME'?", or "" if nothing was near.
const char *gs_nearest_hint(gs_nearest *nearest);

#endif
