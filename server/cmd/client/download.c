#include "cmd/client/download.h"

#include "cmd/client/progress.h"

// A chunk is read to just before this offset in its buffer, so that the elements after its header are
// aligned.
enum { DATA_OFFSET = 16 };

static gs_status take_info(gs_invocation *call, const gs_pb_tensor_chunk *first, gs_download *d,
                           gs_error *err) {
  if (!first->info || !first->info->summary)
    return gs_fail(err, GS_INTERNAL, "the tensor came without a description");
  d->info = gs_message_clone(first->info, &call->arena);
  d->chunk = gs_arena_alloc(&call->arena, DATA_OFFSET + GS_CHUNK_BYTES, 1);
  if (!d->info || !d->chunk) return gs_out_of_memory(err);
  d->dtype = gs_dtype_from_name(d->info->dtype);
  GS_TRY(gs_shape_init(&d->shape, d->info->shape, d->info->n_shape, err));
  return gs_shape_count(&d->shape, &d->count, err);
}

gs_status gs_download_start(gs_invocation *call, const gs_pb_read_tensor_request *request, gs_download *d,
                            gs_error *err) {
  *d = (gs_download){0};
  gs_payload_keep_buffers();
  GS_TRY(gs_reader_open(call, "ReadTensor", request, &d->reader, err));
  const gs_pb_tensor_chunk *first = gs_reader_await(call, &d->reader);
  gs_status status = first ? take_info(call, first, d, err) : GS_OK;
  if (first && status == GS_OK) return GS_OK;
  GS_TRY(gs_download_finish(d, status, err));
  return gs_fail(err, GS_INTERNAL, "the server sent no tensor");
}

gs_status gs_download_finish(gs_download *d, gs_status status, gs_error *err) {
  return gs_reader_close(&d->reader, status, err);
}

// By hand, since unpacking would copy each chunk again, into fresh memory.
static bool read_chunk(gs_download *d, gs_payload *payload) {
  size_t size = gs_payload_size(payload), header_size = gs_sole_field_header_size(GS_CHUNK_DATA_FIELD, size);
  if (size - header_size > GS_CHUNK_BYTES) return false;
  gs_payload_read(payload, d->chunk + DATA_OFFSET - header_size);
  d->data = d->chunk + DATA_OFFSET;
  d->data_end = d->data + size - header_size;
  return header_size > 0;
}

gs_status gs_download_take(gs_download *d, size_t wanted, const void **out_elements, size_t *out_count,
                           gs_error *err) {
  gs_payload *payload = d->data == d->data_end ? gs_reader_next_packed(&d->reader) : NULL;
  bool understood = !payload || read_chunk(d, payload);
  gs_payload_free(payload);
  size_t size = gs_dtype_size(d->dtype);
  if (!understood || !size) return gs_fail(err, GS_INTERNAL, "cannot read the tensor's data");
  if (!(*out_count = GS_MIN(wanted, (size_t)(d->data_end - d->data) / size)))
    return gs_fail(err, GS_ABORTED, "the tensor was cut short: the target or the server went away");
  *out_elements = d->data;
  d->data += *out_count * size;
  return GS_OK;
}
