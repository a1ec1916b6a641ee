// Changes to records, which are made in order, and all together or not at all. Zero it to start.
// One thread at a time uses it.
#ifndef GS_STORE_BATCH_H
#define GS_STORE_BATCH_H

#include "rpc/payload.h"

typedef struct gs_record_key {
  int64_t owner;
  int kind;  // the column `sort`
  int64_t number;
} gs_record_key;

typedef struct gs_change {
  gs_record_key key, last;  // an erasure goes from one to the other, inclusive
  gs_payload *body;         // NULL for an erasure
  bool optional;            // it is left out, if the batch fails with it
} gs_change;

typedef struct gs_batch {
  GS_VECTOR(gs_change) changes;
  bool failed;  // memory ran out, so some change is missing
} gs_batch;

// Takes the body, which replaces any that the key has.
void gs_batch_put(gs_batch *batch, gs_record_key key, gs_payload *body, bool optional);
void gs_batch_erase(gs_batch *batch, gs_record_key first, gs_record_key last);

// Leaves the batch empty and ready for use.
void gs_batch_free(gs_batch *batch);

#endif
