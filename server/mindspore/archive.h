// A rank of a dump as a target that has ended, and still answers. The server is never told a path.
#ifndef GS_MINDSPORE_ARCHIVE_H
#define GS_MINDSPORE_ARCHIVE_H

#include "mindspore/scan.h"
#include "mindspore/target.h"

typedef struct gs_ms_archive gs_ms_archive;

typedef struct gs_ms_archive_options {
  gs_link_options link;        // but for what the rank itself tells
  const char *const *watches;  // beside the server's
  size_t watch_count;
  gs_ms_scan *observer;  // is told of the first scan's hits too, and may end it
  // Is called after that scan with the observer's context, while the rank is still the caller's.
  void (*on_checked)(void *context, const gs_ms_rank *rank);
} gs_ms_archive_options;

// Attaches, and checks the watches. From then on a thread of its own has the rank, until it is closed.
gs_status gs_ms_archive_open(gs_ms_rank *rank, const gs_ms_archive_options *options,
                             gs_ms_archive **out_archive, gs_error *err);

// Accepts NULL.
void gs_ms_archive_close(gs_ms_archive *archive);

#endif
