// Tensors in an ONNX file: raw, in lists, in external files, or sparse.
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "onnx/onnx.h"
#include "onnx/source.h"
#include "tensor/convert.h"

static bool lies_in_folder_of(const char *real_path, const char *model_path) {
  char folder[PATH_MAX], real_folder[PATH_MAX];
  if (!gs_path_beside(folder, model_path, ".") || !realpath(folder, real_folder)) return false;
  size_t length = strlen(real_folder);
  return length == 1 || (!strncmp(real_path, real_folder, length) && real_path[length] == '/');
}

// Where the model is a link, as in a Hugging Face cache, its data may be a link to the same folder.
static gs_status resolve(const gs_onnx_source *source, const char *location, char *real_path, gs_error *err) {
  char path[PATH_MAX], real_model[PATH_MAX];
  bool climbs = *location == '/' || !strncmp(location, "../", 3);
  if (!climbs && (!gs_path_beside(path, source->path, location) || !realpath(path, real_path)))
    return gs_fail(err, GS_NOT_FOUND, "%s", errno == ENOENT ? "is missing" : strerror(errno));
  if (climbs || !(lies_in_folder_of(real_path, source->path) ||
                  (realpath(source->path, real_model) && lies_in_folder_of(real_path, real_model))))
    return gs_fail(err, GS_PERMISSION_DENIED, "lies outside the model's folder");
  return GS_OK;
}

static gs_status external_file(gs_onnx_source *source, const char *location, gs_file **out_file,
                               gs_error *err) {
  if ((*out_file = gs_map_get(&source->external_files, location))) return GS_OK;
  char path[PATH_MAX];
  gs_status status = resolve(source, location, path, err);
  if (status == GS_OK) status = gs_file_map_or_copy(path, out_file, err);
  if (status == GS_OK && !(gs_vector_push(&source->locations, location) &&
                           gs_map_put(&source->external_files, location, *out_file))) {
    gs_file_release(*out_file);
    status = gs_out_of_memory(err);
  }
  if (status != GS_OK) gs_error_prefix(err, "external data '%s'", location);
  return status;
}

static gs_status external_extent(gs_onnx_source *source, const Onnx__Tensor *message, size_t needed,
                                 gs_file **out_file, gs_onnx_extent *out_extent, gs_error *err) {
  const char *location = gs_onnx_lookup(message->external, message->n_external, "location");
  const char *offset_text = gs_onnx_lookup(message->external, message->n_external, "offset");
  const char *length_text = gs_onnx_lookup(message->external, message->n_external, "length");
  int64_t offset = 0, length = 0;
  if (!location || (offset_text && !gs_parse_integer(offset_text, &offset)) ||
      (length_text && !gs_parse_integer(length_text, &length)) || offset < 0 || length < 0)
    return gs_fail(err, GS_INVALID_ARGUMENT, "its external data has no valid location, offset and length");
  GS_TRY(external_file(source, location, out_file, err));
  *out_extent = (gs_onnx_extent){(size_t)offset, length ? (size_t)length : needed};  // 0 is as if not given
  if (out_extent->offset + out_extent->size > (*out_file)->size)
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "external data '%s' is truncated: it has %zu bytes, and needs %zu", location,
                   (*out_file)->size, out_extent->offset + out_extent->size);
  return GS_OK;
}

// The packed bytes are at the front of the tensor's own memory.
static void spread_to_bytes(gs_tensor *tensor) {
  uint8_t *bytes = tensor->data;
  if (gs_dtype_table[tensor->dtype].bits < 8) gs_unpack(tensor->dtype, bytes, bytes, tensor->count);
  for (size_t i = 0; tensor->dtype == GS_BOOL && i < tensor->count; i++) bytes[i] = bytes[i] != 0;
}

static gs_status from_bytes(gs_file *file, gs_onnx_extent extent, gs_dtype dtype, const gs_shape *shape,
                            gs_tensor **out_tensor, gs_error *err) {
  const uint8_t *bytes = file->bytes + extent.offset;
  if (dtype != GS_BOOL && gs_dtype_table[dtype].bits >= 8 && (uintptr_t)bytes % gs_dtype_size(dtype) == 0) {
    GS_TRY(gs_tensor_wrap(dtype, shape, bytes, gs_file_release, file, out_tensor, err));
    gs_file_retain(file);
    return GS_OK;
  }
  GS_TRY(gs_tensor_create(NULL, dtype, shape, out_tensor, err));
  gs_file_move_out((*out_tensor)->data, bytes, extent.size);
  spread_to_bytes(*out_tensor);
  return GS_OK;
}

static gs_status from_list(const Onnx__Tensor *m, gs_dtype dtype, const gs_shape *shape, size_t needed,
                           gs_tensor **out_tensor, gs_error *err) {
  struct list {
    const void *items;
    size_t count;
    gs_dtype dtype;
  } list = {m->int32s, m->n_int32s, GS_INT32};
  if (dtype == GS_FLOAT32) list = (struct list){m->floats, m->n_floats, GS_FLOAT32};
  if (dtype == GS_FLOAT64) list = (struct list){m->doubles, m->n_doubles, GS_FLOAT64};
  if (dtype == GS_INT64) list = (struct list){m->int64s, m->n_int64s, GS_INT64};
  if (dtype == GS_UINT32 || dtype == GS_UINT64) list = (struct list){m->uint64s, m->n_uint64s, GS_UINT64};
  size_t size = gs_dtype_size(dtype);
  if (list.count * size != needed)
    return gs_fail(err, GS_INVALID_ARGUMENT, "%s%s needs %zu values, and it has %zu", gs_dtype_name(dtype),
                   gs_shape_format(shape).text, needed / size, list.count);
  GS_TRY(gs_tensor_create(NULL, dtype, shape, out_tensor, err));
  gs_convert(size == 1   ? GS_UINT8
             : size == 2 ? GS_UINT16
                         : dtype,
             (*out_tensor)->data, list.dtype, list.items, list.count);
  spread_to_bytes(*out_tensor);
  return GS_OK;
}

static gs_status read_dense(gs_onnx_source *source, const Onnx__Tensor *message, gs_tensor **out_tensor,
                            gs_error *err) {
  gs_dtype dtype = gs_dtype_from_onnx(message->dtype);
  if (!dtype) return gs_fail(err, GS_INVALID_ARGUMENT, "its element type, %d, is unknown", message->dtype);
  if (!gs_dtype_in(dtype, GS_ELEMENTS))
    return gs_fail(err, GS_UNIMPLEMENTED, "%s tensors are not supported", gs_dtype_name(dtype));
  gs_shape shape;
  size_t count;
  GS_TRY(gs_shape_init(&shape, message->dims, message->n_dims, err));
  GS_TRY(gs_shape_count(&shape, &count, err));
  size_t needed = (count * gs_dtype_table[dtype].bits + 7) / 8;
  // An empty tensor's file is often not written at all.
  if (message->is_external ? !needed : !message->has_raw)
    return from_list(message, dtype, &shape, needed, out_tensor, err);

  gs_file *file = source->file;
  gs_onnx_extent extent;
  if (message->is_external)
    GS_TRY(external_extent(source, message, needed, &file, &extent, err));
  else
    memcpy(&extent, message->raw.data, sizeof extent);
  if (extent.size != needed)
    return gs_fail(err, GS_INVALID_ARGUMENT, "%s%s needs %zu bytes, and it has %zu", gs_dtype_name(dtype),
                   gs_shape_format(&shape).text, needed, extent.size);
  return from_bytes(file, extent, dtype, &shape, out_tensor, err);
}

static gs_status keep(gs_onnx_source *source, const void *message, gs_tensor *tensor, gs_error *err) {
  if (gs_map_put_id(&source->tensors, (uintptr_t)message, tensor)) return GS_OK;
  gs_tensor_release(tensor);
  return gs_out_of_memory(err);
}

gs_status gs_onnx_tensor(gs_onnx_source *source, const Onnx__Tensor *message, gs_tensor **out_tensor,
                         gs_error *err) {
  if ((*out_tensor = gs_map_get_id(&source->tensors, (uintptr_t)message))) return GS_OK;
  GS_TRY(read_dense(source, message, out_tensor, err));
  return keep(source, message, *out_tensor, err);
}

gs_status gs_onnx_packed_tensor(gs_onnx_source *source, const Onnx__Tensor *message, gs_tensor **out_tensor,
                                gs_error *err) {
  gs_dtype dtype = gs_dtype_from_onnx(message->dtype);
  gs_shape shape;
  if ((dtype != GS_INT4 && dtype != GS_UINT4) || gs_map_get_id(&source->tensors, (uintptr_t)message) ||
      gs_shape_init(&shape, message->dims, message->n_dims, err) != GS_OK || !shape.rank ||
      shape.dims[shape.rank - 1] % 2)
    return gs_onnx_tensor(source, message, out_tensor, err);
  shape.dims[shape.rank - 1] /= 2;
  Onnx__Tensor bytes = *message;
  bytes.dtype = GS_UINT8;
  bytes.dims = shape.dims;
  if (read_dense(source, &bytes, out_tensor, err) != GS_OK)
    return gs_onnx_tensor(source, message, out_tensor, err);  // which says why, in the file's own terms
  (*out_tensor)->packs = dtype;
  return keep(source, message, *out_tensor, err);
}

static gs_status scatter(gs_tensor *dense, const gs_tensor *values, const gs_tensor *indices, gs_error *err) {
  gs_shape limits = indices->shape.rank == 2 ? dense->shape : *GS_SHAPE((int64_t)dense->count);
  if (indices->dtype != GS_INT64 || indices->count != values->count * limits.rank)
    return gs_fail(err, GS_INVALID_ARGUMENT, "its sparse indices do not fit its values");
  size_t size = gs_dtype_size(dense->dtype);
  memset(dense->data, 0, gs_tensor_bytes(dense));
  const int64_t *index = indices->data;
  for (size_t i = 0; i < values->count; i++) {
    size_t offset = 0;
    for (size_t axis = 0; axis < limits.rank; axis++, index++) {
      if (*index < 0 || *index >= limits.dims[axis])
        return gs_fail(err, GS_INVALID_ARGUMENT, "its sparse index %" PRId64 " is out of range", *index);
      offset = offset * (size_t)limits.dims[axis] + (size_t)*index;
    }
    memcpy((char *)dense->data + offset * size, (char *)values->data + i * size, size);
  }
  return GS_OK;
}

gs_status gs_onnx_sparse_tensor(gs_onnx_source *source, const Onnx__SparseTensor *message,
                                gs_tensor **out_tensor, gs_error *err) {
  if ((*out_tensor = gs_map_get_id(&source->tensors, (uintptr_t)message))) return GS_OK;
  if (!message->values || !message->indices)
    return gs_fail(err, GS_INVALID_ARGUMENT, "it lacks values or indices");
  gs_tensor *values, *indices;
  gs_shape shape;
  GS_TRY(gs_onnx_tensor(source, message->values, &values, err));
  GS_TRY(gs_onnx_tensor(source, message->indices, &indices, err));
  GS_TRY(gs_shape_init(&shape, message->dims, message->n_dims, err));
  GS_TRY(gs_tensor_create(NULL, values->dtype, &shape, out_tensor, err));
  GS_TRY(keep(source, message, *out_tensor, err));
  return scatter(*out_tensor, values, indices, err);
}

static gs_status read_sequence(gs_onnx_source *source, const Onnx__Container *message, gs_tensor **out_tensor,
                               gs_error *err) {
  GS_TRY(gs_tensor_create(NULL, GS_SEQUENCE, GS_SHAPE((int64_t)message->n_tensors), out_tensor, err));
  for (size_t i = 0; i < message->n_tensors; i++)
    GS_TRY(read_dense(source, message->tensors[i], (gs_tensor **)(*out_tensor)->data + i, err));
  return GS_OK;
}

static gs_status read_value(gs_onnx_source *source, const gs_type *type, gs_tensor **out_tensor,
                            gs_error *err) {
  if (!type->sequence && !type->optional) return read_dense(source, source->message, out_tensor, err);
  const Onnx__Container *container = source->message;
  if (!type->optional) return read_sequence(source, container, out_tensor, err);
  if (container->n_sequences) return read_sequence(source, container->sequences[0], out_tensor, err);
  if (container->n_tensors) return read_dense(source, container->tensors[0], out_tensor, err);
  return gs_tensor_create(NULL, GS_ABSENT, GS_SHAPE(0), out_tensor, err);
}

gs_status gs_onnx_load_value(const char *path, const gs_type *type, gs_tensor **out_tensor, gs_error *err) {
  gs_onnx_source source;
  *out_tensor = NULL;
  gs_status status = gs_onnx_source_open(
      &source, path, NULL,
      type->sequence || type->optional ? &onnx__container__descriptor : &onnx__tensor__descriptor, err);
  if (status == GS_OK) status = read_value(&source, type, out_tensor, err);
  gs_onnx_source_close(&source);
  if (status != GS_OK) {
    gs_tensor_replace(out_tensor, NULL);
    gs_error_prefix(err, "%s", path);
  }
  return status;
}
