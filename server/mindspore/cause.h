// Whether a tensor that is not finite is a fault, and why it is so, from what a source has of the others.
#ifndef GS_MINDSPORE_CAUSE_H
#define GS_MINDSPORE_CAUSE_H

#include "cause/cause.h"
#include "mindspore/coverage.h"
#include "mindspore/facts.h"

// A kernel's later output that nothing uses, and that is often left as it was allocated.
bool gs_ms_is_spare(const gs_ms_root *root, gs_id value);

// True if it is a result, or if its node made it so and no later one is seen to discard it. What cannot be
// told goes to `coverage`, which may be NULL.
bool gs_ms_is_fault(const gs_ms_source *source, gs_ms_place place, gs_ms_coverage *coverage);

// The caller destroys the cause. Its path is empty if the tensor is healthy.
gs_status gs_ms_find_cause(const gs_ms_source *source, gs_ms_place place, gs_cause **out_cause,
                           gs_error *err);

#endif
