// A growable array of any type. Zero it to start; its owner calls gs_vector_free. Not thread-safe.
// The macros evaluate `vector` more than once.
#ifndef GS_BASE_VECTOR_H
#define GS_BASE_VECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define GS_VECTOR(T)        \
  struct {                  \
    T *items;               \
    size_t count, capacity; \
  }

// Makes room for `more` further items. False when memory runs out, with nothing changed.
#define gs_vector_reserve(vector, more)                      \
  ((vector)->capacity - (vector)->count >= (size_t)(more) || \
   gs_vector_grow(&(vector)->items, &(vector)->capacity, (vector)->count, (more), sizeof *(vector)->items))

#define gs_vector_push(vector, ...) \
  (gs_vector_reserve((vector), 1) && ((vector)->items[(vector)->count] = (__VA_ARGS__), ++(vector)->count))

// Keeps the order of the rest.
#define gs_vector_remove(vector, index) \
  gs_vector_close_gap((vector)->items, &(vector)->count, (index), sizeof *(vector)->items)

#define gs_vector_free(vector) \
  (free((vector)->items), (vector)->items = NULL, (void)((vector)->count = (vector)->capacity = 0))

// Visits anything that has `items` and `count`, with `item` pointing at each in turn.
#define GS_EACH(item, list)                                                                               \
  for (__typeof__((list).items + 0)(item) = (list).items; (item) && (item) < (list).items + (list).count; \
       (item)++)

bool gs_vector_grow(void *items_address, size_t *capacity, size_t count, size_t more, size_t item_size);
void gs_vector_close_gap(void *items, size_t *count, size_t index, size_t item_size);

#endif
