// File names. Any thread may call these.
#ifndef GS_BASE_PATH_H
#define GS_BASE_PATH_H

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static inline const char *gs_path_last_part(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

// The length of the last part without its ending.
static inline size_t gs_path_stem_length(const char *path) {
  const char *name = gs_path_last_part(path), *dot = strrchr(name, '.');
  return dot && dot > name ? (size_t)(dot - name) : strlen(name);
}

// `name`, taken as relative to the folder of `file` unless it is absolute. False, with errno set, if that
// is too long.
static inline bool gs_path_beside(char out[PATH_MAX], const char *file, const char *name) {
  int folder_length = *name == '/' ? 0 : (int)(gs_path_last_part(file) - file);
  if (snprintf(out, PATH_MAX, "%.*s%s", folder_length, file, name) < PATH_MAX) return true;
  errno = ENAMETOOLONG;
  return false;
}

#endif
