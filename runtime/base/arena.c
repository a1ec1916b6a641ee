#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#ifdef __SANITIZE_ADDRESS__
enum { SMALLEST_BLOCK = 1, LARGEST_BLOCK = 1 };  // a block for each request, so that an overrun is caught
#else
enum { SMALLEST_BLOCK = 1024, LARGEST_BLOCK = 1 << 20 };
#endif

typedef struct gs_arena_block {
  struct gs_arena_block *older;
  size_t size, used;
  alignas(max_align_t) char bytes[];
} gs_arena_block;

static void *fail(gs_arena *arena) {
  arena->failed = true;
  return NULL;
}

void *gs_arena_alloc(gs_arena *arena, size_t count, size_t item_size) {
  size_t size;
  if (__builtin_mul_overflow(count, item_size, &size) || size > PTRDIFF_MAX / 2) return fail(arena);
  size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  gs_arena_block *block = arena->newest;
  if (!block || block->size - block->used < size) {
    size_t usual = GS_MIN(GS_MAX(arena->size_bytes, SMALLEST_BLOCK), LARGEST_BLOCK);
    size_t block_size = GS_MAX(size, usual);
    block = calloc(1, sizeof *block + block_size);
    if (!block) return fail(arena);
    block->size = block_size;
    // A block that this request fills goes behind the newest, which may still have room.
    gs_arena_block **place = size >= usual && arena->newest ? &arena->newest->older : &arena->newest;
    block->older = *place;
    *place = block;
    arena->size_bytes += block_size;
  }
  void *memory = block->bytes + block->used;
  block->used += size;
  return memory;
}

void *gs_arena_copy(gs_arena *arena, const void *items, size_t count, size_t item_size) {
  void *copy = gs_arena_alloc(arena, count, item_size);
  return copy && count ? memcpy(copy, items, count * item_size) : copy;
}

char *gs_arena_text(gs_arena *arena, const char *text, size_t length) {
  char *copy = gs_arena_alloc(arena, length + 1, 1);
  if (copy && length) gs_utf8_sanitize(memcpy(copy, text, length), length);
  return copy;
}

char *gs_arena_string(gs_arena *arena, const char *string) {
  return gs_arena_text(arena, string, strlen(string));
}

char *gs_arena_format(gs_arena *arena, const char *format, ...) {
  va_list args;
  va_start(args, format);
  char *text;
  int length = vasprintf(&text, format, args);
  va_end(args);
  if (length < 0) return fail(arena);
  char *copy = gs_arena_text(arena, text, (size_t)length);
  free(text);
  return copy;
}

void *gs_arena_take(void *arena, size_t size) { return gs_arena_alloc(arena, size, 1); }
void gs_arena_leave(void *arena, void *block) { (void)arena, (void)block; }

void gs_arena_free(gs_arena *arena) {
  for (gs_arena_block *block = arena->newest, *older; block; block = older) {
    older = block->older;
    free(block);
  }
  *arena = (gs_arena){0};
}
