// Asking why a value is not finite, or a node failed. The caller holds the debugger, and destroys the cause.
#ifndef GS_DEBUG_FAULT_WHY_H
#define GS_DEBUG_FAULT_WHY_H

#include "debug/debugger.h"

// Follows one element back: the one at `offset`, or with SIZE_MAX the worst. `at` is as for
// gs_debugger_read_at.
gs_status gs_debugger_why(gs_debugger *debugger, const char *root, const char *name, gs_moment at,
                          size_t offset, gs_cause **out_cause, gs_error *err);

// If it cannot be found, the cause is unsure, and that is reported as unchecked. NULL when memory runs out.
gs_cause *gs_cause_of_hit(gs_debugger *debugger, const gs_hit *hit);

// Why the node at which the run has just failed did so. `detail` is its error. If that cannot be found, this
// gives NULL, and reports it as unchecked.
gs_cause *gs_cause_of_failure(gs_debugger *debugger, const char *detail);

// An unsure cause that only says why the hit's tensor was not followed; or NULL.
gs_cause *gs_cause_not_found(const gs_hit *hit, const char *why);

#endif
