// A leaky bucket for hits. Past the limit on hits per second, targets are told to fold their repeats, and to
// report less often the more they have to say. No hit goes uncounted, and no target is slowed.
#ifndef GS_HUB_THROTTLE_H
#define GS_HUB_THROTTLE_H

#include "hub/state.h"

// `hits` counts the repeats that were folded into the events.
void gs_throttle_take_report(gs_target *target, uint64_t events, uint64_t hits);
void gs_throttle_tick(gs_hub *hub);

#endif
