// Builds kernels and packs weights ahead of a root's first run, on a thread that would be idle. It goes
// through the root's own nodes with shapes alone, and never into a body, so a branch not taken builds
// nothing. A wrong guess at a shape only builds a kernel that is not used.
//
// The run's own thread calls all of these.
#ifndef GS_EXEC_PREWARMER_H
#define GS_EXEC_PREWARMER_H

#include "exec/plan.h"

typedef struct gs_kernel_prewarmer gs_kernel_prewarmer;

// Borrows the record. NULL when memory runs out, which only leaves each kernel to be built in its turn.
gs_kernel_prewarmer *gs_kernel_prewarmer_create(gs_plan *plan, const gs_run_record *record);
void gs_kernel_prewarmer_destroy(gs_kernel_prewarmer *prewarmer);

// Lets it work; `halt` returns when it is not.
void gs_kernel_prewarmer_resume(gs_kernel_prewarmer *prewarmer);
void gs_kernel_prewarmer_halt(gs_kernel_prewarmer *prewarmer);

#endif
