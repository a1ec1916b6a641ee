#include "exec/buffer_pool.h"

#include <sched.h>
#include <stdlib.h>

#ifdef __SANITIZE_ADDRESS__
enum { KEEPS_BLOCKS = 0 };  // so that a use after release is caught
#else
enum { KEEPS_BLOCKS = 1 };
#endif

// Four sizes for each power of two waste at most a fifth of a block.
enum { CLASSES = 4 * 64, ALWAYS_KEPT_BYTES = 8 << 20 };

typedef struct idle_block {
  struct idle_block *next;
} idle_block;

typedef struct buffer_pool {
  gs_allocator allocator;
  atomic_bool locked;  // held for a few instructions only
  bool closed;
  size_t live_bytes, peak_bytes, idle_bytes;
  idle_block *idle[CLASSES];
} buffer_pool;

static unsigned class_of(size_t size) {
  size_t last = GS_MAX(size, 512) - 1;
  unsigned power = 63 - (unsigned)__builtin_clzll(last);
  return 4 * power + (unsigned)(last >> (power - 2) & 3);
}

static size_t size_of(unsigned class) { return (size_t)(5 + class % 4) << (class / 4 - 2); }

static void lock(buffer_pool *r) {
  for (unsigned tries = 1; atomic_exchange_explicit(&r->locked, true, memory_order_acquire); tries++)
    if (tries % 64 == 0) sched_yield();
}

static void unlock(buffer_pool *r) { atomic_store_explicit(&r->locked, false, memory_order_release); }

static idle_block *pop(buffer_pool *r, unsigned class) {
  idle_block *block = r->idle[class];
  if (!block) return NULL;
  r->idle[class] = block->next;
  r->idle_bytes -= size_of(class);
  return block;
}

// Takes idle blocks out, the largest first, until `kept_bytes` are left. The caller frees them unlocked.
static idle_block *trim(buffer_pool *r, size_t kept_bytes) {
  idle_block *surplus = NULL;
  for (unsigned class = CLASSES; r->idle_bytes > kept_bytes && class --;)
    for (idle_block *block; r->idle_bytes > kept_bytes && (block = pop(r, class)); surplus = block)
      block->next = surplus;
  return surplus;
}

static void free_all(idle_block *block) {
  for (idle_block *next; block; block = next) {
    next = block->next;
    free(block);
  }
}

static void *take(gs_allocator *self, size_t size) {
  buffer_pool *r = (buffer_pool *)self;
  unsigned class = class_of(size);
  lock(r);
  void *block = pop(r, class);
  // Sizes that are no longer asked for, as when a cache grows, must not pile up.
  idle_block *surplus = block ? NULL : trim(r, 2 * r->peak_bytes + ALWAYS_KEPT_BYTES);
  r->live_bytes += size_of(class);
  if (block) r->peak_bytes = GS_MAX(r->peak_bytes, r->live_bytes);
  unlock(r);
  if (block) return block;

  free_all(surplus);
  block = aligned_alloc(64, KEEPS_BLOCKS ? size_of(class) : size);
  lock(r);
  if (!block) r->live_bytes -= size_of(class);
  r->peak_bytes = GS_MAX(r->peak_bytes, r->live_bytes);
  unlock(r);
  return block;
}

static void give_back(gs_allocator *self, void *memory, size_t size) {
  buffer_pool *r = (buffer_pool *)self;
  unsigned class = class_of(size);
  idle_block *block = memory;
  lock(r);
  r->live_bytes -= size_of(class);
  bool kept = KEEPS_BLOCKS && !r->closed, last = r->closed && !r->live_bytes;
  if (kept) {
    block->next = r->idle[class];
    r->idle[class] = block;
    r->idle_bytes += size_of(class);
  }
  unlock(r);
  if (!kept) free(block);
  if (last) free(r);
}

gs_allocator *gs_buffer_pool_create(void) {
  buffer_pool *r = calloc(1, sizeof *r);
  if (r) r->allocator = (gs_allocator){take, give_back};
  return (gs_allocator *)r;
}

void gs_buffer_pool_close(gs_allocator *self) {
  buffer_pool *r = (buffer_pool *)self;
  if (!r) return;
  lock(r);
  r->closed = true;
  idle_block *idle = trim(r, 0);
  bool last = !r->live_bytes;
  unlock(r);
  free_all(idle);
  if (last) free(r);
}
