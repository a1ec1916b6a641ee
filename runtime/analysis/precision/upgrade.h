// Bringing the nodes of opsets 11 and 12 up to 13, the first that has a scale for each channel.
#ifndef GS_ANALYSIS_PRECISION_UPGRADE_H
#define GS_ANALYSIS_PRECISION_UPGRADE_H

#include "analysis/precision/rewrite.h"

enum { GS_PER_CHANNEL_OPSET = 13 };

// Fails for an older graph, and says what to do.
gs_status gs_check_upgradable(const gs_graph *graph, gs_error *err);

// As gs_rewrite_add, for a copy. `rank` is that of its first input, or 0 if that is not known.
void gs_rewrite_add_upgraded(gs_rewriter *r, gs_node *copy, size_t rank);

#endif
