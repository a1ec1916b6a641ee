// Tiles of a health record, which the store's thread reads and folds. A query waits until the chunks that
// came before it have been handed to the store, so it sees all that the hub had then.
#ifndef GS_HUB_HEALTH_QUERY_H
#define GS_HUB_HEALTH_QUERY_H

#include "hub/state.h"

gs_handler gs_get_health;

// Call it when the store has been given every change so far, or is not going to be.
void gs_health_queries_start(gs_hub *hub);

#endif
