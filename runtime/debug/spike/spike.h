// The quantity `spike` on a live target, and the causes that the health record gives. For whoever holds the
// debugger.
#ifndef GS_DEBUG_SPIKE_SPIKE_H
#define GS_DEBUG_SPIKE_SPIKE_H

#include "debug/spike/batch.h"
#include "debug/spike/score.h"

// Adds the tensor to its history. It is the running root's.
gs_spike gs_spike_measure(gs_debugger *debugger, gs_spike_history *history, const gs_subject *subject);

// Was it the batch, or the update? NULL when memory runs out.
gs_cause *gs_spike_explain(gs_debugger *debugger, const gs_hit *hit, gs_spike spike, const gs_batch *batch);

// If a climb led up to the cause's origin, its background is made to say when and where that began.
void gs_cause_add_climb(gs_cause *cause, gs_health *health);

#endif
