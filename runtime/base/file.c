#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int64_t modified_ns_of(const struct stat *facts) {
  return facts->st_mtim.tv_sec * INT64_C(1000000000) + facts->st_mtim.tv_nsec;
}

static gs_status map(int descriptor, gs_file *file, gs_error *err) {
  struct stat facts;
  if (fstat(descriptor, &facts)) return gs_fail(err, GS_UNAVAILABLE, "%s", strerror(errno));
  if (!S_ISREG(facts.st_mode))
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   S_ISDIR(facts.st_mode) ? "is a folder" : "is not a regular file");
  file->size = (size_t)facts.st_size;
  file->modified_ns = modified_ns_of(&facts);
  file->bytes = file->size ? mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, descriptor, 0) : (void *)"";
  return file->bytes == MAP_FAILED ? gs_fail(err, GS_RESOURCE_EXHAUSTED, "%s", strerror(errno)) : GS_OK;
}

gs_status gs_file_map(const char *path, gs_file **out_file, gs_error *err) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe must not block us
  if (descriptor < 0) return gs_fail(err, GS_NOT_FOUND, "%s", strerror(errno));
  gs_file *file = calloc(1, sizeof *file);
  gs_status status = file ? map(descriptor, file, err) : gs_out_of_memory(err);
  close(descriptor);
  if (status != GS_OK) {
    free(file);
    return status;
  }
  *out_file = gs_file_retain(file);
  return GS_OK;
}

static atomic_size_t copied_bytes;

// The copy is a shared mapping, whose pages come back after they are evicted, as a file's do.
gs_status gs_file_of_bytes(const void *bytes, size_t size, gs_file **out_file, gs_error *err) {
  gs_file *file = calloc(1, sizeof *file);
  void *copy =
      file && size ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) : (void *)"";
  if (!file || copy == MAP_FAILED) return free(file), gs_out_of_memory(err);
  file->bytes = size ? memcpy(copy, bytes, size) : copy;
  file->size = size;
  file->is_copy = true;
  copied_bytes += size;
  *out_file = gs_file_retain(file);
  return GS_OK;
}

gs_status gs_file_map_or_copy(const char *path, gs_file **out_file, gs_error *err) {
  GS_TRY(gs_file_map(path, out_file, err));
  gs_file *file = *out_file;
  if (!file->size || file->size + copied_bytes > GS_COPIED_FILE_BYTES ||
      gs_file_of_bytes(file->bytes, file->size, out_file, &(gs_error){0}) != GS_OK)
    return GS_OK;
  (*out_file)->modified_ns = file->modified_ns;
  gs_file_release(file);
  return GS_OK;
}

gs_file *gs_file_retain(gs_file *file) {
  atomic_fetch_add(&file->references, 1);
  return file;
}

void gs_file_release(void *owner) {
  gs_file *file = owner;
  if (!file || atomic_fetch_sub(&file->references, 1) > 1) return;
  if (file->size) munmap((void *)file->bytes, file->size);
  if (file->is_copy) copied_bytes -= file->size;
  free(file);
}

gs_file_mark gs_file_mark_of(const char *path) {
  struct stat facts;
  if (stat(path, &facts)) return (gs_file_mark){.path = path};
  return (gs_file_mark){path, facts.st_ino, (uint64_t)facts.st_size, modified_ns_of(&facts), false};
}

bool gs_file_mark_is_stale(const gs_file_mark *mark, bool in_place) {
  gs_file_mark now = gs_file_mark_of(mark->path);
  return now.inode == mark->inode ? now.size != mark->size || now.modified_ns != mark->modified_ns
                                  : !in_place;
}

void gs_file_evict_pages(const uint8_t *mapped, size_t size) {
  size_t page = (size_t)getpagesize(), lead = (uintptr_t)mapped % page;
  if (size >= page) madvise((void *)(mapped - lead), lead + size, MADV_DONTNEED);
}

void gs_file_move_out(void *out, const uint8_t *mapped, size_t size) {
  enum { PIECE = 4 << 20 };
  for (size_t done = 0; done < size; done += PIECE) {
    size_t piece = GS_MIN(size - done, PIECE);
    memcpy((char *)out + done, mapped + done, piece);
    gs_file_evict_pages(mapped + done, piece);
  }
}
