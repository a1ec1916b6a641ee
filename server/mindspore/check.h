// Asks rules of the tensors that a source has, run after run. One thread uses a checker.
#ifndef GS_MINDSPORE_CHECK_H
#define GS_MINDSPORE_CHECK_H

#include "mindspore/coverage.h"
#include "mindspore/sites.h"

// Set the first six fields, and zero the rest.
typedef struct gs_ms_checker {
  const gs_ms_source *source;
  const gs_probes *probes;
  const gs_listener *listener;  // is told of hits and of samples
  bool ends_at_hit;
  bool explains_all;         // the first hit of every group gets a cause, not only each watch's first
  gs_ms_coverage *coverage;  // is told what cannot be checked; may be NULL

  uint64_t tensors;  // that a watch has been asked of
  const gs_ms_run *run;
  uint64_t run_serial, groups;
  gs_map versions;    // of parameters: how often each has been updated
  uint64_t stopping;  // the id of the first breakpoint to be met; the owner clears it
} gs_ms_checker;

void gs_ms_checker_begin_run(gs_ms_checker *checker, const gs_ms_run *run);
void gs_ms_checker_free(gs_ms_checker *checker);

// The sites are sorted, and of the current run. One that has held in it is not asked again. False if a hit
// has ended it.
bool gs_ms_check(gs_ms_checker *checker, const gs_ms_sites *sites);

// For a site whose tensor is known to be missing: reports it as unchecked, if it is needed.
void gs_ms_check_absent(const gs_ms_checker *checker, const gs_ms_site *site, const char *reason);

#endif
