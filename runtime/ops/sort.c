// Operators that put elements in order. NaN comes after every number.
#include "ops/reduction.h"
#include "ops/table.h"

// Compares rows of `width` elements of a working type.
typedef struct ordering {
  const gs_tensor *rows;
  size_t width;
  bool descending;
} ordering;

#define ORDER(T, a, b) \
  ((((const T *)data)[a] > ((const T *)data)[b]) - (((const T *)data)[a] < ((const T *)data)[b]))

static int compare_elements(const gs_tensor *tensor, size_t a, size_t b) {
  const void *data = tensor->data;
  if (tensor->dtype == GS_INT64) return ORDER(int64_t, a, b);
  if (tensor->dtype == GS_UINT64) return ORDER(uint64_t, a, b);
  int nans = !!isnan(((const double *)data)[a]) - !!isnan(((const double *)data)[b]);
  return nans ? nans : ORDER(double, a, b);
}

static int compare_rows(const ordering *by, int64_t a, int64_t b) {
  int order = 0;
  for (size_t i = 0; !order && i < by->width; i++)
    order = compare_elements(by->rows, (size_t)a * by->width + i, (size_t)b * by->width + i);
  return by->descending ? -order : order;
}

// Equal rows keep their order.
static int compare_indices(const void *left, const void *right, void *context) {
  int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
  int order = compare_rows(context, a, b);
  return order ? order : (a > b) - (a < b);
}

static void sort_indices(ordering *by, int64_t *indices, size_t first, size_t count) {
  for (size_t i = 0; i < count; i++) indices[i] = (int64_t)(first + i);
  qsort_r(indices, count, sizeof *indices, compare_indices, by);
}

static gs_tensor *comparable(gs_call *call, gs_tensor *x) {
  return gs_as(call, x, gs_dtype_is_float(x->dtype) ? GS_FLOAT64 : gs_working_dtype(x->dtype));
}

static gs_status run_top_k(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  size_t axis = gs_argument_axis(call, -1, x->shape.rank), length = (size_t)x->shape.dims[axis];
  int64_t k = gs_argument_integer(call, 1, "k", -1);
  GS_REQUIRE(call, k >= 0 && (size_t)k <= length, "k is %" PRId64 ", and the axis has size %zu", k, length);
  ordering by = {comparable(call, gs_axes_to_end(call, x, 1u << axis)), 1, gs_flag(call, "largest", true)};
  gs_shape shape = by.rows->shape;
  shape.dims[shape.rank - 1] = k;
  int64_t *order = gs_scratch(call, length, sizeof *order);
  gs_tensor *indices = gs_new(call, GS_INT64, &shape);
  for (size_t row = 0, done = 0; done < indices->count; row++) {
    sort_indices(&by, order, row * length, length);
    for (int64_t i = 0; i < k; i++) ((int64_t *)indices->data)[done++] = order[i] - (int64_t)(row * length);
  }
  indices = gs_axes_from_end(call, indices, 1u << axis);
  GS_TRY(gs_give(call, 0, gs_do_with(call, "GatherElements", GS_WITH(GS_INT("axis", axis)), x, indices)));
  return gs_give(call, 1, indices);
}

static gs_status run_unique(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  if (!gs_attribute_find(call->node, "axis", GS_ATTRIBUTE_INTS))
    x = gs_view(call, x, GS_SHAPE((int64_t)x->count));
  size_t axis = gs_argument_axis(call, 0, x->shape.rank), length = (size_t)x->shape.dims[axis], found = 0;
  gs_axes others = gs_axes_between(0, x->shape.rank) & ~(1u << axis);
  ordering by = {comparable(call, gs_axes_to_end(call, x, others)), x->count / GS_MAX(length, 1), false};
  int64_t *order = gs_scratch(call, length, 5 * sizeof *order);
  GS_TRY(call->failure);
  int64_t *leader = order + length, *firsts = leader + length, *inverse = firsts + length,
          *counts = inverse + length;
  // The leader of a slice is the first that equals it.
  sort_indices(&by, order, 0, length);
  for (size_t i = 0; i < length; i++)
    leader[order[i]] = i && compare_rows(&by, order[i - 1], order[i]) == 0 ? leader[order[i - 1]] : order[i];
  bool sorted = gs_flag(call, "sorted", true);
  for (size_t i = 0; i < length; i++) {
    int64_t slice = sorted ? order[i] : (int64_t)i;
    if (leader[slice] == slice) firsts[inverse[slice] = (int64_t)found++] = slice;
    counts[inverse[slice] = inverse[leader[slice]]]++;
  }
  GS_TRY(gs_give(call, 0, gs_take(call, x, axis, (gs_integers){firsts, found}, NULL)));
  GS_TRY(gs_give(call, 1, gs_copy_of(call, GS_INT64, GS_SHAPE((int64_t)found), firsts)));
  GS_TRY(gs_give(call, 2, gs_copy_of(call, GS_INT64, GS_SHAPE((int64_t)length), inverse)));
  return gs_give(call, 3, gs_copy_of(call, GS_INT64, GS_SHAPE((int64_t)found), counts));
}

// Intersection over union.
static float overlap(const float *a, const float *b, bool from_centres) {
  float shared = 1, areas[] = {1, 1};
  for (size_t axis = 0; axis < 2; axis++) {
    float low[2], high[2];
    for (size_t i = 0; i < 2; i++) {
      float p = (i ? b : a)[axis], q = (i ? b : a)[axis + 2];
      low[i] = from_centres ? p - q / 2 : fminf(p, q);
      high[i] = from_centres ? p + q / 2 : fmaxf(p, q);
      areas[i] *= high[i] - low[i];
    }
    shared *= fmaxf(fminf(high[0], high[1]) - fmaxf(low[0], low[1]), 0);
  }
  return shared > 0 ? shared / (areas[0] + areas[1] - shared) : 0;
}

static gs_status run_non_max_suppression(gs_call *call) {
  const gs_tensor *boxes = call->inputs[0], *scores = gs_as(call, call->inputs[1], GS_FLOAT64);
  int64_t most = gs_argument_integer(call, 2, NULL, 0);
  double most_overlap = gs_argument_number(call, 3, NULL, 0),
         least_score = gs_argument_number(call, 4, NULL, -INFINITY);
  const int64_t *dims = scores->shape.dims;
  GS_REQUIRE(call, scores->shape.rank == 3 && gs_shape_equal(&boxes->shape, GS_SHAPE(dims[0], dims[2], 4)),
             "boxes of shape %s do not fit scores of shape %s", GS_SHAPE_OF(boxes), GS_SHAPE_OF(scores));
  size_t count = (size_t)dims[2], chosen = 0;
  int64_t *order = gs_scratch(call, count, sizeof *order),
          (*triples)[3] = gs_scratch(call, scores->count, sizeof *triples);
  GS_TRY(call->failure);
  bool from_centres = gs_flag(call, "center_point_box", false);
  ordering by = {scores, 1, true};
  for (int64_t row = 0; (size_t)row * count < scores->count; row++) {
    const float *corners = (const float *)boxes->data + row / dims[1] * dims[2] * 4;
    sort_indices(&by, order, (size_t)row * count, count);
    for (size_t i = 0, first = chosen; i < count && (int64_t)(chosen - first) < most; i++) {
      int64_t box = order[i] - row * dims[2];
      bool kept = ((const double *)scores->data)[order[i]] > least_score;
      for (size_t k = first; kept && k < chosen; k++)
        kept = overlap(corners + 4 * box, corners + 4 * triples[k][2], from_centres) <= most_overlap;
      if (kept) memcpy(triples[chosen++], (int64_t[]){row / dims[1], row % dims[1], box}, sizeof *triples);
    }
  }
  return gs_give(call, 0, gs_copy_of(call, GS_INT64, GS_SHAPE((int64_t)chosen, 3), triples));
}

static void from_sorted_row(gs_query *query) {
  gs_call *call = query->call;
  size_t axis = gs_argument_axis(call, -1, query->shape->rank);
  int64_t *place = &query->index[axis];
  for (*place = 0; *place < call->inputs[0]->shape.dims[axis]; ++*place)
    gs_source_add_at(query, 0, query->index);
}

const gs_op gs_ops_sort[] = {
    GS_OP("TopK", 1, 1, 2, "axis:int k<10!:int k@10!:in1 largest@11:int sorted@11:int", GS_NUMBERS, 0,
          run_top_k, NULL, from_sorted_row),
    GS_OP("Unique", 11, 1, 1, "axis:int sorted:int", GS_ELEMENTS, 0, run_unique, NULL),
    GS_OP("NonMaxSuppression", 10, 2, 5, "center_point_box:int", GS_ONLY(GS_FLOAT32), 0,
          run_non_max_suppression, NULL),
    {0},
};
