#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "tensor/convert.h"

// The elements follow the header in one block.
enum { ALIGNMENT = 64, HEADER_BYTES = (sizeof(gs_tensor) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT };

static gs_status allocate(gs_allocator *allocator, gs_dtype dtype, const gs_shape *shape, bool with_elements,
                          gs_tensor **out_tensor, gs_error *err) {
  if (!gs_dtype_in(dtype, GS_ELEMENTS | GS_ONLY(GS_SEQUENCE) | GS_ONLY(GS_ABSENT)))
    return gs_fail(err, GS_UNIMPLEMENTED, "%s tensors are not supported", gs_dtype_name(dtype));
  size_t count;
  GS_TRY(gs_shape_count(shape, &count, err));
  size_t bytes = HEADER_BYTES + (with_elements ? count * gs_dtype_size(dtype) : 0);
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  gs_tensor *tensor = allocator ? allocator->take(allocator, bytes) : aligned_alloc(ALIGNMENT, bytes);
  if (!tensor)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "out of memory for a tensor of %s%s", gs_dtype_name(dtype),
                   gs_shape_format(shape).text);
  tensor->dtype = dtype;
  tensor->count = count;
  tensor->data = (char *)tensor + HEADER_BYTES;
  tensor->shape = *shape;
  atomic_init(&tensor->references, 1);
  atomic_init(&tensor->known, 0);
  tensor->is_summary_only = tensor->is_edit = false;
  tensor->packs = GS_UNTYPED;
  tensor->attachment = NULL;
  tensor->stamp.root = NULL;
  tensor->base = NULL;
  tensor->allocator = allocator;
  tensor->block_bytes = bytes;
  tensor->release_owner = NULL;
  *out_tensor = tensor;
  return GS_OK;
}

static void release_members(void *owner) {
  gs_tensor *sequence = owner;
  for (size_t i = 0; i < sequence->count; i++) gs_tensor_release(((gs_tensor **)sequence->data)[i]);
}

gs_status gs_tensor_create(gs_allocator *allocator, gs_dtype dtype, const gs_shape *shape,
                           gs_tensor **out_tensor, gs_error *err) {
  GS_TRY(allocate(allocator, dtype, shape, true, out_tensor, err));
  gs_tensor *tensor = *out_tensor;
  if (dtype == GS_SEQUENCE) {
    memset(tensor->data, 0, gs_tensor_bytes(tensor));
    tensor->release_owner = release_members;
    tensor->owner = tensor;
  }
  return GS_OK;
}

gs_status gs_tensor_from(gs_dtype dtype, const gs_shape *shape, const void *data, gs_tensor **out_tensor,
                         gs_error *err) {
  GS_TRY(allocate(NULL, dtype, shape, true, out_tensor, err));
  if ((*out_tensor)->count) memcpy((*out_tensor)->data, data, gs_tensor_bytes(*out_tensor));
  return GS_OK;
}

gs_status gs_tensor_wrap(gs_dtype dtype, const gs_shape *shape, const void *data,
                         void (*release_owner)(void *), void *owner, gs_tensor **out_tensor, gs_error *err) {
  GS_TRY(allocate(NULL, dtype, shape, false, out_tensor, err));
  if ((*out_tensor)->count) (*out_tensor)->data = (void *)data;
  (*out_tensor)->release_owner = release_owner;
  (*out_tensor)->owner = owner;
  return GS_OK;
}

static void release_tensor(void *owner) { gs_tensor_release(owner); }

gs_status gs_tensor_view(gs_tensor *tensor, size_t offset, const gs_shape *shape, gs_tensor **out_tensor,
                         gs_error *err) {
  gs_tensor *holder = tensor->release_owner == release_tensor ? tensor->owner : tensor;  // no chains of views
  gs_tensor *view;
  GS_TRY(allocate(tensor->allocator, tensor->dtype, shape, false, &view, err));
  view->data = (char *)tensor->data + offset * gs_dtype_size(tensor->dtype);
  view->release_owner = release_tensor;
  view->owner = gs_tensor_retain(holder);
  if (view->count == holder->count) view->base = holder;
  *out_tensor = view;
  return GS_OK;
}

gs_status gs_tensor_reshape(gs_tensor *tensor, const gs_shape *shape, gs_tensor **out_tensor, gs_error *err) {
  size_t count;
  GS_TRY(gs_shape_count(shape, &count, err));
  if (count != tensor->count)
    return gs_fail(err, GS_INVALID_ARGUMENT, "cannot reshape %s to %s", gs_shape_format(&tensor->shape).text,
                   gs_shape_format(shape).text);
  return gs_tensor_view(tensor, 0, shape, out_tensor, err);
}

gs_status gs_tensor_cast(gs_allocator *allocator, gs_tensor *tensor, gs_dtype dtype, gs_tensor **out_tensor,
                         gs_error *err) {
  if (tensor->dtype == dtype) {
    *out_tensor = gs_tensor_retain(tensor);
    return GS_OK;
  }
  if (!gs_tensor_has_elements(tensor) || !gs_dtype_in(dtype, GS_ELEMENTS))
    return gs_fail(err, GS_UNIMPLEMENTED, "cannot convert %s to %s", gs_dtype_name(tensor->dtype),
                   gs_dtype_name(dtype));
  GS_TRY(gs_tensor_create(allocator, dtype, &tensor->shape, out_tensor, err));
  gs_convert(dtype, (*out_tensor)->data, tensor->dtype, tensor->data, tensor->count);
  return GS_OK;
}

gs_status gs_tensor_unpack(gs_allocator *allocator, const gs_tensor *bytes, gs_dtype dtype,
                           gs_tensor **out_tensor, gs_error *err) {
  gs_shape shape = bytes->shape.rank ? bytes->shape : *GS_SHAPE(1);
  shape.dims[shape.rank - 1] *= 8 / gs_dtype_table[dtype].bits;
  GS_TRY(gs_tensor_create(allocator, dtype, &shape, out_tensor, err));
  gs_unpack(dtype, (*out_tensor)->data, bytes->data, (*out_tensor)->count);
  return GS_OK;
}

gs_tensor *gs_tensor_retain(gs_tensor *tensor) {
  if (tensor) atomic_fetch_add_explicit(&tensor->references, 1, memory_order_relaxed);
  return tensor;
}

void gs_tensor_release(gs_tensor *tensor) {
  if (!tensor || atomic_fetch_sub_explicit(&tensor->references, 1, memory_order_acq_rel) > 1) return;
  if (tensor->attachment) tensor->attachment->destroy(tensor->attachment);
  if (tensor->release_owner) tensor->release_owner(tensor->owner);
  if (tensor->allocator)
    tensor->allocator->give_back(tensor->allocator, tensor, tensor->block_bytes);
  else
    free(tensor);
}

void gs_tensor_replace(gs_tensor **place, gs_tensor *tensor) {
  gs_tensor *old = *place;
  *place = tensor;
  gs_tensor_release(old);
}

void gs_tensor_evict_pages(const gs_tensor *tensor) {
  if (tensor->release_owner == gs_file_release) gs_file_evict_pages(tensor->data, gs_tensor_bytes(tensor));
}
