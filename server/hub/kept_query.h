// Answers a query about a target that is gone, from the tensors that were kept of its hits. The work is done
// on the store's thread, on copies, so the target may be evicted meanwhile.
#ifndef GS_HUB_KEPT_QUERY_H
#define GS_HUB_KEPT_QUERY_H

#include "hub/state.h"

// Takes over the call, unless it fails.
gs_status gs_kept_query_start(gs_target *target, gs_rpc_call *call, const gs_pb_query *query, gs_error *err);

#endif
