#include "tensor/slice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void copy_row(char *out, const char *in, size_t size, int64_t count, int64_t stride) {
#define COPY_EACH(bytes)              \
  for (int64_t i = 0; i < count; i++) \
  memcpy(out + i * (int64_t)(bytes), in + i * stride * (int64_t)(bytes), bytes)
  if (stride == 1) {
    memcpy(out, in, (size_t)count * size);
    return;
  }
  switch (size) {  // a constant size makes each copy one instruction
  case 1: COPY_EACH(1); break;
  case 2: COPY_EACH(2); break;
  case 4: COPY_EACH(4); break;
  case 8: COPY_EACH(8); break;
  default: COPY_EACH(size);
  }
#undef COPY_EACH
}

void gs_copy_strided(void *out, const void *in, size_t element_size, const gs_shape *shape,
                     const int64_t *strides) {
  size_t count = gs_shape_span(shape, 0, shape->rank), outer = shape->rank;
  // The row is the longest run of last axes that one stride can walk.
  int64_t row = 1, row_stride = 1;
  for (; outer && (row == 1 || shape->dims[outer - 1] == 1 || strides[outer - 1] == row * row_stride);
       outer--) {
    if (row == 1) row_stride = strides[outer - 1];
    row *= shape->dims[outer - 1];
  }
  int64_t index[GS_MAX_RANK] = {0}, offset = 0;
  for (size_t done = 0; done < count; done += (size_t)row) {
    copy_row((char *)out + done * element_size, (const char *)in + offset * (int64_t)element_size,
             element_size, row, row_stride);
    for (size_t axis = outer; axis--;) {
      offset += strides[axis];
      if (++index[axis] < shape->dims[axis]) break;
      offset -= strides[axis] * shape->dims[axis];
      index[axis] = 0;
    }
  }
}

typedef struct term {
  enum { INDEX, RANGE, ELLIPSIS } form;
  bool has_start, has_end;
  int64_t start, end, step;
} term;

typedef struct terms {
  term items[GS_MAX_RANK + 2];
  size_t count;
} terms;

// Takes `token`, and any spaces around it.
static bool take(const char **at, const char *token) {
  *at += strspn(*at, " \t");
  if (strncmp(*at, token, strlen(token)) != 0) return false;
  *at += strlen(token);
  *at += strspn(*at, " \t");
  return true;
}

static bool take_number(const char **at, int64_t *out) {
  char *end;
  int64_t number = strtoll(*at, &end, 10);
  if (end == *at) return false;
  *out = GS_MAX(GS_MIN(number, INT64_MAX / 2), INT64_MIN / 2);
  *at = end;
  return true;
}

static bool take_term(const char **at, term *t) {
  *t = (term){.form = ELLIPSIS, .step = 1};
  if (take(at, "...")) return true;
  t->has_start = take_number(at, &t->start);
  t->form = take(at, ":") ? RANGE : INDEX;
  if (t->form == INDEX) return t->has_start;
  t->has_end = take_number(at, &t->end);
  if (take(at, ":")) take_number(at, &t->step);
  return t->step != 0;
}

static bool parse(const char *at, terms *out) {
  bool bracketed = take(&at, "[");
  for (out->count = 0; *at && *at != ']';) {
    if (out->count == GS_COUNT(out->items) || !take_term(&at, &out->items[out->count++])) return false;
    if (!take(&at, ",")) break;
  }
  return take(&at, "]") == bracketed && !*at;
}

static int64_t bound(int64_t position, int64_t dim, int64_t step) {
  if (position < 0) position += dim;
  return step > 0 ? GS_MIN(GS_MAX(position, 0), dim) : GS_MIN(GS_MAX(position, -1), dim - 1);
}

typedef struct selection {
  int64_t offset, strides[GS_MAX_RANK];
  gs_shape shape;
} selection;

static gs_status select_axis(selection *s, const term *t, size_t axis, int64_t dim, int64_t stride,
                             gs_error *err) {
  if (t->form == INDEX) {
    if (t->start < -dim || t->start >= dim)
      return gs_fail(err, GS_OUT_OF_RANGE, "index %" PRId64 " is outside axis %zu, whose size is %" PRId64,
                     t->start, axis, dim);
    s->offset += (t->start < 0 ? t->start + dim : t->start) * stride;
    return GS_OK;
  }
  int64_t start = t->has_start ? bound(t->start, dim, t->step) : t->step > 0 ? 0 : dim - 1;
  int64_t end = t->has_end ? bound(t->end, dim, t->step) : t->step > 0 ? dim : -1;
  int64_t distance = t->step > 0 ? end - start : start - end;
  int64_t length = distance > 0 ? (distance - 1) / llabs(t->step) + 1 : 0;
  if (length) s->offset += start * stride;
  s->strides[s->shape.rank] = length > 1 ? t->step * stride : 0;
  s->shape.dims[s->shape.rank++] = length;
  return GS_OK;
}

static gs_status select_all(const gs_shape *shape, const term *list, size_t count, selection *out,
                            gs_error *err) {
  size_t ellipses = 0;
  for (size_t i = 0; i < count; i++) ellipses += list[i].form == ELLIPSIS;
  if (ellipses > 1) return gs_fail(err, GS_INVALID_ARGUMENT, "a slice can have only one '...'");
  if (count - ellipses > shape->rank)
    return gs_fail(err, GS_OUT_OF_RANGE, "%zu indices are too many for the shape %s", count - ellipses,
                   gs_shape_format(shape).text);
  static const term everything = {.form = RANGE, .step = 1};
  int64_t strides[GS_MAX_RANK];
  gs_shape_strides(shape, strides);
  for (size_t axis = 0, next = 0; axis < shape->rank; axis++) {
    if (next < count && list[next].form == ELLIPSIS && count - next - 1 == shape->rank - axis) next++;
    const term *t = next < count && list[next].form != ELLIPSIS ? &list[next++] : &everything;
    GS_TRY(select_axis(out, t, axis, shape->dims[axis], strides[axis], err));
  }
  return GS_OK;
}

static bool lies_in_one_piece(const selection *s) {
  int64_t dense[GS_MAX_RANK];
  gs_shape_strides(&s->shape, dense);
  for (size_t axis = 0; axis < s->shape.rank; axis++)
    if (s->shape.dims[axis] != 1 && (s->strides[axis] != dense[axis] || !s->shape.dims[axis])) return false;
  return true;
}

static gs_status slice(gs_tensor *tensor, const term *list, size_t count, gs_tensor **out_tensor,
                       gs_error *err) {
  if (!count) {
    *out_tensor = gs_tensor_retain(tensor);
    return GS_OK;
  }
  selection s = {0};
  if (!gs_tensor_has_elements(tensor)) {
    if (tensor->dtype != GS_SEQUENCE)
      return gs_fail(err, GS_INVALID_ARGUMENT, "an empty optional has no parts");
    if (list->form != INDEX)
      return gs_fail(err, GS_INVALID_ARGUMENT, "a sequence's first index picks one tensor");
    GS_TRY(select_all(&tensor->shape, list, 1, &s, err));
    return slice(((gs_tensor **)tensor->data)[s.offset], list + 1, count - 1, out_tensor, err);
  }
  GS_TRY(select_all(&tensor->shape, list, count, &s, err));
  if (lies_in_one_piece(&s)) return gs_tensor_view(tensor, (size_t)s.offset, &s.shape, out_tensor, err);
  GS_TRY(gs_tensor_create(NULL, tensor->dtype, &s.shape, out_tensor, err));
  size_t size = gs_dtype_size(tensor->dtype);
  if ((*out_tensor)->count)
    gs_copy_strided((*out_tensor)->data, (char *)tensor->data + (size_t)s.offset * size, size, &s.shape,
                    s.strides);
  return GS_OK;
}

gs_status gs_tensor_slice(gs_tensor *tensor, const char *notation, gs_tensor **out_tensor, gs_error *err) {
  terms list;
  if (!parse(notation, &list))
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "cannot read the slice '%s'; write it as numpy does, such as '0,:4' or '...,::2'",
                   notation);
  return slice(tensor, list.items, list.count, out_tensor, err);
}
