// Open addressing with linear probing. Invariants:
//  1. An entry's home is the top bits of its hash, and no empty slot lies between home and entry.
//  2. Along a run of full slots, homes never decrease: an entry far from home displaces a nearer one.
//     So a search ends at the first entry that is nearer to its home than the search is to its own.
//  3. Some slot is always empty.
// An id's hash is one-to-one, so equal hashes are equal ids and no key is stored.
#include "base/map.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef struct gs_map_slot {
  uint64_t hash;
  void *value;  // NULL when empty
} gs_map_slot;

typedef struct gs_map_key {
  const void *bytes;  // NULL for an id
  size_t size;
} gs_map_key;

static const gs_map_key id_key = {0};
static const size_t absent = SIZE_MAX;

uint64_t gs_hash(const void *bytes, size_t size) { return XXH3_64bits(bytes, size); }

// Fibonacci hashing spreads consecutive ids evenly; the fold first lets high bits count as well.
static uint64_t hash_id(uint64_t id) { return (id ^ id >> 32) * UINT64_C(0x9e3779b97f4a7c15); }

static size_t after(const gs_map *map, size_t slot) { return (slot + 1) & (map->capacity - 1); }

static size_t distance_from_home(const gs_map *map, size_t slot) {
  return (slot - (map->slots[slot].hash >> map->shift)) & (map->capacity - 1);
}

static inline size_t find(const gs_map *map, uint64_t hash, gs_map_key key) {
  if (!map->count) return absent;
  for (size_t slot = hash >> map->shift, distance = 0;; slot = after(map, slot), distance++) {
    if (!map->slots[slot].value) return absent;
    if (map->slots[slot].hash == hash &&
        (!key.bytes ||
         (map->keys[slot].size == key.size && !memcmp(map->keys[slot].bytes, key.bytes, key.size))))
      return slot;
    if (distance_from_home(map, slot) < distance) return absent;
  }
}

static void move(gs_map *map, size_t to, size_t from) {
  map->slots[to] = map->slots[from];
  if (map->keys) map->keys[to] = map->keys[from];
}

// The key is not there yet, and there is room.
static void insert(gs_map *map, gs_map_slot entry, gs_map_key key) {
  size_t slot = entry.hash >> map->shift;
  for (size_t distance = 0; map->slots[slot].value && distance_from_home(map, slot) >= distance; distance++)
    slot = after(map, slot);
  size_t gap = slot;
  while (map->slots[gap].value) gap = after(map, gap);
  for (size_t before; gap != slot; gap = before) move(map, gap, before = (gap - 1) & (map->capacity - 1));
  map->slots[slot] = entry;
  if (map->keys) map->keys[slot] = key;
  map->count++;
}

static bool grow(gs_map *map, bool has_keys) {
  gs_map larger = {.capacity = map->capacity ? 2 * map->capacity : 8};
  larger.shift = 64 - (unsigned)__builtin_ctzll(larger.capacity);
  larger.slots = calloc(larger.capacity, sizeof *larger.slots);
  if (has_keys) larger.keys = calloc(larger.capacity, sizeof *larger.keys);
  if (!larger.slots || (has_keys && !larger.keys)) {
    gs_map_free(&larger);
    return false;
  }
  for (size_t slot = 0; slot < map->capacity; slot++)
    if (map->slots[slot].value) insert(&larger, map->slots[slot], has_keys ? map->keys[slot] : id_key);
  gs_map smaller = *map;
  *map = larger;
  gs_map_free(&smaller);
  return true;
}

static inline void *get(const gs_map *map, uint64_t hash, gs_map_key key) {
  size_t slot = find(map, hash, key);
  return slot == absent ? NULL : map->slots[slot].value;
}

static bool put(gs_map *map, uint64_t hash, gs_map_key key, void *value) {
  size_t slot = find(map, hash, key);
  if (slot != absent) {
    map->slots[slot].value = value;
    if (key.bytes) map->keys[slot] = key;  // the old key may go with the old value
    return true;
  }
  if (map->count >= map->capacity / 8 * 5 && !grow(map, key.bytes != NULL)) return false;
  insert(map, (gs_map_slot){hash, value}, key);
  return true;
}

// Shifts the rest of the run back, which leaves no tombstone.
static void *take(gs_map *map, uint64_t hash, gs_map_key key) {
  size_t slot = find(map, hash, key);
  if (slot == absent) return NULL;
  void *value = map->slots[slot].value;
  for (size_t next = after(map, slot); map->slots[next].value && distance_from_home(map, next);
       slot = next, next = after(map, next))
    move(map, slot, next);
  map->slots[slot].value = NULL;
  map->count--;
  return value;
}

void *gs_map_get_bytes(const gs_map *map, const void *key, size_t size) {
  return get(map, gs_hash(key, size), (gs_map_key){key, size});
}

bool gs_map_put_bytes(gs_map *map, const void *key, size_t size, void *value) {
  return put(map, gs_hash(key, size), (gs_map_key){key, size}, value);
}

void *gs_map_remove_bytes(gs_map *map, const void *key, size_t size) {
  return take(map, gs_hash(key, size), (gs_map_key){key, size});
}

void *gs_map_get(const gs_map *map, const char *name) { return gs_map_get_bytes(map, name, strlen(name)); }

bool gs_map_put(gs_map *map, const char *name, void *value) {
  return gs_map_put_bytes(map, name, strlen(name), value);
}

void *gs_map_remove(gs_map *map, const char *name) { return gs_map_remove_bytes(map, name, strlen(name)); }

void *gs_map_get_id(const gs_map *map, uint64_t id) { return get(map, hash_id(id), id_key); }
bool gs_map_put_id(gs_map *map, uint64_t id, void *value) { return put(map, hash_id(id), id_key, value); }
void *gs_map_remove_id(gs_map *map, uint64_t id) { return take(map, hash_id(id), id_key); }

void gs_map_free(gs_map *map) {
  free(map->slots);
  free(map->keys);
  *map = (gs_map){0};
}

// Walks downwards from an empty slot. A removal moves only entries above the removed one and below that
// empty slot, and all of those have been visited.
void *gs_map_next(const gs_map *map, gs_map_cursor *cursor) {
  if (!map->count) return NULL;
  if (!cursor->visited)
    while (map->slots[cursor->slot].value) cursor->slot++;
  while (cursor->visited < map->capacity) {
    cursor->visited++;
    cursor->slot = (cursor->slot - 1) & (map->capacity - 1);
    if (map->slots[cursor->slot].value) return map->slots[cursor->slot].value;
  }
  return NULL;
}
