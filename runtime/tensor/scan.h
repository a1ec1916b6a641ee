// The vector loops beneath summaries, with AVX2 chosen at run time. Private to runtime/tensor; any thread
// may call these.
#ifndef GS_TENSOR_SCAN_H
#define GS_TENSOR_SCAN_H

#include "tensor/dtype.h"

// Taken in the elements' own precision, in the hope that all are finite. If one is not, `squares` is not
// either, and the rest means nothing.
typedef struct gs_sums {
  double min, max;
  double sum, squares;  // of the elements less the pivot
  uint64_t zeros;
} gs_sums;

enum { GS_SCAN_BLOCK = 4096 };

// Of at most a block, of a type that float32 holds.
gs_sums gs_scan_floats(gs_dtype dtype, const void *data, size_t count);
gs_sums gs_scan_doubles(const double *x, size_t count, double pivot);

bool gs_scan_is_finite(gs_dtype dtype, const void *data, size_t count);

#endif
