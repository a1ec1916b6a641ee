// What a job, or a rank of a dump, has looked at, and what it could not. Whoever gives up on something
// reports it here; a listener passes that on to the server, and `open` prints it. Zero it to start. One
// thread uses it.
#ifndef GS_MINDSPORE_COVERAGE_H
#define GS_MINDSPORE_COVERAGE_H

#include "debug/unchecked.h"
#include "mindspore/source.h"

#define GS_MS_NO_HEALTH "MindSpore's jobs and dumps keep no record of how training goes"

typedef struct gs_ms_coverage {
  uint64_t tensors, watches;  // as in the API's Coverage
  gs_unchecked_list unchecked;
  const gs_listener *listener;  // may be NULL
} gs_ms_coverage;

// `what` is a format, and its text is the kind: so it names no step. `run` may be NULL. With a NULL
// `coverage`, as in a search, it does nothing.
void gs_ms_report_unchecked(gs_ms_coverage *coverage, const gs_ms_run *run, const char *reason,
                            const char *what, ...) GS_PRINTF(4, 5);

#endif
