// Asks rules of every run of a dump's rank, in the order of execution.
#ifndef GS_MINDSPORE_SCAN_H
#define GS_MINDSPORE_SCAN_H

#include "mindspore/check.h"
#include "mindspore/dump.h"

typedef struct gs_ms_scan {
  gs_listener listener;  // of hits and samples
  // Takes the listener's context. The scan ends when it gives false; it may add and remove rules.
  bool (*proceed)(void *context, const gs_ms_run *next, size_t done, size_t total);
  bool ends_at_hit;
  bool explains_all;
  bool is_search;           // so it adds nothing to the rank's coverage
  uint64_t groups;          // so far, which the scan adds to
  uint64_t scanned_serial;  // of the latest probe that a scan has taken
} gs_ms_scan;

// Takes the probes that have come since the last scan.
gs_status gs_ms_scan_rank(gs_ms_rank *rank, const gs_probes *probes, gs_ms_scan *scan, gs_error *err);

// Fails, saying why, if the watch applies to nothing in the rank.
gs_status gs_ms_require_match(const gs_ms_rank *rank, const gs_watch *watch, gs_error *err);

// Adds a watch that is not the server's, unless the rank refuses it.
gs_status gs_ms_add_watch(const gs_ms_rank *rank, gs_probes *probes, const char *watch, gs_error *err);

#endif
