// A whole file mapped for reading, counted by reference. Any thread may use it.
#ifndef GS_BASE_FILE_H
#define GS_BASE_FILE_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

typedef struct gs_file {
  const uint8_t *bytes;  // never NULL
  size_t size;
  atomic_uint references;
} gs_file;

// The message gives the cause alone; the caller names the file.
gs_status gs_file_map(const char *path, gs_file **out_file, gs_error *err);
gs_file *gs_file_retain(gs_file *file);

// Takes a gs_file, or NULL; the type lets it be a tensor's `release_owner`.
void gs_file_release(void *file);

// Copies bytes out of the mapping, and lets go of their pages as it goes, so that they are not held twice.
void gs_file_move_out(void *out, const uint8_t *mapped, size_t size);

#endif
