// Decides when to save, and confirms what has been saved. It also has gs_hub_persist.
//
// 1. One batch at most is with the store. What changes meanwhile goes into the next.
// 2. If the disk fails or is slow, the saver gives up waiting and says so: debugging never stops for the
// disk.
#ifndef GS_HUB_SAVER_H
#define GS_HUB_SAVER_H

#include "hub/state.h"

void gs_saver_dispatch(gs_hub *hub);
void gs_saver_tick(gs_hub *hub);

// Waits for the last save.
void gs_saver_close(gs_hub *hub);

#endif
