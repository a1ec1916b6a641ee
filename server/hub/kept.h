// The tensors that came with a target's hits. They lie in the store, and only their names and sizes in
// memory. Private to server/hub.
#ifndef GS_HUB_KEPT_H
#define GS_HUB_KEPT_H

#include "hub/persistence.h"

typedef struct gs_kept_tensor {
  uint64_t number;
  const char *root;  // the target's own string
  char *name;
  int64_t step;
  size_t size;
  gs_payload *unsaved;  // its record, until that is on disk
  bool is_collected;
} gs_kept_tensor;

// Zero it to start.
typedef struct gs_kept {
  GS_VECTOR(gs_kept_tensor) tensors;  // oldest first
  size_t bytes;
} gs_kept;

// ---- kept.c

void gs_kept_take(struct gs_target *target, const gs_pb_kept_tensor *tensor);
void gs_kept_free(struct gs_target *target);

// Drops one. The earliest show how the fault began and the latest how things stand, so they go last.
void gs_kept_trim(struct gs_target *target);

void gs_kept_collect(struct gs_target *target);
gs_status gs_kept_restore(struct gs_target *target, uint64_t number, const gs_pb_stored_tensor *stored,
                          gs_error *err);

// Gives how many were in the batch.
size_t gs_kept_end_save(struct gs_target *target, bool were_dropped);

// ---- kept_query.c

// Takes over the call, and answers a query about a tensor on the store's thread.
gs_status gs_kept_query_start(struct gs_target *target, gs_call *call, const gs_pb_query *query,
                              gs_error *err);
void gs_kept_query_finish(gs_store_task *task);

#endif
