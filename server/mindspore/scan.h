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
  uint64_t groups;  // so far, which the scan adds to
} gs_ms_scan;

// Takes the rules that are new, and leaves them old.
gs_status gs_ms_scan_rank(gs_ms_rank *rank, gs_ms_rules *rules, gs_ms_scan *scan, gs_error *err);

// Rules with the rank's refusals, and so far nothing else. `coverage` is the rank's, or NULL for a trial.
static inline gs_ms_rules gs_ms_rank_rules(const gs_ms_rank *rank, gs_ms_coverage *coverage) {
  return (gs_ms_rules){
      .refusals = rank->refusals.items, .refusal_count = rank->refusals.count, .coverage = coverage};
}

// Fails, saying why, if the watch applies to nothing in the rank.
gs_status gs_ms_require_match(const gs_ms_rank *rank, const gs_watch *watch, gs_error *err);

// Adds a watch that is not the server's.
gs_status gs_ms_rules_add_watch(gs_ms_rules *rules, const char *watch, gs_error *err);

#endif
