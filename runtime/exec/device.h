// Backends with memory of their own. Every tensor has room on the host, but one that a device made has its
// elements copied there only when something on the host needs them; one that a device needs is sent once,
// and the copy lasts as long as the tensor. Any thread may call these.
#ifndef GS_EXEC_DEVICE_H
#define GS_EXEC_DEVICE_H

#include "backends/backend.h"

// A backend's memory. It outlives every tensor that has been there.
typedef struct gs_memory {
  void *(*allocate)(const struct gs_memory *self, size_t size_bytes);  // NULL if there is no room
  void (*free)(const struct gs_memory *self, void *buffer);
  void (*upload)(const struct gs_memory *self, void *buffer, const void *host, size_t size_bytes);
  void (*download)(const struct gs_memory *self, void *host, const void *buffer, size_t size_bytes);
} gs_memory;

// Makes the tensor's `data` valid. It accepts NULL.
void gs_device_fetch(gs_tensor *tensor);

// The tensor's buffer in `memory`, which is made and filled if need be. With `is_output` it is left for the
// backend to fill, and is then the only copy.
gs_status gs_device_buffer(const gs_memory *memory, gs_tensor *tensor, bool is_output, void **out_buffer,
                           gs_error *err);

#endif
