// numpy's .npy and .npz files. Any thread may call these. Messages name the file.
#ifndef GS_TENSOR_NPY_H
#define GS_TENSOR_NPY_H

#include <stdio.h>

#include "base/vector.h"
#include "tensor/tensor.h"

// Owns its name and a reference to its tensor.
typedef struct gs_named_tensor {
  char *name;
  gs_tensor *tensor;
} gs_named_tensor;

typedef GS_VECTOR(gs_named_tensor) gs_named_tensors;

// Copies the name and retains the tensor. False when memory runs out.
bool gs_named_tensors_add(gs_named_tensors *list, const char *name, gs_tensor *tensor);
void gs_named_tensors_free(gs_named_tensors *list);

// Either byte order, and C or Fortran order.
gs_status gs_npy_load(const char *path, gs_tensor **out_tensor, gs_error *err);
gs_status gs_npz_load(const char *path, gs_named_tensors *out_tensors, gs_error *err);

// numpy has no bfloat16 nor anything narrower than a byte's worth; those are written as the type given
// here, which holds them exactly.
gs_dtype gs_npy_stored_dtype(gs_dtype dtype);

// A sequence goes into an .npz as NAME.0, NAME.1 and so on.
gs_status gs_npz_save(const char *path, const gs_named_tensors *tensors, gs_error *err);

// For writing an .npy piece by piece: the bytes before the elements. `dtype` is a stored type.
typedef struct gs_npy_header {
  size_t size;
  char bytes[448];
} gs_npy_header;
gs_npy_header gs_npy_header_for(gs_dtype dtype, const gs_shape *shape);

#endif
