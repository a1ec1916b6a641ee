// Parts of tensors. Any thread may call these. Each result is a new reference.
#ifndef GS_TENSOR_SLICE_H
#define GS_TENSOR_SLICE_H

#include "tensor/tensor.h"

// Selects by numpy's notation, with or without the brackets: "0,:4", "..., -1", "::2". Empty text selects
// everything. A part that lies in one piece is not copied. The first index of a sequence picks a tensor.
gs_status gs_tensor_slice(gs_tensor *tensor, const char *notation, gs_tensor **out_tensor, gs_error *err);

// Copies to `out`, in row-major order, the elements at `in` plus each index of `shape` times `strides`
// (in elements; they may be zero or negative).
void gs_copy_strided(void *out, const void *in, size_t element_size, const gs_shape *shape,
                     const int64_t *strides);

#endif
