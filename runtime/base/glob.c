#include "base/glob.h"

#include <stddef.h>
#include <string.h>

// Where to try again, with a wildcard taking one more byte.
typedef struct retry {
  const char *pattern, *name;
} retry;

// Only the latest `*` and the latest `**` need be retried: whatever an earlier one could take, they can.
bool gs_glob_match(const char *pattern, const char *name) {
  retry star = {0}, double_star = {0};
  while (*name || *pattern) {
    if (*pattern == '*') {
      size_t stars = strspn(pattern, "*");
      pattern += stars;
      star = stars == 1 ? (retry){pattern, name} : (retry){0};
      if (stars > 1) double_star = (retry){pattern, name};
      continue;
    }
    bool escaped = pattern[0] == '\\' && pattern[1];
    if (*name && (*pattern == '?' ? *name != '/' : pattern[escaped] == *name)) {
      pattern += 1 + escaped;
      name++;
    } else if (star.pattern && *star.name && *star.name != '/') {
      pattern = star.pattern;
      name = ++star.name;
    } else if (double_star.pattern && *double_star.name) {
      pattern = double_star.pattern;
      name = ++double_star.name;
      star = (retry){0};
    } else {
      return false;
    }
  }
  return true;
}

bool gs_glob_is_literal(const char *pattern) { return !strpbrk(pattern, "*?\\"); }
