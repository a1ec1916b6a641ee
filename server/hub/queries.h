// The calls that only read what the hub knows of its targets, and are answered at once.
#ifndef GS_HUB_QUERIES_H
#define GS_HUB_QUERIES_H

#include "hub/state.h"

gs_handler gs_list_targets, gs_get_target, gs_get_graph, gs_get_timeline, gs_list_hits;

#endif
