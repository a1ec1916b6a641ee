// Messages in their packed form. A payload has one owner, and its copies share their bytes.
// Any thread may call these. A `message` is any of protobuf-c's. What gives a pointer gives NULL if it fails.
#ifndef GS_RPC_PAYLOAD_H
#define GS_RPC_PAYLOAD_H

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/vector.h"
#include "tensor/tensor.h"

// Tensors, graphs and surveys travel in messages of about this size.
enum { GS_CHUNK_BYTES = 1 << 20 };

typedef struct grpc_byte_buffer gs_payload;
typedef ProtobufCMessageDescriptor gs_message_type;

// For a process that is ours and will receive much: has malloc keep the buffers that gRPC frees. Otherwise it
// hands them back to the kernel, and every chunk is read into pages that have to be faulted in again.
void gs_payload_keep_buffers(void);

// These four end the process when memory runs out, as all of gRPC does.
gs_payload *gs_payload_pack(const void *message);
gs_payload *gs_payload_from(const void *bytes, size_t size);
gs_payload *gs_payload_copy(gs_payload *payload);

// A message whose only field, number `field`, is a stretch of the tensor's bytes. They are not copied.
gs_payload *gs_payload_lend(uint32_t field, gs_tensor *tensor, size_t offset, size_t size);

// Accepts NULL.
void gs_payload_free(gs_payload *payload);

// A list that owns its payloads. Adding packs the message, and is false when memory runs out.
typedef GS_VECTOR(gs_payload *) gs_payloads;
bool gs_payloads_add(gs_payloads *list, const void *message);
void gs_payloads_free(gs_payloads *list);

size_t gs_payload_size(gs_payload *payload);
void gs_payload_read(gs_payload *payload, void *out_bytes);

// The key and length that go before a field of bytes. Gives their size.
enum { GS_FIELD_HEADER_BYTES = 15 };
size_t gs_field_header(uint32_t field, size_t size, uint8_t out[GS_FIELD_HEADER_BYTES]);

// Their size in a message of `message_size` that has no other field, or 0 if none is that long.
size_t gs_sole_field_header_size(uint32_t field, size_t message_size);

// The result lies in the arena or, if that is NULL, on the heap for gs_message_free. Its strings are valid
// UTF-8. Only for types that are not recursive.
void *gs_payload_unpack(gs_payload *payload, const gs_message_type *type, gs_arena *arena);
void *gs_message_unpack(const void *bytes, size_t size, const gs_message_type *type, gs_arena *arena);
void *gs_message_clone(const void *message, gs_arena *arena);

// Accepts NULL.
void gs_message_free(void *message);

// A repeated field's list, of `count` empty messages.
void *gs_message_list(const gs_message_type *type, size_t count, gs_arena *arena);

#endif
