// Built kernels, by backend, operator, attributes, types and shapes. Past its capacity the least recently
// fetched goes, though it lives on while a node holds it. Any thread may use it.
#ifndef GS_EXEC_CACHE_H
#define GS_EXEC_CACHE_H

#include <pthread.h>

#include "backends/backend.h"

enum { GS_CACHED_KERNELS = 1024 };

typedef struct gs_kernel {
  const gs_backend *backend;
  void *built;
  atomic_uint references;
  struct gs_kernel *newer, *older;
  GS_VECTOR(char) key;
} gs_kernel;

// Zero it and initialise the lock to start.
typedef struct gs_kernel_cache {
  pthread_mutex_t lock;
  gs_map by_key;
  gs_kernel *newest, *oldest;
} gs_kernel_cache;

// Gives a new reference, and builds the kernel first if need be. The backend has a `build`.
gs_status gs_kernel_fetch(gs_kernel_cache *cache, const gs_backend *backend, const gs_call *call,
                          gs_kernel **out_kernel);
void gs_kernel_release(gs_kernel *kernel);
void gs_kernel_cache_clear(gs_kernel_cache *cache);

#endif
