// Makes room, in memory and on disk. Targets that are gone go first, the oldest first, but never the only
// one. A notice says so.
#ifndef GS_HUB_EVICTION_H
#define GS_HUB_EVICTION_H

#include "hub/state.h"

void gs_eviction_tick(gs_hub *hub);

// `size_bytes` is what the state takes on disk now.
void gs_eviction_fit_budget(gs_hub *hub, size_t size_bytes);

#endif
