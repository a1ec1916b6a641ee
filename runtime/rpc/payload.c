#include "rpc/payload.h"

#include <grpc/byte_buffer.h>
#include <grpc/byte_buffer_reader.h>
#include <grpc/slice.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void gs_payload_keep_buffers(void) {
  mallopt(M_TRIM_THRESHOLD, 16 * GS_CHUNK_BYTES);
  mallopt(M_MMAP_THRESHOLD, 8 * GS_CHUNK_BYTES);
}

static gs_payload *take_slices(grpc_slice *slices, size_t count) {
  gs_payload *payload = grpc_raw_byte_buffer_create(slices, count);
  for (size_t i = 0; i < count; i++) grpc_slice_unref(slices[i]);
  return payload;
}

gs_payload *gs_payload_pack(const void *message) {
  grpc_slice slice = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));
  protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));
  return take_slices(&slice, 1);
}

gs_payload *gs_payload_from(const void *bytes, size_t size) {
  grpc_slice slice = grpc_slice_from_copied_buffer(bytes, size);
  return take_slices(&slice, 1);
}

gs_payload *gs_payload_copy(gs_payload *payload) { return grpc_byte_buffer_copy(payload); }

static size_t put_varint(uint64_t value, uint8_t *out) {
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) out[size++] = (uint8_t)(value | 0x80);
  out[size++] = (uint8_t)value;
  return size;
}

size_t gs_field_header(uint32_t field, size_t size, uint8_t out[GS_FIELD_HEADER_BYTES]) {
  size_t key_size = put_varint(field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, out);
  return key_size + put_varint(size, out + key_size);
}

size_t gs_sole_field_header_size(uint32_t field, size_t message_size) {
  uint8_t header[GS_FIELD_HEADER_BYTES];
  for (size_t size = 1; size <= GS_MIN(message_size, sizeof header); size++)
    if (gs_field_header(field, message_size - size, header) == size) return size;
  return 0;
}

static void release_tensor(void *tensor) { gs_tensor_release(tensor); }

gs_payload *gs_payload_lend(uint32_t field, gs_tensor *tensor, size_t offset, size_t size) {
  uint8_t header[GS_FIELD_HEADER_BYTES];
  grpc_slice slices[] = {
      grpc_slice_from_copied_buffer((const char *)header, gs_field_header(field, size, header)),
      grpc_slice_new_with_user_data((char *)tensor->data + offset, size, release_tensor,
                                    gs_tensor_retain(tensor)),
  };
  return take_slices(slices, GS_COUNT(slices));
}

void gs_payload_free(gs_payload *payload) { grpc_byte_buffer_destroy(payload); }

bool gs_payloads_add(gs_payloads *list, const void *message) {
  return gs_vector_push(list, gs_payload_pack(message));
}

void gs_payloads_free(gs_payloads *list) {
  GS_EACH (payload, *list) gs_payload_free(*payload);
  gs_vector_free(list);
}

size_t gs_payload_size(gs_payload *payload) { return grpc_byte_buffer_length(payload); }

void gs_payload_read(gs_payload *payload, void *out_bytes) {
  char *out = out_bytes;
  grpc_byte_buffer_reader reader;
  grpc_byte_buffer_reader_init(&reader, payload);
  for (grpc_slice *slice; grpc_byte_buffer_reader_peek(&reader, &slice);)
    out = mempcpy(out, GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice));
  grpc_byte_buffer_reader_destroy(&reader);
}

// protobuf-c passes invalid UTF-8 on, and other libraries then refuse the whole message.
static void sanitize_strings(ProtobufCMessage *message) {
  const gs_message_type *type = message->descriptor;
  for (size_t index = 0; index < type->n_fields; index++) {
    const ProtobufCFieldDescriptor *field = &type->fields[index];
    if (field->type != PROTOBUF_C_TYPE_STRING && field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    const void *quantifier = (char *)message + field->quantifier_offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(const uint32_t *)quantifier != field->id) continue;
    void **items = (void **)((char *)message + field->offset);
    size_t count = *items != NULL;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) items = *items, count = *(const size_t *)quantifier;
    for (size_t i = 0; items && i < count; i++)
      if (field->type == PROTOBUF_C_TYPE_STRING)
        gs_utf8_sanitize(items[i], strlen(items[i]));
      else
        sanitize_strings(items[i]);
  }
}

void *gs_message_unpack(const void *bytes, size_t size, const gs_message_type *type, gs_arena *arena) {
  ProtobufCAllocator allocator = {gs_arena_take, gs_arena_leave, arena};
  ProtobufCMessage *message = protobuf_c_message_unpack(type, arena ? &allocator : NULL, size, bytes);
  if (message) sanitize_strings(message);
  return message;
}

void *gs_payload_unpack(gs_payload *payload, const gs_message_type *type, gs_arena *arena) {
  size_t size = gs_payload_size(payload);
  void *bytes = malloc(size + 1);
  if (!bytes) return NULL;
  gs_payload_read(payload, bytes);
  void *message = gs_message_unpack(bytes, size, type, arena);
  free(bytes);
  return message;
}

void *gs_message_clone(const void *message, gs_arena *arena) {
  const ProtobufCMessage *original = message;
  uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(original) + 1);
  if (!bytes) return NULL;
  void *clone =
      gs_message_unpack(bytes, protobuf_c_message_pack(original, bytes), original->descriptor, arena);
  free(bytes);
  return clone;
}

void gs_message_free(void *message) { protobuf_c_message_free_unpacked(message, NULL); }

void *gs_message_list(const gs_message_type *type, size_t count, gs_arena *arena) {
  void **list = GS_ARENA_NEW(arena, void *, count);
  char *messages = gs_arena_alloc(arena, count, type->sizeof_message);
  if (!list || !messages) return NULL;
  for (size_t i = 0; i < count; i++) type->message_init(list[i] = messages + i * type->sizeof_message);
  return list;
}
