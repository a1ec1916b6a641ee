// Deletes targets that are gone: when their owner asks, and to make room in memory and on disk.
//
// 1. A run that had a hit, failed or was lost outlives every clean one but the latest.
// 2. Among runs of one sort, the user who has the most loses their oldest.
// 3. The only target never goes to make room, and a notice names those that do.
#ifndef GS_HUB_EVICTION_H
#define GS_HUB_EVICTION_H

#include "hub/state.h"

gs_handler gs_delete_target;

void gs_eviction_tick(gs_hub *hub);

// `size_bytes` is what the state takes on disk now.
void gs_eviction_fit_budget(gs_hub *hub, size_t size_bytes);

#endif
