// A whole file mapped for reading, counted by reference. Any thread may use it.
#ifndef GS_BASE_FILE_H
#define GS_BASE_FILE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

typedef struct gs_file {
  const uint8_t *bytes;  // never NULL
  size_t size;
  int64_t modified_ns;  // since 1970
  bool is_copy;
  atomic_uint references;
} gs_file;

// The message gives the cause alone; the caller names the file.
gs_status gs_file_map(const char *path, gs_file **out_file, gs_error *err);

// A copy of the bytes, whose `modified_ns` is 0.
gs_status gs_file_of_bytes(const void *bytes, size_t size, gs_file **out_file, gs_error *err);

// As gs_file_map, for bytes that are needed for long. Writing to a file in place changes every mapping of it,
// so this takes a copy while all such copies fit in GS_COPIED_FILE_BYTES.
enum { GS_COPIED_FILE_BYTES = 16 << 20 };
gs_status gs_file_map_or_copy(const char *path, gs_file **out_file, gs_error *err);

gs_file *gs_file_retain(gs_file *file);

// Takes a gs_file, or NULL; the type lets it be a tensor's `release_owner`.
void gs_file_release(void *file);

// What a file was like at one time. It borrows the path.
typedef struct gs_file_mark {
  const char *path;
  uint64_t inode, size;
  int64_t modified_ns;
  bool is_copied;  // set by a user that has its bytes in a copy, which no write can change
} gs_file_mark;

gs_file_mark gs_file_mark_of(const char *path);

// With `in_place`, a file that has only been replaced or removed does not count: a mapping keeps the old one.
bool gs_file_mark_is_stale(const gs_file_mark *mark, bool in_place);

// Lets go of the pages under some mapped bytes. They come back if they are read.
void gs_file_evict_pages(const uint8_t *mapped, size_t size);

// Copies bytes out of the mapping, and lets go of their pages as it goes, so that they are not held twice.
void gs_file_move_out(void *out, const uint8_t *mapped, size_t size);

#endif
