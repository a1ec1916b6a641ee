// A Robin Hood hash map from keys to non-NULL pointers. Zero it to start. Not thread-safe.
//
// One map has one sort of key: 64-bit ids, or runs of bytes. Bytes are borrowed, and must stay unchanged
// for as long as their entry is there. Values are borrowed too.
#ifndef GS_BASE_MAP_H
#define GS_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct gs_map {
  struct gs_map_slot *slots;
  struct gs_map_key *keys;  // beside the slots, in a map of bytes
  size_t count, capacity;
  unsigned shift;
} gs_map;

// `get` and `remove` give the value, or NULL. `put` replaces, and is false when memory runs out.
void *gs_map_get(const gs_map *map, const char *name);
bool gs_map_put(gs_map *map, const char *name, void *value);
void *gs_map_remove(gs_map *map, const char *name);

void *gs_map_get_bytes(const gs_map *map, const void *key, size_t size);
bool gs_map_put_bytes(gs_map *map, const void *key, size_t size, void *value);
void *gs_map_remove_bytes(gs_map *map, const void *key, size_t size);

void *gs_map_get_id(const gs_map *map, uint64_t id);
bool gs_map_put_id(gs_map *map, uint64_t id, void *value);
void *gs_map_remove_id(gs_map *map, uint64_t id);

// Leaves the map empty and ready for use.
void gs_map_free(gs_map *map);

// Zero it, then call gs_map_next until that gives NULL. Each entry comes once, in no set order.
// The entry just given may be removed; nothing else may change.
typedef struct gs_map_cursor {
  size_t slot, visited;
} gs_map_cursor;

void *gs_map_next(const gs_map *map, gs_map_cursor *cursor);

uint64_t gs_hash(const void *bytes, size_t size);

#endif
