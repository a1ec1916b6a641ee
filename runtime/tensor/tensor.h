// Dense row-major tensors, counted by reference. Whoever creates one fills it; once it has been shared
// it never changes, and any thread may read, retain and release it.
#ifndef GS_TENSOR_TENSOR_H
#define GS_TENSOR_TENSOR_H

#include <stdatomic.h>

#include "base/status.h"
#include "tensor/dtype.h"
#include "tensor/shape.h"

// The statistics cover the finite elements, and are NaN when there is none.
typedef struct gs_summary {
  uint64_t count, nan, posinf, neginf, zeros;
  double min, max, mean, std;
} gs_summary;

// Where tensors get their memory. It outlives them, and any thread may call it.
typedef struct gs_allocator {
  void *(*take)(struct gs_allocator *self, size_t size_bytes);  // aligned to 64, or NULL
  void (*give_back)(struct gs_allocator *self, void *block, size_t size_bytes);
} gs_allocator;

// Something that goes when its tensor does, such as a copy on a device.
typedef struct gs_attachment {
  void (*destroy)(struct gs_attachment *self);
} gs_attachment;

// Which run gave a tensor as an output or a parameter's value.
typedef struct gs_stamp {
  const struct gs_graph *root;  // NULL if none did
  int64_t step, run;
  uint32_t value, member;  // `member` is its place, if the value is a sequence
} gs_stamp;

typedef struct gs_tensor {
  gs_dtype dtype;
  size_t count;
  void *data;  // aligned for its type at least; never NULL
  gs_shape shape;
  bool is_summary_only;       // it has a summary in place of its elements, and `data` is not to be read
  bool is_edit;               // the user gave it
  gs_dtype packs;             // int4 or uint4, if it is uint8 and stands for twice as many of those
  gs_attachment *attachment;  // NULL at first; whoever sets it guards it
  gs_stamp stamp;             // set once, by the executor, and read while holding its debugger

  // The rest is private to runtime/tensor.
  atomic_uint references;
  atomic_uint known;  // what has been learnt of the elements
  gs_summary summary;
  struct gs_tensor *base;  // the tensor with the same elements, whose `known` serves for both
  gs_allocator *allocator;
  size_t block_bytes;
  void (*release_owner)(void *owner);
  void *owner;
} gs_tensor;

// A NULL allocator is the heap. The elements are not initialised, except a sequence's, which are NULL.
gs_status gs_tensor_create(gs_allocator *allocator, gs_dtype dtype, const gs_shape *shape,
                           gs_tensor **out_tensor, gs_error *err);

// A copy of `data`, on the heap.
gs_status gs_tensor_from(gs_dtype dtype, const gs_shape *shape, const void *data, gs_tensor **out_tensor,
                         gs_error *err);

// Uses `data` where it lies. If it succeeds, `release_owner` (which may be NULL) is called at the end.
gs_status gs_tensor_wrap(gs_dtype dtype, const gs_shape *shape, const void *data,
                         void (*release_owner)(void *), void *owner, gs_tensor **out_tensor, gs_error *err);

// The same elements under another shape, with no copy. Fails if the counts differ.
gs_status gs_tensor_reshape(gs_tensor *tensor, const gs_shape *shape, gs_tensor **out_tensor, gs_error *err);

// A run of the elements, from `offset`, with no copy. The caller has checked that it lies inside.
gs_status gs_tensor_view(gs_tensor *tensor, size_t offset, const gs_shape *shape, gs_tensor **out_tensor,
                         gs_error *err);

// As gs_convert does it. Gives another reference if the type is the same.
gs_status gs_tensor_cast(gs_allocator *allocator, gs_tensor *tensor, gs_dtype dtype, gs_tensor **out_tensor,
                         gs_error *err);

// Bytes that hold several elements of `dtype` each, lowest bits first, as those. The last axis grows.
gs_status gs_tensor_unpack(gs_allocator *allocator, const gs_tensor *bytes, gs_dtype dtype,
                           gs_tensor **out_tensor, gs_error *err);

// Says that its elements will not be read for a while. If they lie in a mapped file, they leave memory.
void gs_tensor_evict_pages(const gs_tensor *tensor);

// Both accept NULL.
gs_tensor *gs_tensor_retain(gs_tensor *tensor);
void gs_tensor_release(gs_tensor *tensor);

// Releases what `*place` holds, and moves the caller's reference to `tensor` there.
void gs_tensor_replace(gs_tensor **place, gs_tensor *tensor);

// Whether the caller's is the only reference.
static inline bool gs_tensor_is_unshared(const gs_tensor *tensor) {
  return atomic_load(&tensor->references) == 1;
}

static inline size_t gs_tensor_bytes(const gs_tensor *tensor) {
  return tensor->count * gs_dtype_size(tensor->dtype);
}

// False for a sequence or an empty optional.
static inline bool gs_tensor_has_elements(const gs_tensor *tensor) {
  return gs_dtype_in(tensor->dtype, GS_ELEMENTS);
}

typedef struct gs_members {
  gs_tensor *const *items;
  size_t count;
} gs_members;

// The tensors of a sequence; or else the tensor itself, unless it is NULL or an empty optional.
static inline gs_members gs_tensor_members(gs_tensor *const *tensor) {
  if (*tensor && (*tensor)->dtype == GS_SEQUENCE) return (gs_members){(*tensor)->data, (*tensor)->count};
  return (gs_members){tensor, *tensor && gs_tensor_has_elements(*tensor)};
}

#endif
