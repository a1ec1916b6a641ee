// An allocator that hands the most recently freed block of a size out again, while it is still in the cache.
// Any thread may use it. It lasts until it has been closed and the last of its tensors is gone.
#ifndef GS_EXEC_RECYCLER_H
#define GS_EXEC_RECYCLER_H

#include "tensor/tensor.h"

// NULL when memory runs out.
gs_allocator *gs_recycler_create(void);
void gs_recycler_close(gs_allocator *recycler);

#endif
