// The one set of threads that runs both nodes and kernel tiles. Any thread may call anything here,
// including a thread that is itself running a tile or a task.
#ifndef GS_BASE_POOL_H
#define GS_BASE_POOL_H

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

enum { GS_MAX_THREADS = 1024 };

typedef struct gs_pool gs_pool;

// `threads` counts the caller, so 1 starts none. 0 is one for each CPU that the process may use.
gs_status gs_pool_create(size_t threads, gs_pool **out_pool, gs_error *err);
void gs_pool_destroy(gs_pool *pool);
size_t gs_pool_threads(const gs_pool *pool);

// Calls `run` once for each tile below `tiles`, here and on idle threads, and returns when all are done.
// With a NULL pool it calls them in order. To keep results the same bits, let the number of tiles and
// what each covers depend on shapes alone.
void gs_pool_for(gs_pool *pool, size_t tiles, void (*run)(void *context, size_t tile), void *context);

// A standing offer of work to idle threads, which they take when there are no tiles. Its owner keeps it
// alive from gs_pool_offer to gs_pool_withdraw.
typedef struct gs_offer {
  bool (*work)(void *context);  // does one piece, or says false; called by many threads at once
  void *context;
  struct gs_offer *next;  // the rest is the pool's
  size_t takers;
  bool withdrawn;
} gs_offer;

// Offers are tried oldest first.
void gs_pool_offer(gs_pool *pool, gs_offer *offer);

// Says that an offer which had no work may have some now, or that a gs_pool_wait may be over.
void gs_pool_notify(gs_pool *pool);

// Returns when no thread is in the offer's `work`, nor will be.
void gs_pool_withdraw(gs_pool *pool, gs_offer *offer);

// Helps with tiles until `done` holds. Whoever makes it hold calls gs_pool_notify.
void gs_pool_wait(gs_pool *pool, bool (*done)(void *context), void *context);

#endif
