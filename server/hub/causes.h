// Finds the cause of a hit: among those that are kept, or else by asking the target.
#ifndef GS_HUB_CAUSES_H
#define GS_HUB_CAUSES_H

#include "hub/state.h"

gs_handler gs_why, gs_extract;

#endif
