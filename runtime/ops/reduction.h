// The one walker for operators that work along axes. It moves those axes last, so that a kernel sees each
// group of elements as a plain row. Any thread may call these.
#ifndef GS_OPS_REDUCTION_H
#define GS_OPS_REDUCTION_H

#include "ops/kernel.h"

// `length` may be 0.
typedef void gs_row_kernel(size_t length, const void *in, void *out, const void *context);

// The axes that a Reduce operator's node names.
gs_axes gs_reduction_axes(gs_call *call);

gs_shape gs_reduced_shape(const gs_shape *shape, gs_axes axes, bool keep_dims);

// Moves `axes` last, keeping the order within each group; and back again.
gs_tensor *gs_axes_to_end(gs_call *call, gs_tensor *tensor, gs_axes axes);
gs_tensor *gs_axes_from_end(gs_call *call, gs_tensor *tensor, gs_axes axes);

// Both read `tensor` in its working type. The first has the kernel write one element of `dtype` for each row,
// and the second a whole row of the working type.
gs_tensor *gs_reduce_rows(gs_call *call, gs_tensor *tensor, gs_axes axes, bool keep_dims, gs_dtype dtype,
                          gs_row_kernel *kernel, const void *context);
gs_tensor *gs_map_rows(gs_call *call, gs_tensor *tensor, gs_axes axes, gs_row_kernel *kernel,
                       const void *context);

// For templates: sets `result` to `start` combined with the `term` of each `a` in `x`, where `combine` is an
// expression in `total` and `value`. Fixed lanes let it vectorise, and fix the order of the arithmetic.
#define GS_FOLD(R, result, start, x, length, term, combine)                                    \
  do {                                                                                         \
    typedef R lane_type;                                                                       \
    lane_type lanes[16];                                                                       \
    size_t done = 0;                                                                           \
    for (size_t lane = 0; lane < 16; lane++) lanes[lane] = (start);                            \
    for (; done + 16 <= (length); done += 16) GS_FOLD_LANES(16, T, (x) + done, term, combine); \
    GS_FOLD_LANES((length)-done, T, (x) + done, term, combine);                                \
    GS_FOLD_LANES(8, lane_type, lanes + 8, a, combine);                                        \
    GS_FOLD_LANES(4, lane_type, lanes + 4, a, combine);                                        \
    GS_FOLD_LANES(2, lane_type, lanes + 2, a, combine);                                        \
    GS_FOLD_LANES(1, lane_type, lanes + 1, a, combine);                                        \
    (result) = lanes[0];                                                                       \
  } while (0)

// Unrolled first, these loops would no longer vectorise.
#define GS_FOLD_LANES(count, From, from, term, combine)                   \
  _Pragma("GCC unroll 1") for (size_t lane = 0; lane < (count); lane++) { \
    const From a = (from)[lane];                                          \
    const lane_type value = (term), total = lanes[lane];                  \
    lanes[lane] = (combine);                                              \
  }

#endif
