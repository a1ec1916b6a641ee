// The dataflow scheduler. A node fires on any idle thread once its inputs are ready, but takes effect only
// in its turn: the run's own thread goes through the nodes in order, takes up the work done ahead, tells the
// debugger, and frees buffers. So hits, stops and outputs are the same as with one node at a time.
//
// The run's own thread calls all of these.
#ifndef GS_EXEC_SCHEDULER_H
#define GS_EXEC_SCHEDULER_H

#include "exec/plan.h"

typedef struct gs_scheduler gs_scheduler;

// In the plan's arena. NULL when memory runs out.
gs_scheduler *gs_scheduler_create(gs_plan *plan);

void gs_scheduler_begin_run(gs_scheduler *scheduler, gs_run *run);

// Makes ready the block's nodes that need nothing more. False if its nodes are too quick to be worth
// handing to another thread: the caller then computes them itself. Either way it calls `leave` at the end.
bool gs_scheduler_enter(gs_scheduler *scheduler, gs_id block, int64_t *out_start_ns);
void gs_scheduler_leave(gs_scheduler *scheduler, gs_id block, int64_t start_ns);

// The node's turn has come. Returns when it is computed, by this thread or another.
gs_status gs_scheduler_complete(gs_scheduler *scheduler, const gs_node *node, float *out_seconds);

// Lets other threads work; `halt` returns when none is.
void gs_scheduler_resume(gs_scheduler *scheduler);
void gs_scheduler_halt(gs_scheduler *scheduler);

// Whether the node's outputs are there only because it ran ahead of its turn.
bool gs_scheduler_is_ahead(const gs_scheduler *scheduler, gs_id node);

#endif
