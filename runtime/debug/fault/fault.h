// The closer look that `fault` takes at a doubtful run, by replaying it. The caller holds the debugger.
#ifndef GS_DEBUG_FAULT_FAULT_H
#define GS_DEBUG_FAULT_FAULT_H

#include "debug/debugger.h"

// What `fault` has found of earlier runs, so that it need not follow their results back again.
typedef struct gs_verdicts {
  int64_t first_step;                     // every run from this step on has been judged
  int64_t first_bad_step, last_bad_step;  // -1 while all were healthy
} gs_verdicts;

typedef struct gs_fault_search {
  const gs_position *run;      // whose nodes are done, or have ended at `failed_node`
  const gs_node *failed_node;  // may be NULL; its inputs count as results
  gs_verdicts *verdicts;       // which this adds to
  gs_status (*take)(void *context, gs_cause *cause, gs_error *err);  // once for each new origin
  void *context;
} gs_fault_search;

// What it cannot decide, it reports as unchecked. After a failure, nothing more is known of the run.
gs_status gs_find_faults(gs_debugger *debugger, const gs_fault_search *search, gs_error *err);

// Its position, value, tensor and cause.
gs_hit gs_hit_of_cause(const gs_cause *cause);

#endif
