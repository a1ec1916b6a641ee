// Asks rules of the tensors that a source has, run after run. One thread uses a checker.
#ifndef GS_MINDSPORE_CHECK_H
#define GS_MINDSPORE_CHECK_H

#include "mindspore/rules.h"

// Set the first five fields, and zero the rest.
typedef struct gs_ms_checker {
  const gs_ms_source *source;
  // Is told of a hit or a sample, which it borrows. False means that no more are wanted.
  bool (*tell)(void *context, gs_pb_target_event *event);
  void *context;
  bool explains_all;         // the first hit of every group gets a cause, not only each watch's first
  gs_ms_coverage *coverage;  // is told what cannot be checked; may be NULL

  uint64_t tensors;  // that a watch has been asked of
  const gs_ms_run *run;
  uint64_t run_serial, groups;
  gs_map versions;                    // of parameters: how often each has been updated
  const struct gs_ms_rule *stopping;  // the first breakpoint to be met; the owner clears it
} gs_ms_checker;

void gs_ms_checker_begin_run(gs_ms_checker *checker, const gs_ms_run *run);
void gs_ms_checker_free(gs_ms_checker *checker);

// The sites are sorted, and of the current run. One that has held in it is not asked again. False if `tell`
// was.
bool gs_ms_check(gs_ms_checker *checker, const gs_ms_sites *sites);

// It rises by one when a run begins that updates the parameter.
uint64_t gs_ms_version(const gs_ms_checker *checker, const char *parameter);

#endif
