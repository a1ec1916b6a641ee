#include "health/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "graphstep health"

typedef struct header {
  char magic[sizeof MAGIC - 1];
  uint64_t version;
  gs_health_origin origin;
} header;

bool gs_health_file_append(int file, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t written = write(file, (const char *)bytes + done, size - done);
    if (written < 0 && errno != EINTR) return false;
    done += (size_t)GS_MAX(written, 0);
  }
  return true;
}

static gs_status claim(int file, const char *path, gs_health_origin origin, gs_error *err) {
  header earlier = {0}, own = {MAGIC, GS_HEALTH_FILE_VERSION, origin};
  struct stat about;
  if (!fstat(file, &about) && !S_ISREG(about.st_mode))
    return gs_fail(err, GS_INVALID_ARGUMENT, "cannot record in %s, which is not a regular file", path);
  bool is_in_use = flock(file, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;  // some file systems have no locks
  ssize_t size = pread(file, &earlier, sizeof earlier, 0);
  if (size > 0 && !gs_health_is_file((gs_health_view){(const uint8_t *)&earlier, (size_t)size}))
    return gs_fail(err, GS_INVALID_ARGUMENT, "%s is not a health record, and so is not replaced", path);
  if (is_in_use || (origin.launch && earlier.origin.launch == origin.launch))
    return gs_fail(err, GS_ALREADY_EXISTS, "another process records in %s", path);
  if (ftruncate(file, 0) || !gs_health_file_append(file, &own, sizeof own))
    return gs_fail(err, GS_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
  (void)fchmod(file, 0600);  // and some have no modes
  return GS_OK;
}

gs_status gs_health_file_create(const char *path, gs_health_origin origin, int *out_file, gs_error *err) {
  int file = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (file < 0) return gs_fail(err, GS_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
  gs_status status = claim(file, path, origin, err);
  if (status == GS_OK)
    *out_file = file;
  else
    close(file);
  return status;
}

bool gs_health_is_file(gs_health_view bytes) {
  return bytes.count >= strlen(MAGIC) && !memcmp(bytes.items, MAGIC, strlen(MAGIC));
}

gs_status gs_health_read_header(gs_health_view *bytes, gs_health_origin *out_origin, gs_error *err) {
  header read;
  if (bytes->count < sizeof read || !gs_health_is_file(*bytes))
    return gs_fail(err, GS_INVALID_ARGUMENT, "it is not a health record");
  memcpy(&read, bytes->items, sizeof read);
  if (read.version > GS_HEALTH_FILE_VERSION)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "it is from a newer graphstep (format %llu, where this one reads up to %d)",
                   (unsigned long long)read.version, GS_HEALTH_FILE_VERSION);
  if (!read.version || read.origin.rank >= GS_MAX(read.origin.ranks, 1))
    return gs_fail(err, GS_INVALID_ARGUMENT, "its header is damaged");
  *out_origin = read.origin;
  *bytes = (gs_health_view){bytes->items + sizeof read, bytes->count - sizeof read};
  return GS_OK;
}
