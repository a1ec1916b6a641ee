#include "exec/cache.h"

#include <string.h>

static bool add(gs_kernel *kernel, const void *bytes, size_t size) {
  if (!gs_vector_reserve(&kernel->key, size)) return false;
  if (size) memcpy(kernel->key.items + kernel->key.count, bytes, size);
  kernel->key.count += size;
  return true;
}

static bool add_text(gs_kernel *kernel, const char *text) { return add(kernel, text, strlen(text) + 1); }
static bool add_number(gs_kernel *kernel, uint64_t number) { return add(kernel, &number, sizeof number); }

static bool add_type(gs_kernel *kernel, const gs_tensor *tensor) {
  if (!tensor) return add_number(kernel, GS_UNTYPED);
  return add_number(kernel, tensor->shape.rank << 8 | tensor->dtype) &&
         add(kernel, tensor->shape.dims, tensor->shape.rank * sizeof *tensor->shape.dims);
}

static bool add_attribute(gs_kernel *kernel, const gs_attribute *a) {
  bool ok = add_text(kernel, a->name) && add_number(kernel, a->count << 8 | a->type);
  switch (a->type) {
  case GS_ATTRIBUTE_INTS: return ok && add(kernel, a->ints, a->count * sizeof *a->ints);
  case GS_ATTRIBUTE_FLOATS: return ok && add(kernel, a->floats, a->count * sizeof *a->floats);
  case GS_ATTRIBUTE_TENSOR:
    return ok && add_type(kernel, a->tensor) && add(kernel, a->tensor->data, gs_tensor_bytes(a->tensor));
  case GS_ATTRIBUTE_STRINGS:
    for (size_t i = 0; ok && i < a->count; i++) ok = add_text(kernel, a->strings[i]);
    return ok;
  default: return ok && add_number(kernel, (uintptr_t)a);  // a body or a type is the same only as itself
  }
}

static bool make_key(gs_kernel *kernel, const gs_call *call) {
  bool ok = add_number(kernel, (uintptr_t)kernel->backend) && add_number(kernel, (uintptr_t)call->op) &&
            add_number(kernel, (uint64_t)call->node->opset) && add_number(kernel, call->output_count) &&
            add_number(kernel, call->input_count);
  for (size_t i = 0; ok && i < call->input_count; i++) ok = add_type(kernel, call->inputs[i]);
  GS_EACH (attribute, call->node->attributes) ok = ok && add_attribute(kernel, attribute);
  return ok;
}

void gs_kernel_release(gs_kernel *kernel) {
  if (!kernel || atomic_fetch_sub(&kernel->references, 1) > 1) return;
  if (kernel->built && kernel->backend->destroy) kernel->backend->destroy(kernel->backend, kernel->built);
  gs_vector_free(&kernel->key);
  free(kernel);
}

static void unlink_kernel(gs_kernel_cache *cache, gs_kernel *kernel) {
  *(kernel->newer ? &kernel->newer->older : &cache->newest) = kernel->older;
  *(kernel->older ? &kernel->older->newer : &cache->oldest) = kernel->newer;
}

static gs_kernel *make_newest(gs_kernel_cache *cache, gs_kernel *kernel) {
  kernel->newer = NULL;
  kernel->older = cache->newest;
  *(cache->newest ? &cache->newest->newer : &cache->oldest) = kernel;
  cache->newest = kernel;
  atomic_fetch_add(&kernel->references, 1);
  return kernel;
}

static void evict_oldest(gs_kernel_cache *cache) {
  gs_kernel *oldest = cache->oldest;
  cache->oldest = oldest->newer;
  *(oldest->newer ? &oldest->newer->older : &cache->newest) = NULL;
  gs_map_remove_bytes(&cache->by_key, oldest->key.items, oldest->key.count);
  gs_kernel_release(oldest);
}

// Gives a new reference to the kernel that has `like`'s key. If there is none, and `like` is built, it
// becomes that kernel.
static gs_kernel *share(gs_kernel_cache *cache, gs_kernel *like, bool is_built) {
  pthread_mutex_lock(&cache->lock);
  gs_kernel *kernel = gs_map_get_bytes(&cache->by_key, like->key.items, like->key.count);
  if (kernel) {
    unlink_kernel(cache, kernel);
  } else if (is_built && gs_map_put_bytes(&cache->by_key, like->key.items, like->key.count, like)) {
    kernel = like;
    atomic_fetch_add(&like->references, 1);  // the cache's own
  }
  if (kernel) make_newest(cache, kernel);
  if (cache->by_key.count > GS_CACHED_KERNELS && cache->oldest != kernel) evict_oldest(cache);
  pthread_mutex_unlock(&cache->lock);
  return kernel;
}

// The build is done unlocked. If two threads build one kernel, the second's is thrown away.
static gs_status find_or_build(gs_kernel_cache *cache, gs_kernel *fresh, const gs_call *call,
                               gs_kernel **out_kernel) {
  if (!make_key(fresh, call)) return gs_out_of_memory(call->err);
  if ((*out_kernel = share(cache, fresh, false))) return GS_OK;
  gs_status status = fresh->backend->build(fresh->backend, call, &fresh->built);
  if (status != GS_OK) {
    fresh->built = NULL;
    gs_error_prefix(call->err, "building its %s kernel", fresh->backend->name);
    return status;
  }
  return (*out_kernel = share(cache, fresh, true)) ? GS_OK : gs_out_of_memory(call->err);
}

gs_status gs_kernel_fetch(gs_kernel_cache *cache, const gs_backend *backend, const gs_call *call,
                          gs_kernel **out_kernel) {
  gs_kernel *fresh = calloc(1, sizeof *fresh);
  if (!fresh) return gs_out_of_memory(call->err);
  *fresh = (gs_kernel){.backend = backend, .references = 1};
  gs_status status = find_or_build(cache, fresh, call, out_kernel);
  gs_kernel_release(fresh);
  return status;
}

void gs_kernel_cache_clear(gs_kernel_cache *cache) {
  while (cache->oldest) evict_oldest(cache);
  gs_map_free(&cache->by_key);
}
