// What a job, or a rank of a dump, has looked at, and what it could not. Whoever gives up on something
// reports it here; the link passes that on to the server, and `open` prints it. Zero it to start. One thread
// uses it.
#ifndef GS_MINDSPORE_COVERAGE_H
#define GS_MINDSPORE_COVERAGE_H

#include "mindspore/source.h"
#include "rpc/unchecked_set.h"

#define GS_MS_NO_HEALTH "MindSpore's jobs and dumps keep no record of how training goes"

typedef struct gs_ms_coverage {
  uint64_t tensors, watches;  // as in the API's Coverage
  gs_unchecked_set unchecked;
} gs_ms_coverage;

// `what` is a format, and its text is the kind: so it names no step. `run` may be NULL. With a NULL
// `coverage`, as in a search, it does nothing.
void gs_ms_report_unchecked(gs_ms_coverage *coverage, const gs_ms_run *run, const char *reason,
                            const char *what, ...) GS_PRINTF(4, 5);

static inline gs_pb_coverage gs_ms_coverage_encode(const gs_ms_coverage *c) {
  return GS_PB(coverage, .tensors = c->tensors, .watches = c->watches, .unchecked = c->unchecked.count);
}

#endif
