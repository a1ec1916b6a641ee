#include "store/batch.h"

void gs_batch_put(gs_batch *batch, gs_record_key key, gs_payload *body, bool optional) {
  if (gs_vector_push(&batch->changes, (gs_change){.key = key, .body = body, .optional = optional})) return;
  gs_payload_free(body);
  batch->failed = true;
}

void gs_batch_erase(gs_batch *batch, gs_record_key first, gs_record_key last) {
  batch->failed |= !gs_vector_push(&batch->changes, (gs_change){.key = first, .last = last});
}

void gs_batch_free(gs_batch *batch) {
  GS_EACH (change, batch->changes) gs_payload_free(change->body);
  gs_vector_free(&batch->changes);
  batch->failed = false;
}
