#include "exec/fit.h"

#include <math.h>

#include "tensor/convert.h"

static bool fits(const gs_type *type, gs_dtype dtype, const gs_shape *shape) {
  if (dtype == GS_ABSENT) return type->optional;
  if (dtype == GS_SEQUENCE || type->sequence) return dtype == GS_SEQUENCE && (type->sequence || !type->dtype);
  if ((type->dtype && type->dtype != dtype) || (type->has_shape && type->rank != shape->rank)) return false;
  for (size_t axis = 0; type->has_shape && axis < type->rank; axis++)
    if (type->dims[axis] >= 0 && type->dims[axis] != shape->dims[axis]) return false;
  return true;
}

gs_status gs_input_check(const gs_value *input, gs_dtype dtype, const gs_shape *shape, gs_error *err) {
  if (fits(&input->type, dtype, shape)) return GS_OK;
  return gs_fail(err, GS_INVALID_ARGUMENT, "input '%s' is %s%s, but the model expects %s", input->name,
                 gs_dtype_name(dtype), gs_shape_format(shape).text, gs_type_format(&input->type).text);
}

// Gives the count if every element came through.
static size_t first_lost(const gs_tensor *before, const gs_tensor *after) {
  enum { BLOCK = 1024 };
  double old[BLOCK], fresh[BLOCK];
  bool may_round = gs_dtype_is_float(after->dtype);
  for (size_t start = 0; start < before->count; start += BLOCK) {
    size_t count = GS_MIN(before->count - start, BLOCK);
    gs_convert(GS_FLOAT64, old, before->dtype, (char *)before->data + start * gs_dtype_size(before->dtype),
               count);
    gs_convert(GS_FLOAT64, fresh, after->dtype, (char *)after->data + start * gs_dtype_size(after->dtype),
               count);
    for (size_t i = 0; i < count; i++)
      if (may_round ? isfinite(old[i]) && !isfinite(fresh[i]) : old[i] != fresh[i]) return start + i;
  }
  return before->count;
}

gs_status gs_input_convert(const gs_value *input, gs_tensor **tensor, gs_error *err) {
  gs_tensor *before = *tensor, *after;
  if (!input->type.dtype || input->type.dtype == before->dtype) return GS_OK;
  GS_TRY(gs_tensor_cast(NULL, before, input->type.dtype, &after, err));
  size_t lost = first_lost(before, after);
  if (lost == before->count) {
    gs_tensor_replace(tensor, after);
    return GS_OK;
  }
  gs_tensor_release(after);
  gs_shape index = before->shape;
  gs_shape_unravel(&before->shape, lost, index.dims);
  return gs_fail(err, GS_INVALID_ARGUMENT,
                 "input '%s' is %s, and its element %s, %s, does not fit the %s that the model expects",
                 input->name, gs_dtype_name(before->dtype), gs_shape_format(&index).text,
                 gs_element_format(before->dtype, before->data, lost).text, gs_dtype_name(input->type.dtype));
}
