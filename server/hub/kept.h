// The tensors that came with a target's hits, which outlast it.
//
// 1. A tensor's elements are in memory only until they are on disk. After that only its name and size are.
// 2. They are optional: a full disk costs tensors before it costs anything else.
#ifndef GS_HUB_KEPT_H
#define GS_HUB_KEPT_H

#include "hub/persistence.h"

void gs_kept_take(gs_target *target, const gs_pb_kept_tensor *tensor);
void gs_kept_free(gs_target *target);

// Drops one. The earliest show how the fault began and the latest how things stand, so they go last.
void gs_kept_trim(gs_target *target);

void gs_kept_collect(gs_target *target);
gs_status gs_kept_restore(gs_target *target, uint64_t number, const gs_pb_stored_tensor *stored,
                          gs_error *err);

// Gives how many were in the batch.
size_t gs_kept_end_save(gs_target *target, bool were_dropped);

#endif
