#include <stdarg.h>
#include <stdio.h>

#include "ops/kernel.h"
#include "ops/signature.h"

void gs_call_fail(gs_call *call, gs_status status, const char *format, ...) {
  if (call->failure) return;
  call->failure = status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(call->err->message, sizeof call->err->message, format, arguments);
  va_end(arguments);
}

gs_integers gs_argument_integers(gs_call *call, size_t input, const char *name) {
  gs_tensor *tensor = gs_input(call, input);
  if (!tensor) {
    static const int64_t empty[1];
    const gs_attribute *list = name ? gs_attribute_find(call->node, name, GS_ATTRIBUTE_INTS) : NULL;
    return list ? (gs_integers){list->count ? list->ints : empty, list->count} : (gs_integers){0};
  }
  if (!gs_dtype_in(tensor->dtype, GS_INTEGERS)) {
    (void)gs_refuse(call, "input %zu is %s, and must hold integers", input, gs_dtype_name(tensor->dtype));
    return (gs_integers){0};
  }
  tensor = gs_as(call, tensor, GS_INT64);
  return (gs_integers){tensor->data, tensor->count};
}

static bool is_one_number(gs_call *call, size_t input) {
  const gs_tensor *tensor = call->inputs[input];
  if (tensor->count == 1 && gs_tensor_has_elements(tensor)) return true;
  (void)gs_refuse(call, "input %zu has shape %s, and must be one number", input, GS_SHAPE_OF(tensor));
  return false;
}

int64_t gs_argument_integer(gs_call *call, size_t input, const char *name, int64_t otherwise) {
  const gs_tensor *tensor = gs_input(call, input);
  if (!tensor) return name ? gs_attribute_int(call->node, name, otherwise) : otherwise;
  int64_t value = 0;
  if (is_one_number(call, input)) gs_convert(GS_INT64, &value, tensor->dtype, tensor->data, 1);
  return value;
}

double gs_argument_number(gs_call *call, size_t input, const char *name, double otherwise) {
  const gs_tensor *tensor = gs_input(call, input);
  if (!tensor) return name ? gs_attribute_float(call->node, name, (float)otherwise) : otherwise;
  return is_one_number(call, input) ? gs_element_get(tensor->dtype, tensor->data, 0) : 0;
}

gs_shape gs_argument_shape(gs_call *call, size_t input, const char *name) {
  gs_integers dims = gs_argument_integers(call, input, name);
  if (!dims.items) (void)gs_refuse(call, "it has no shape");
  gs_shape shape = {0};
  gs_shape_append(call, &shape, dims.items, dims.count);
  return shape;
}

int64_t gs_argument_size(gs_call *call, size_t input, const char *name, int64_t otherwise) {
  int64_t size = gs_argument_integer(call, input, name, otherwise);
  if (size >= 1 && size <= INT32_MAX) return size;
  (void)gs_refuse(call, "%s is %" PRId64 ", and must be from 1 to %d", name, size, INT32_MAX);
  return 1;
}

int gs_argument_choice(gs_call *call, const char *name) {
  const char *value = gs_attribute_string(call->node, name, NULL);
  int place = value ? gs_signature_choice(call->op, call->node->opset, name, value) : 0;
  if (place < 0) (void)gs_refuse(call, "attribute '%s' cannot be '%s'", name, value);
  return GS_MAX(place, 0);
}

gs_tensor *gs_in_precision(gs_call *call, gs_tensor *tensor, const char *name) {
  bool is_double = gs_argument_dtype(call, name, GS_FLOAT32, GS_FLOATS) == GS_FLOAT64;
  return is_double ? gs_as(call, tensor, GS_FLOAT64) : tensor;
}

gs_dtype gs_argument_dtype(gs_call *call, const char *name, gs_dtype otherwise, gs_dtypes allowed) {
  int64_t number = gs_attribute_int(call->node, name, 0);
  gs_dtype dtype = number ? gs_dtype_from_onnx(number) : otherwise;
  if (gs_dtype_in(dtype, allowed)) return dtype;
  if (dtype)
    (void)gs_lack(call, "attribute '%s' asks for %s, which is not supported", name, gs_dtype_name(dtype));
  else
    (void)gs_refuse(call, "attribute '%s' does not name a type", name);
  return GS_FLOAT32;
}

size_t gs_axis(gs_call *call, int64_t axis, size_t rank) {
  if (axis >= -(int64_t)rank && axis < (int64_t)rank) return (size_t)(axis < 0 ? axis + (int64_t)rank : axis);
  (void)gs_refuse(call, "axis %" PRId64 " is out of range for rank %zu", axis, rank);
  return 0;
}

size_t gs_argument_axis(gs_call *call, int64_t otherwise, size_t rank) {
  return gs_axis(call, gs_attribute_int(call->node, "axis", otherwise), rank);
}

gs_axes gs_axes_of(gs_call *call, gs_integers list, size_t rank) {
  gs_axes axes = 0;
  GS_EACH (item, list) {
    size_t axis = gs_axis(call, *item, rank);
    if (axes >> axis & 1) (void)gs_refuse(call, "axis %zu is given twice", axis);
    axes |= 1u << axis;
  }
  return call->failure ? 0 : axes;
}

size_t gs_index(gs_call *call, int64_t index, int64_t size) {
  if (index >= -size && index < size) return (size_t)(index < 0 ? index + size : index);
  (void)gs_refuse(call, "index %" PRId64 " is out of range for size %" PRId64, index, size);
  return 0;
}

static int64_t too_large(gs_call *call) {
  (void)gs_refuse(call, "a size is too large");
  return 0;
}

int64_t gs_plus(gs_call *call, int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? too_large(call) : sum;
}

int64_t gs_times(gs_call *call, int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? too_large(call) : product;
}

int64_t gs_whole(gs_call *call, double number) {
  if (isnan(number)) (void)gs_refuse(call, "a size is NaN");
  return fabs(number) < 0x1p53 ? (int64_t)number : too_large(call);
}

void gs_shape_append(gs_call *call, gs_shape *shape, const int64_t *dims, size_t count) {
  if (count > GS_MAX_RANK - shape->rank) {
    (void)gs_lack(call, "rank %zu is above the limit of %d", shape->rank + count, GS_MAX_RANK);
    return;
  }
  for (size_t i = 0; i < count; i++) shape->dims[shape->rank++] = dims[i];
}

gs_shape gs_shape_with_axis(gs_call *call, const gs_shape *shape, size_t axis, int64_t size) {
  gs_shape result = *shape;
  result.rank = axis;
  gs_shape_append(call, &result, &size, 1);
  gs_shape_append(call, &result, shape->dims + axis, shape->rank - axis);
  return result;
}
