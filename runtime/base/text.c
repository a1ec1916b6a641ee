#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void gs_append(char *buffer, size_t size, const char *format, ...) {
  size_t used = strlen(buffer);
  va_list args;
  va_start(args, format);
  int length = vsnprintf(buffer + used, size - used, format, args);
  va_end(args);
  if (length < 0 || (size_t)length < size - used || size < sizeof "...") return;
  memcpy(buffer + size - sizeof "...", "...", sizeof "...");
  gs_utf8_sanitize(buffer, size - 1);  // the cut may have split a character
}

void gs_append_item(char *buffer, size_t size, const char *item) {
  gs_append(buffer, size, "%s%s", *buffer ? ", " : "", item);
}

// The length of the valid character at `s`, or 0.
static size_t character_length(const unsigned char *s, size_t available) {
  if (s[0] < 0x80) return s[0] != 0;
  if (s[0] < 0xc2 || s[0] > 0xf4) return 0;
  size_t length = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
  if (length > available) return 0;
  uint32_t code = s[0] & (0xffu >> (length + 1));
  for (size_t i = 1; i < length; i++) {
    if ((s[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (s[i] & 0x3f);
  }
  static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  bool surrogate = code >= 0xd800 && code < 0xe000;
  return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void gs_utf8_sanitize(char *text, size_t length) {
  for (size_t i = 0; i < length;) {
    size_t valid = character_length((const unsigned char *)text + i, length - i);
    if (valid)
      i += valid;
    else
      text[i++] = '?';
  }
}

bool gs_parse_integer(const char *text, int64_t *out) {
  char *end;
  errno = 0;
  *out = strtoll(text, &end, 10);
  return end != text && !*end && !errno;
}

int gs_digits_to_tell(double a, double b, int least) {
  int digits = least;
  for (char x[32], y[32]; (a < b || a > b) && digits < DBL_DECIMAL_DIG; digits++) {
    snprintf(x, sizeof x, "%.*g", digits, a);
    snprintf(y, sizeof y, "%.*g", digits, b);
    if (strcmp(x, y) != 0) break;
  }
  return digits;
}

bool gs_ends_with(const char *text, const char *ending) {
  size_t length = strlen(text), ending_length = strlen(ending);
  return length >= ending_length && !strcmp(text + length - ending_length, ending);
}

enum { LONGEST_COMPARED = 160 };

static bool same_letter(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

// Insertions, deletions, changes and swaps of neighbours, ignoring case.
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
  unsigned rows[3][LONGEST_COMPARED + 1] = {0};
  for (size_t i = 0; i <= a_length; i++) {
    unsigned *row = rows[i % 3];
    const unsigned *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
    for (size_t j = 0; j <= b_length; j++) {
      if (!i || !j) {
        row[j] = (unsigned)(i + j);
        continue;
      }
      row[j] = GS_MIN(above[j - 1] + !same_letter(a[i - 1], b[j - 1]), GS_MIN(above[j], row[j - 1]) + 1);
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
        row[j] = GS_MIN(row[j], two_above[j - 2] + 1);
    }
  }
  return rows[a_length % 3][b_length];
}

void gs_nearest_offer(gs_nearest *nearest, const char *name) {
  size_t wanted_length = strlen(nearest->wanted), length = strlen(name);
  if (!wanted_length || GS_MAX(wanted_length, length) > LONGEST_COMPARED) return;
  size_t tolerated = GS_MIN(wanted_length / 4 + 1, 4);
  size_t distance = GS_MAX(wanted_length, length) - GS_MIN(wanted_length, length);
  if (distance <= tolerated) distance = edit_distance(nearest->wanted, wanted_length, name, length);
  bool misspelt = distance <= tolerated && distance < GS_MAX(wanted_length, length);
  bool shortened = wanted_length >= 3 && strcasestr(name, nearest->wanted);
  if ((misspelt || shortened) && (!nearest->best || distance < nearest->distance)) {
    nearest->best = name;
    nearest->distance = distance;
  }
}

const char *gs_nearest_hint(gs_nearest *nearest) {
  nearest->hint[0] = '\0';
  if (nearest->best) gs_append(nearest->hint, sizeof nearest->hint, "; did you mean '%s'?", nearest->best);
  return nearest->hint;
}
