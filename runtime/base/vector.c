#include "base/vector.h"

#include <assert.h>
#include <string.h>

bool gs_vector_grow(void *items_address, size_t *capacity, size_t count, size_t more, size_t item_size) {
  size_t wanted;
  if (__builtin_add_overflow(count, more, &wanted)) return false;
  if (wanted < 2 * *capacity) wanted = 2 * *capacity;
  if (wanted < 8) wanted = 8;
  void *items;
  memcpy(&items, items_address, sizeof items);
  items = reallocarray(items, wanted, item_size);
  if (!items) return false;
  memcpy(items_address, &items, sizeof items);
  *capacity = wanted;
  return true;
}

void gs_vector_close_gap(void *items, size_t *count, size_t index, size_t item_size) {
  assert(index < *count);
  char *gap = (char *)items + index * item_size;
  memmove(gap, gap + item_size, (--*count - index) * item_size);
}
