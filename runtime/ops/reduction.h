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

// For templates: sets `total` to `start` combined with `term` of each `a` in `x`, where `combine` is an
// expression in `total` and `value`. Fixed lanes let it vectorise, and fix the order of the arithmetic.
#define GS_FOLD(R, result, start, x, length, term, combine)                 \
  do {                                                                      \
    enum { LANES = 16 };                                                    \
    typedef R lane_type;                                                    \
    lane_type lanes[LANES];                                                 \
    size_t done = 0;                                                        \
    for (size_t lane = 0; lane < LANES; lane++) lanes[lane] = (start);      \
    for (; done + LANES <= (length); done += LANES) {                       \
      _Pragma("GCC unroll 1") for (size_t lane = 0; lane < LANES; lane++) { \
        const T a = (x)[done + lane];                                       \
        const lane_type value = (term), total = lanes[lane];                \
        lanes[lane] = (combine);                                            \
      }                                                                     \
    }                                                                       \
    lane_type total = (start);                                              \
    for (size_t lane = 0; done && lane < LANES; lane++) {                   \
      const lane_type value = lanes[lane];                                  \
      total = (combine);                                                    \
    }                                                                       \
    for (; done < (length); done++) {                                       \
      const T a = (x)[done];                                                \
      const lane_type value = (term);                                       \
      total = (combine);                                                    \
    }                                                                       \
    (result) = total;                                                       \
  } while (0)

#endif
