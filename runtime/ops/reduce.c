// Reductions, searches for an extreme, and running totals.
#include "ops/reduction.h"
#include "ops/table.h"

typedef struct search {
  bool largest, last;
} search;

typedef struct accumulation {
  bool multiplies, exclusive, reverse;
} accumulation;

#define GS_TEMPLATE "ops/reduce.inc"
#include "ops/each_type.inc"

typedef struct reducer {
  gs_row_kernel *kernels[GS_WORKING_LIMIT];  // integers that have none go through float64
  int extreme;                               // of nothing: -1 for the type's lowest, 1 for its highest
} reducer;

static gs_status run_reduce(gs_call *call) {
  const reducer *rule = call->op->detail;
  gs_tensor *x = call->inputs[0];
  gs_axes axes = gs_reduction_axes(call);
  bool keep_dims = gs_flag(call, "keepdims", true);
  call->results[0] = x->dtype;
  if (x->count == 0 && rule->extreme && x->dtype != gs_working_dtype(x->dtype) &&
      !gs_dtype_is_float(x->dtype)) {
    const gs_dtype_traits *traits = &gs_dtype_table[x->dtype];
    gs_shape shape = gs_reduced_shape(&x->shape, axes, keep_dims);
    return gs_give(call, 0,
                   gs_full(call, x->dtype, &shape, rule->extreme < 0 ? traits->lowest : traits->highest));
  }
  if (!rule->kernels[gs_working_of(x->dtype)]) x = gs_as(call, x, GS_FLOAT64);
  gs_row_kernel *kernel = rule->kernels[gs_working_of(x->dtype)];
  return gs_give(call, 0, gs_reduce_rows(call, x, axes, keep_dims, gs_working_dtype(x->dtype), kernel, NULL));
}

static gs_status run_search(gs_call *call) {
  static gs_row_kernel *const kernels[] = GS_FOR_NUMBERS(find_extreme);
  gs_tensor *x = call->inputs[0];
  size_t axis = gs_argument_axis(call, 0, x->shape.rank);
  GS_REQUIRE(call, x->shape.dims[axis] > 0, "axis %zu is empty", axis);
  search wanted = {*(const bool *)call->op->detail, gs_flag(call, "select_last_index", false)};
  return gs_give(call, 0,
                 gs_reduce_rows(call, x, 1u << axis, gs_flag(call, "keepdims", true), GS_INT64,
                                kernels[gs_working_of(x->dtype)], &wanted));
}

static gs_status run_accumulate(gs_call *call) {
  static gs_row_kernel *const kernels[] = GS_FOR_NUMBERS(accumulate);
  gs_tensor *x = call->inputs[0];
  size_t axis = gs_axis(call, gs_argument_integer(call, 1, NULL, 0), x->shape.rank);
  accumulation how = {*(const bool *)call->op->detail, gs_flag(call, "exclusive", false),
                      gs_flag(call, "reverse", false)};
  call->results[0] = x->dtype;
  return gs_give(call, 0, gs_map_rows(call, x, 1u << axis, kernels[gs_working_of(x->dtype)], &how));
}

static void from_reduced(gs_query *query) { gs_source_add_reduced(query, gs_reduction_axes(query->call)); }

static void from_searched(gs_query *query) {
  gs_source_add_reduced(query, 1u << gs_argument_axis(query->call, 0, query->call->inputs[0]->shape.rank));
}

static void from_earlier(gs_query *query) {
  gs_call *call = query->call;
  size_t axis = gs_axis(call, gs_argument_integer(call, 1, NULL, 0), query->shape->rank);
  int64_t *place = &query->index[axis], step = gs_flag(call, "reverse", false) ? 1 : -1;
  if (gs_flag(call, "exclusive", false)) *place += step;
  for (; *place >= 0 && *place < query->shape->dims[axis]; *place += step)
    gs_source_add_at(query, 0, query->index);
}

// The axes became an input in the opset `moved`.
#define REDUCE(name, moved, dtypes, ...)                                                                     \
  GS_OP(name, 1, 1, 2,                                                                                       \
        "keepdims:int axes<" #moved ":ints axes@" #moved ":in1 noop_with_empty_axes@" #moved ":int", dtypes, \
        0, run_reduce, (&(const reducer){.kernels = __VA_ARGS__}), from_reduced)
#define SEARCH "axis:int keepdims:int select_last_index@12:int"

const gs_op gs_ops_reduce[] = {
    REDUCE("ReduceSum", 13, GS_NUMBERS, GS_FOR_NUMBERS(sum)),
    REDUCE("ReduceSumSquare", 18, GS_NUMBERS, GS_FOR_NUMBERS(sum_of_squares)),
    REDUCE("ReduceMean", 18, GS_NUMBERS, GS_FOR_NUMBERS(mean)),
    REDUCE("ReduceProd", 18, GS_NUMBERS, GS_FOR_NUMBERS(product)),
    REDUCE("ReduceL1", 18, GS_NUMBERS, GS_FOR_NUMBERS(sum_of_magnitudes)),
    REDUCE("ReduceL2", 18, GS_NUMBERS, GS_FOR_FLOATS(norm)),
    REDUCE("ReduceLogSum", 18, GS_NUMBERS, GS_FOR_FLOATS(log_of_sum)),
    REDUCE("ReduceLogSumExp", 18, GS_NUMBERS, GS_FOR_FLOATS(log_sum_exp)),
    REDUCE("ReduceMax", 18, GS_NUMBERS | GS_ONLY(GS_BOOL), GS_FOR_NUMBERS(max), .extreme = -1),
    REDUCE("ReduceMin", 18, GS_NUMBERS | GS_ONLY(GS_BOOL), GS_FOR_NUMBERS(min), .extreme = 1),
    GS_OP("ArgMax", 1, 1, 1, SEARCH, GS_NUMBERS, 0, run_search, GS_YES, from_searched),
    GS_OP("ArgMin", 1, 1, 1, SEARCH, GS_NUMBERS, 0, run_search, GS_NO, from_searched),
    GS_OP("CumSum", 11, 2, 2, "exclusive:int reverse:int", GS_NUMBERS, 0, run_accumulate, GS_NO,
          from_earlier),
    GS_OP("CumProd", 26, 2, 2, "exclusive:int reverse:int", GS_NUMBERS, 0, run_accumulate, GS_YES,
          from_earlier),
    {0},
};
