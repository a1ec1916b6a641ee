// Builds kernels and packs weights ahead of a root's first run, on a thread that would be idle. It goes
// through the root's own nodes with shapes alone, and never into a body, so a branch not taken builds
// nothing. A wrong guess at a shape only builds a kernel that is not used.
//
// The run's own thread calls all of these.
#ifndef GS_EXEC_SCOUT_H
#define GS_EXEC_SCOUT_H

#include "exec/plan.h"

typedef struct gs_scout gs_scout;

// Borrows the record. NULL when memory runs out, which only leaves each kernel to be built in its turn.
gs_scout *gs_scout_create(gs_plan *plan, const gs_record *record);
void gs_scout_destroy(gs_scout *scout);

// Lets it work; `halt` returns when it is not.
void gs_scout_resume(gs_scout *scout);
void gs_scout_halt(gs_scout *scout);

#endif
