// An allocator that hands the most recently freed block of a size out again, while it is still in the cache.
// Any thread may use it. It lasts until it has been closed and the last of its tensors is gone.
#ifndef GS_EXEC_BUFFER_POOL_H
#define GS_EXEC_BUFFER_POOL_H

#include "tensor/tensor.h"

// NULL when memory runs out.
gs_allocator *gs_buffer_pool_create(void);
void gs_buffer_pool_close(gs_allocator *buffer_pool);

#endif
