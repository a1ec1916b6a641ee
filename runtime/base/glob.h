// Patterns for names. `*` is any run without a '/', `**` is any run, `?` is one byte but '/', and `\`
// makes the next byte plain. Any thread may call these.
#ifndef GS_BASE_GLOB_H
#define GS_BASE_GLOB_H

#include <stdbool.h>

// Takes time in proportion to the product of the two lengths at worst.
bool gs_glob_match(const char *pattern, const char *name);

// True if the pattern can match only its own text.
bool gs_glob_is_literal(const char *pattern);

#endif
