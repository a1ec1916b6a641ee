// A record file: a header, and then the names, cuts and finest chunks of a record, in the order in which they
// were made. It is only ever added to, so a job that is killed leaves one that can be read.
#ifndef GS_HEALTH_FILE_H
#define GS_HEALTH_FILE_H

#include "health/chunk.h"

enum { GS_HEALTH_FILE_VERSION = 1 };

// Whose record it is.
typedef struct gs_health_origin {
  uint64_t launch;       // the same for all processes that were started together; or 0
  uint32_t rank, ranks;  // both 0 unless it is one rank of several
} gs_health_origin;

// Gives a descriptor of the file, which has just its header and which only its owner can read. It is left as
// it is, with GS_ALREADY_EXISTS, if another process is writing it or one of the same launch has.
gs_status gs_health_file_create(const char *path, gs_health_origin origin, int *out_file, gs_error *err);

// False, with errno set, if not all could be written.
bool gs_health_file_append(int file, const void *bytes, size_t size);

bool gs_health_is_file(gs_health_view bytes);

// Takes the header from the front of a file's bytes.
gs_status gs_health_read_header(gs_health_view *bytes, gs_health_origin *out_origin, gs_error *err);

#endif
