#include "mindspore/wire.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

// Two bytes on the wire can take over a hundred in memory.
enum { MAX_ARENA_BYTES = 1 << 30 };

static void *take(void *context, size_t size) {
  gs_arena *arena = context;
  return arena->size_bytes + size > MAX_ARENA_BYTES ? NULL : gs_arena_alloc(arena, size, 1);
}

static void keep(void *arena, void *block) { (void)arena, (void)block; }

void *gs_ms_unpack(const void *bytes, size_t size, const gs_message_type *type, gs_arena *arena) {
  return protobuf_c_message_unpack(type, &(ProtobufCAllocator){take, keep, arena}, size, bytes);
}

gs_dtype gs_ms_dtype(int32_t number) {
  static const gs_dtype dtypes[] = {
      [1] = GS_BOOL,     [2] = GS_INT8,     [3] = GS_INT16,  [4] = GS_INT32,   [5] = GS_INT64,
      [6] = GS_UINT8,    [7] = GS_UINT16,   [8] = GS_UINT32, [9] = GS_UINT64,  [10] = GS_FLOAT16,
      [11] = GS_FLOAT32, [12] = GS_FLOAT64, [36] = GS_INT32, [38] = GS_FLOAT32};
  return (uint32_t)number < GS_COUNT(dtypes) ? dtypes[number] : GS_UNTYPED;
}

int64_t gs_ms_final_number(const char *text) {
  const char *digits = text + strlen(text);
  while (digits > text && isdigit((unsigned char)digits[-1])) digits--;
  int64_t number;
  return gs_parse_integer(digits, &number) && number <= INT32_MAX ? number : -1;
}
