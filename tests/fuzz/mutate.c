// Mutation of protobuf messages, on their wire format.
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "fuzz/fuzz.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, MOST_FIELDS = 256, DEEPEST = 24, ROOM = 1 << 14 };

typedef struct bytes {
  uint8_t data[ROOM];
  size_t size;
} bytes;

// Offsets in its message.
typedef struct field {
  uint64_t tag;
  size_t start, content, end;
} field;

static size_t below(size_t limit) { return (size_t)random() % limit; }

static void put(bytes *out, const void *data, size_t size) {
  size = GS_MIN(size, ROOM - out->size);
  memcpy(out->data + out->size, data, size);
  out->size += size;
}

static void put_varint(bytes *out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) put(out, &(uint8_t){(uint8_t)value | 0x80}, 1);
  put(out, &(uint8_t){(uint8_t)value}, 1);
}

static uint64_t take_varint(const bytes *in, size_t *at) {
  uint64_t value = 0;
  for (unsigned shift = 0; *at < in->size && shift < 64; shift += 7) {
    value |= (uint64_t)(in->data[*at] & 0x7f) << shift;
    if (in->data[(*at)++] < 0x80) break;
  }
  return value;
}

// Stops at the first that is malformed.
static size_t split(const bytes *in, field *fields) {
  size_t count = 0;
  for (size_t at = 0; at < in->size && count < MOST_FIELDS;) {
    field f = {.start = at};
    f.tag = take_varint(in, &at);
    unsigned form = f.tag & 7;
    uint64_t size = form == DELIMITED ? take_varint(in, &at) : form == FIXED64 ? 8 : form == FIXED32 ? 4 : 0;
    f.content = at;
    if (form == VARINT) take_varint(in, &at);
    if (size > in->size - at) break;
    f.end = at += size;
    fields[count++] = f;
  }
  return count;
}

static uint64_t telling_number(void) {
  uint64_t number = below(3) ? below(below(2) ? 4 : 28) : (UINT64_C(1) << below(64)) - below(2);
  return below(5) ? number : -number;
}

static unsigned form_of(ProtobufCType type) {
  switch (type) {
  case PROTOBUF_C_TYPE_MESSAGE:
  case PROTOBUF_C_TYPE_STRING:
  case PROTOBUF_C_TYPE_BYTES: return DELIMITED;
  case PROTOBUF_C_TYPE_DOUBLE:
  case PROTOBUF_C_TYPE_FIXED64: return FIXED64;
  case PROTOBUF_C_TYPE_FLOAT:
  case PROTOBUF_C_TYPE_FIXED32: return FIXED32;
  default: return VARINT;
  }
}

static void mutate(const ProtobufCMessageDescriptor *type, bytes *message, int depth);

static void put_mutated(bytes *out, const ProtobufCMessageDescriptor *type, const bytes *in, field f,
                        int depth) {
  unsigned form = f.tag & 7;
  put_varint(out, f.tag);
  if (form == VARINT) {
    put_varint(out, telling_number());
    return;
  }
  const ProtobufCFieldDescriptor *known = NULL;
  for (size_t i = 0; i < type->n_fields; i++)
    if (type->fields[i].id == f.tag >> 3) known = &type->fields[i];
  bytes content = {0};
  put(&content, in->data + f.content, f.end - f.content);
  size_t fixed_size = form == FIXED64 ? 8 : 4;
  if (form != DELIMITED) {
    LLVMFuzzerMutate(content.data, fixed_size, fixed_size);
    content.size = fixed_size;
  } else if (known && known->type == PROTOBUF_C_TYPE_MESSAGE) {
    do mutate(known->descriptor, &content, depth + 1);
    while (!below(3));
  } else if (known && known->type == PROTOBUF_C_TYPE_BYTES && content.size >= 8 && below(2)) {
    memcpy(content.data + below(content.size / 8) * 8, &(uint64_t){telling_number()}, 8);
  } else {
    content.size = LLVMFuzzerMutate(content.data, content.size, GS_MIN(content.size + 16, ROOM));
  }
  if (form == DELIMITED) put_varint(out, content.size);
  put(out, content.data, content.size);
}

static void mutate(const ProtobufCMessageDescriptor *type, bytes *message, int depth) {
  if (depth > DEEPEST || !type->n_fields) return;
  field fields[MOST_FIELDS] = {0};
  size_t count = split(message, fields);
  field chosen = fields[count ? below(count) : 0], other = fields[count ? below(count) : 0];
  enum { ADD, REPEAT, DROP } how = count ? below(16) : ADD;  // anything else is a change
  bytes out = {0};
  put(&out, message->data, how == ADD || how == REPEAT ? chosen.end : chosen.start);
  if (how == ADD) {
    const ProtobufCFieldDescriptor *added = &type->fields[below(type->n_fields)];
    put_mutated(&out, type, message, (field){.tag = added->id << 3 | form_of(added->type)}, depth);
  } else if (how == REPEAT) {
    put(&out, message->data + other.start, other.end - other.start);
  } else if (how != DROP) {
    put_mutated(&out, type, message, chosen, depth);
  }
  put(&out, message->data + chosen.end, message->size - chosen.end);
  *message = out;
}

size_t fuzz_mutate_message(const ProtobufCMessageDescriptor *type, uint8_t *data, size_t size,
                           size_t max_size, unsigned seed) {
  srandom(seed);
  if (!below(8)) return LLVMFuzzerMutate(data, size, max_size);
  bytes message = {0};
  put(&message, data, size);
  mutate(type, &message, 0);
  if (message.size > max_size) return size;
  memcpy(data, message.data, message.size);
  return message.size;
}
