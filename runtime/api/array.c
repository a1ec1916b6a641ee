#include <string.h>

#include "api/session.h"
#include "exec/device.h"

gs_status gs_read_kind(const char *name, gs_kind *out_kind) {
  for (*out_kind = 0; *out_kind < GS_KIND_LIMIT; ++*out_kind)
    if (!strcmp(gs_kind_names[*out_kind], name ? name : "activation")) return GS_OK;
  return gs_fail(gs_api_error(), GS_INVALID_ARGUMENT, "'%s' is not input, activation, parameter or gradient",
                 name);
}

gs_status gs_read_type(const char *dtype, size_t rank, const int64_t *dims, gs_dtype *out_dtype,
                       gs_shape *out_shape) {
  *out_dtype = gs_dtype_from_name(dtype ? dtype : "");
  if (!gs_dtype_in(*out_dtype, GS_ELEMENTS))
    return gs_fail(gs_api_error(), GS_INVALID_ARGUMENT, "'%s' is not an element type, such as float32",
                   dtype ? dtype : "");
  if (rank && !dims) return gs_fail(gs_api_error(), GS_INVALID_ARGUMENT, "a rank of %zu needs a shape", rank);
  return gs_shape_init(out_shape, dims, rank, gs_api_error());
}

gs_status gs_tensor_of(gs_view view, bool is_lent, gs_tensor **out_tensor) {
  gs_error *err = gs_api_error();
  gs_dtype dtype;
  gs_shape shape;
  size_t count;
  GS_TRY(gs_read_type(view.dtype, view.rank, view.shape, &dtype, &shape));
  GS_TRY(gs_shape_count(&shape, &count, err));
  if (count && !view.data)
    return gs_fail(err, GS_INVALID_ARGUMENT, "a tensor of shape %s has no data",
                   gs_shape_format(&shape).text);
  if (is_lent && (uintptr_t)view.data % gs_dtype_size(dtype) == 0)
    return gs_tensor_wrap(dtype, &shape, view.data, NULL, NULL, out_tensor, err);
  return gs_tensor_from(dtype, &shape, view.data, out_tensor, err);
}

gs_view gs_view_of(const gs_tensor *tensor) {
  return (gs_view){gs_dtype_name(tensor->dtype), tensor->shape.rank, tensor->shape.dims,
                   gs_tensor_has_elements(tensor) ? tensor->data : NULL};
}

gs_array *gs_array_of(gs_traced_tensor operand) {
  size_t name_size = operand.name ? strlen(operand.name) + 1 : 0;
  gs_array *array = malloc(sizeof *array + name_size);
  if (!array) {
    (void)gs_out_of_memory(gs_api_error());
    return NULL;
  }
  if (operand.name) operand.name = memcpy(array->name, operand.name, name_size);
  gs_tensor_retain(operand.tensor);
  array->operand = operand;
  return array;
}

gs_array *gs_array_create(const char *name, const char *kind, gs_view view) {
  gs_traced_tensor operand = {.name = name};
  if (gs_read_kind(kind, &operand.kind) != GS_OK || gs_tensor_of(view, false, &operand.tensor) != GS_OK)
    return NULL;
  gs_array *array = gs_array_of(operand);
  gs_tensor_release(operand.tensor);
  return array;
}

void gs_array_free(gs_array *array) {
  if (array) gs_tensor_release(array->operand.tensor);
  free(array);
}

gs_view gs_array_view(const gs_array *array) {
  gs_device_fetch(array->operand.tensor);
  return gs_view_of(array->operand.tensor);
}
