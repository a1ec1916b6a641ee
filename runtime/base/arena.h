// Memory that is freed all at once. Zero it to start. Not thread-safe.
// Everything returns NULL when memory runs out, and also sets `failed`, so that code which only builds
// and stores may check once at the end.
#ifndef GS_BASE_ARENA_H
#define GS_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

typedef struct gs_arena {
  struct gs_arena_block *newest;
  size_t size_bytes;  // taken from the system
  bool failed;
} gs_arena;

// Zeroed, and aligned for any type. Not NULL for a count of 0.
void *gs_arena_alloc(gs_arena *arena, size_t count, size_t item_size);
#define GS_ARENA_NEW(arena, T, count) ((T *)gs_arena_alloc((arena), (count), sizeof(T)))

void *gs_arena_copy(gs_arena *arena, const void *items, size_t count, size_t item_size);

// A terminated copy in which each byte that is NUL or not valid UTF-8 has become '?', and so is fit
// for a protobuf string or JSON.
char *gs_arena_text(gs_arena *arena, const char *text, size_t length);
char *gs_arena_string(gs_arena *arena, const char *string);
char *gs_arena_format(gs_arena *arena, const char *format, ...) GS_PRINTF(2, 3);

// For a library that takes a pair of functions like malloc and free, and a context for them.
void *gs_arena_take(void *arena, size_t size);
void gs_arena_leave(void *arena, void *block);

// Leaves the arena empty and ready for use.
void gs_arena_free(gs_arena *arena);

#endif
