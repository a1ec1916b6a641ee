#include "exec/device.h"

#include <pthread.h>

typedef struct copy {
  gs_attachment attachment;
  const gs_memory *memory;
  void *buffer;
  bool is_only;  // the host does not have the elements yet
  struct copy *next;
} copy;

// Guards every tensor's list of copies. Transfers share a bus in any case.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void free_copies(gs_attachment *first) {
  for (copy *c = (copy *)first, *next; c; c = next) {
    next = c->next;
    c->memory->free(c->memory, c->buffer);
    free(c);
  }
}

static void fetch_locked(gs_tensor *tensor) {
  for (copy *c = (copy *)tensor->attachment; c; c = c->next) {
    if (c->is_only) c->memory->download(c->memory, tensor->data, c->buffer, gs_tensor_bytes(tensor));
    c->is_only = false;
  }
}

void gs_device_fetch(gs_tensor *tensor) {
  if (!tensor) return;
  pthread_mutex_lock(&lock);
  fetch_locked(tensor);
  pthread_mutex_unlock(&lock);
}

static copy *copy_in(const gs_memory *memory, gs_tensor *tensor, bool is_output) {
  for (copy *c = (copy *)tensor->attachment; c; c = c->next)
    if (c->memory == memory) return c;
  copy *c = malloc(sizeof *c);
  void *buffer = c ? memory->allocate(memory, gs_tensor_bytes(tensor)) : NULL;
  if (!buffer) {
    free(c);
    return NULL;
  }
  if (!is_output) {
    fetch_locked(tensor);
    memory->upload(memory, buffer, tensor->data, gs_tensor_bytes(tensor));
  }
  *c = (copy){{free_copies}, memory, buffer, is_output, (copy *)tensor->attachment};
  tensor->attachment = &c->attachment;
  return c;
}

gs_status gs_device_buffer(const gs_memory *memory, gs_tensor *tensor, bool is_output, void **out_buffer,
                           gs_error *err) {
  pthread_mutex_lock(&lock);
  const copy *c = copy_in(memory, tensor, is_output);
  pthread_mutex_unlock(&lock);
  if (!c)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the backend has no room for %zu bytes",
                   gs_tensor_bytes(tensor));
  *out_buffer = c->buffer;
  return GS_OK;
}
