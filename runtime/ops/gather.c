// Operators that read or write at places which a tensor gives. Each first turns those places into checked
// offsets, and only then moves elements.
#include "ops/kernel.h"
#include "ops/table.h"

// Slices of `length` elements of input 0, each starting at `length` times its number.
typedef struct places {
  gs_integers slices;
  int64_t length;
  gs_shape shape;  // of all the slices together
} places;

static gs_status element_places(gs_call *call, places *out) {
  const gs_tensor *data = call->inputs[0], *indices = call->inputs[1];
  size_t rank = data->shape.rank, along = gs_argument_axis(call, 0, rank);
  gs_integers given = gs_argument_integers(call, 1, NULL);
  bool fits = indices->shape.rank == rank;
  for (size_t axis = 0; fits && axis < rank; axis++)
    fits = axis == along || indices->shape.dims[axis] <= data->shape.dims[axis];
  int64_t *offsets = gs_scratch(call, given.count, sizeof *offsets), strides[GS_MAX_RANK],
          index[GS_MAX_RANK] = {0};
  GS_REQUIRE(call, fits, "indices of shape %s do not fit data of shape %s", GS_SHAPE_OF(indices),
             GS_SHAPE_OF(data));
  gs_shape_strides(&data->shape, strides);
  for (size_t i = 0; i < given.count; i++) {
    int64_t picked = (int64_t)gs_index(call, given.items[i], data->shape.dims[along]);
    for (size_t axis = 0; axis < rank; axis++)
      offsets[i] += strides[axis] * (axis == along ? picked : index[axis]);
    for (size_t axis = rank; axis-- && ++index[axis] == indices->shape.dims[axis];) index[axis] = 0;
  }
  *out = (places){{offsets, given.count}, 1, indices->shape};
  return call->failure;
}

static gs_status tuple_places(gs_call *call, places *out) {
  const gs_shape *data = &call->inputs[0]->shape, *indices = &call->inputs[1]->shape;
  gs_integers given = gs_argument_integers(call, 1, NULL);
  size_t batch = (size_t)gs_attribute_int(call->node, "batch_dims", 0);
  size_t depth = indices->rank ? (size_t)indices->dims[indices->rank - 1] : 0;
  GS_REQUIRE(call,
             batch < indices->rank && batch + depth <= data->rank &&
                 !memcmp(data->dims, indices->dims, batch * sizeof(int64_t)),
             "indices of shape %s do not fit data of shape %s", gs_shape_format(indices).text,
             gs_shape_format(data).text);
  size_t count = gs_shape_span(indices, 0, indices->rank - 1),
         per_batch = gs_shape_span(indices, batch, indices->rank - 1);
  int64_t *slices = gs_scratch(call, count, sizeof *slices);
  for (size_t i = 0; i < count && !call->failure; i++) {
    slices[i] = (int64_t)(i / per_batch);
    for (size_t k = 0; k < depth; k++)
      slices[i] = slices[i] * data->dims[batch + k] +
                  (int64_t)gs_index(call, given.items[i * depth + k], data->dims[batch + k]);
  }
  *out = (places){{slices, count}, (int64_t)gs_shape_span(data, batch + depth, data->rank), *indices};
  out->shape.rank--;
  gs_shape_append(call, &out->shape, data->dims + batch + depth, data->rank - batch - depth);
  return call->failure;
}

// Where TensorScatter writes a cache's new rows.
static gs_status cache_places(gs_call *call, places *out) {
  const gs_shape *cache = &call->inputs[0]->shape, *update = &call->inputs[1]->shape;
  size_t axis = gs_argument_axis(call, -2, cache->rank);
  bool circular = gs_argument_choice(call, "mode");
  gs_integers starts = gs_argument_integers(call, 2, NULL);
  GS_REQUIRE(call,
             axis > 0 && update->rank == cache->rank && update->dims[axis] <= cache->dims[axis] &&
                 (!starts.items || (int64_t)starts.count == cache->dims[0]),
             "the update and its indices do not fit a cache of shape %s", gs_shape_format(cache).text);
  int64_t capacity = cache->dims[axis], rows = update->dims[axis];
  size_t count = gs_shape_span(cache, 0, axis) * (size_t)rows;
  int64_t *slices = gs_scratch(call, count, sizeof *slices),
          per_batch = (int64_t)gs_shape_span(cache, 1, axis);
  for (int64_t i = 0; i < (int64_t)count && !call->failure; i++) {
    int64_t row = gs_plus(call, starts.items ? starts.items[i / rows / per_batch] : 0, i % rows);
    slices[i] = i / rows * capacity + (int64_t)gs_index(call, circular ? row % capacity : row, capacity);
  }
  *out = (places){{slices, count}, (int64_t)gs_shape_span(cache, axis + 1, cache->rank), *cache};
  out->shape.dims[axis] = rows;
  return call->failure;
}

static gs_status reversed_places(gs_call *call, places *out) {
  const gs_shape *shape = &call->inputs[0]->shape;
  gs_integers lengths = gs_argument_integers(call, 1, NULL);
  int64_t time = gs_attribute_int(call->node, "time_axis", 0),
          batch = gs_attribute_int(call->node, "batch_axis", 1);
  GS_REQUIRE(call,
             shape->rank >= 2 && (time == 0 || time == 1) && batch == 1 - time &&
                 (int64_t)lengths.count == shape->dims[batch],
             "there must be a length for each sequence of %s", gs_shape_format(shape).text);
  size_t count = gs_shape_span(shape, 0, 2);
  int64_t *slices = gs_scratch(call, count, sizeof *slices);
  for (int64_t i = 0; i < (int64_t)count; i++) {
    GS_TRY(call->failure);
    int64_t index[] = {i / shape->dims[1], i % shape->dims[1]}, length = lengths.items[index[batch]];
    GS_REQUIRE(call, length >= 0 && length <= shape->dims[time], "length %" PRId64 " is out of range",
               length);
    if (index[time] < length) index[time] = length - 1 - index[time];
    slices[i] = index[0] * shape->dims[1] + index[1];
  }
  *out = (places){{slices, count}, (int64_t)gs_shape_span(shape, 2, shape->rank), *shape};
  return call->failure;
}

typedef struct addressing {
  gs_status (*find)(gs_call *call, places *out);
  size_t updates;  // which input holds them
} addressing;

static gs_status run_gather_at(gs_call *call) {
  gs_tensor *data = call->inputs[0];
  places at;
  GS_TRY(((const addressing *)call->op->detail)->find(call, &at));
  gs_tensor *slices = gs_view(call, data, GS_SHAPE((int64_t)data->count / GS_MAX(at.length, 1), at.length));
  return gs_give(call, 0, gs_view(call, gs_take(call, slices, 0, at.slices, NULL), &at.shape));
}

typedef enum combining { REPLACE, ADD, MULTIPLY, MAX, MIN } combining;

static combining combining_of(gs_call *call) { return (combining)gs_argument_choice(call, "reduction"); }

static void combine_floats(combining how, double *into, double value) {
  if (how == ADD || how == MULTIPLY)
    *into = how == ADD ? *into + value : *into * value;
  else if (isnan(value) || (how == MAX ? value > *into : value < *into))
    *into = value;
}

static void combine_integers(combining how, bool is_signed, uint64_t *into, uint64_t value) {
  if (how == ADD || how == MULTIPLY)
    *into = how == ADD ? *into + value : *into * value;
  else if ((is_signed ? (int64_t)value > (int64_t)*into : value > *into) == (how == MAX))
    *into = value;
}

static gs_status run_scatter_at(gs_call *call) {
  const addressing *rule = call->op->detail;
  gs_tensor *data = call->inputs[0], *updates = call->inputs[rule->updates];
  combining how = combining_of(call);
  places at;
  GS_TRY(rule->find(call, &at));
  GS_REQUIRE(call, updates->dtype == data->dtype && gs_shape_equal(&updates->shape, &at.shape),
             "the updates are %s%s, and must be %s%s", gs_dtype_name(updates->dtype), GS_SHAPE_OF(updates),
             gs_dtype_name(data->dtype), gs_shape_format(&at.shape).text);
  gs_dtype dtype = how == REPLACE                   ? data->dtype
                   : gs_dtype_is_float(data->dtype) ? GS_FLOAT64
                                                    : gs_working_dtype(data->dtype);
  updates = gs_as(call, updates, dtype);
  GS_TRY(gs_output_in(call, dtype, &data->shape));
  const gs_tensor *y = call->outputs[0];
  gs_convert(dtype, y->data, data->dtype, data->data, data->count);
  size_t length = (size_t)at.length;
  for (size_t i = 0; i < at.slices.count; i++) {
    void *into = gs_at(y, (size_t)at.slices.items[i] * length), *from = gs_at(updates, i * length);
    if (how == REPLACE) memcpy(into, from, length * gs_dtype_size(dtype));
    for (size_t k = 0; how != REPLACE && k < length; k++) {
      if (dtype == GS_FLOAT64)
        combine_floats(how, (double *)into + k, ((double *)from)[k]);
      else
        combine_integers(how, dtype == GS_INT64, (uint64_t *)into + k, ((uint64_t *)from)[k]);
    }
  }
  return GS_OK;
}

static gs_status run_gather(gs_call *call) {
  gs_tensor *data = call->inputs[0], *indices = call->inputs[1];
  size_t axis = gs_argument_axis(call, 0, data->shape.rank);
  gs_integers given = gs_argument_integers(call, 1, NULL);
  int64_t *checked = gs_scratch(call, given.count, sizeof *checked);
  GS_TRY(call->failure);
  for (size_t i = 0; i < given.count; i++)
    checked[i] = (int64_t)gs_index(call, given.items[i], data->shape.dims[axis]);
  gs_shape shape = data->shape;
  shape.rank = axis;
  gs_shape_append(call, &shape, indices->shape.dims, indices->shape.rank);
  gs_shape_append(call, &shape, data->shape.dims + axis + 1, data->shape.rank - axis - 1);
  return gs_give(call, 0,
                 gs_view(call, gs_take(call, data, axis, (gs_integers){checked, given.count}, NULL), &shape));
}

static gs_integers nonzero_offsets(gs_call *call, gs_tensor *tensor) {
  const bool *set = gs_as(call, tensor, GS_BOOL)->data;
  int64_t *offsets = gs_scratch(call, tensor->count, sizeof *offsets);
  size_t count = 0;
  for (size_t i = 0; i < tensor->count && !call->failure; i++)
    if (set[i]) offsets[count++] = (int64_t)i;
  return (gs_integers){offsets, count};
}

static gs_status run_compress(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  if (!gs_attribute_find(call->node, "axis", GS_ATTRIBUTE_INTS))
    x = gs_view(call, x, GS_SHAPE((int64_t)x->count));
  size_t axis = gs_argument_axis(call, 0, x->shape.rank);
  gs_integers kept = nonzero_offsets(call, call->inputs[1]);
  if (kept.count) gs_index(call, kept.items[kept.count - 1], x->shape.dims[axis]);
  return gs_give(call, 0, gs_take(call, x, axis, kept, NULL));
}

static gs_status run_non_zero(gs_call *call) {
  const gs_shape *shape = &call->inputs[0]->shape;
  gs_integers found = nonzero_offsets(call, call->inputs[0]);
  GS_TRY(gs_output(call, GS_INT64, GS_SHAPE((int64_t)shape->rank, (int64_t)found.count)));
  int64_t *y = call->outputs[0]->data, index[GS_MAX_RANK];
  for (size_t i = 0; i < found.count; i++) {
    gs_shape_unravel(shape, (size_t)found.items[i], index);
    for (size_t axis = 0; axis < shape->rank; axis++) y[axis * found.count + i] = index[axis];
  }
  return GS_OK;
}

static void from_gathered(gs_query *query) {
  gs_call *call = query->call;
  const gs_shape *data = &call->inputs[0]->shape;
  size_t axis = gs_argument_axis(call, 0, data->rank), inner = gs_shape_span(data, axis + 1, data->rank);
  gs_integers given = gs_argument_integers(call, 1, NULL);
  if (!given.count) return;
  size_t slice = query->offset / inner,
         picked = gs_index(call, given.items[slice % given.count], data->dims[axis]);
  query->sources->is_copy = true;
  gs_source_add(query, 0,
                (slice / given.count * (size_t)data->dims[axis] + picked) * inner + query->offset % inner);
}

static void from_places(gs_query *query) {
  places at;
  if (((const addressing *)query->call->op->detail)->find(query->call, &at) != GS_OK) return;
  size_t length = (size_t)at.length;
  query->sources->is_copy = true;
  gs_source_add(query, 0, (size_t)at.slices.items[query->offset / length] * length + query->offset % length);
}

static void from_data_and_updates(gs_query *query) {
  const addressing *rule = query->call->op->detail;
  places at;
  if (rule->find(query->call, &at) != GS_OK) return;
  bool replaces = combining_of(query->call) == REPLACE;
  size_t length = (size_t)at.length;
  gs_source_add(query, 0, query->offset);
  for (size_t i = 0; i < at.slices.count; i++) {
    if ((size_t)at.slices.items[i] != query->offset / length) continue;
    if (replaces) query->sources->elements.count = 0;
    gs_source_add(query, rule->updates, i * length + query->offset % length);
  }
  query->sources->is_copy = query->sources->elements.count == 1;
}

#define AT(...) (&(const addressing){__VA_ARGS__})
#define COMBINING "reduction@16:none|add|mul|max|min"

const gs_op gs_ops_gather[] = {
    GS_OP("Gather", 1, 2, 2, "axis:int", GS_ELEMENTS, GS_OP_COPIES, run_gather, NULL, from_gathered),
    GS_OP("GatherElements", 11, 2, 2, "axis:int", GS_ELEMENTS, GS_OP_COPIES, run_gather_at,
          AT(element_places, 0), from_places),
    GS_OP("GatherND", 11, 2, 2, "batch_dims@12:int", GS_ELEMENTS, GS_OP_COPIES, run_gather_at,
          AT(tuple_places, 0), from_places),
    GS_OP("ReverseSequence", 10, 2, 2, "time_axis:int batch_axis:int", GS_ELEMENTS,
          GS_OP_COPIES | GS_OP_PERMUTES, run_gather_at, AT(reversed_places, 0), from_places),
    GS_OP_IN(NULL, "Scatter", 9, 10, 3, 3, "axis:int", GS_ELEMENTS, 0, run_scatter_at, AT(element_places, 2),
             from_data_and_updates),
    GS_OP("ScatterElements", 11, 3, 3, "axis:int " COMBINING, GS_ELEMENTS, 0, run_scatter_at,
          AT(element_places, 2), from_data_and_updates),
    GS_OP("ScatterND", 11, 3, 3, COMBINING, GS_ELEMENTS, 0, run_scatter_at, AT(tuple_places, 2),
          from_data_and_updates),
    GS_OP("TensorScatter", 24, 2, 3, "axis:int mode:linear|circular", GS_ELEMENTS, 0, run_scatter_at,
          AT(cache_places, 1), from_data_and_updates),
    GS_OP("Compress", 9, 2, 2, "axis:int", GS_ELEMENTS, GS_OP_COPIES, run_compress, NULL,
          gs_from_first_moved),
    GS_OP("NonZero", 9, 1, 1, "", GS_ELEMENTS, 0, run_non_zero, NULL),
    {0},
};
