// A host's tensor, looked at where it lies. Any thread may call these.
#ifndef GS_OBSERVE_HOST_TENSOR_H
#define GS_OBSERVE_HOST_TENSOR_H

#include "debug/condition.h"

enum { GS_MAX_RANGES = 8 };

// What a device has worked out in place of sending the elements. NaN where it was not asked for.
typedef struct gs_reduction {
  gs_summary summary;
  double absmean, change;
  struct gs_range_share {
    double low, high, share;
  } ranges[GS_MAX_RANGES];
  size_t range_count;
} gs_reduction;

typedef struct gs_layout {
  uintptr_t address;
  int64_t strides[GS_MAX_RANK];  // in elements
} gs_layout;

// It borrows the elements.
typedef struct gs_host_tensor {
  gs_dtype dtype;  // GS_UNTYPED if it cannot be read
  gs_shape shape;
  gs_layout layout;
  gs_tensor *tensor;  // NULL, unless it is one of the runtime's own; `layout` is then not used
  bool is_reduced;    // the elements are out of reach, and `reduction` stands for them
  gs_reduction reduction;
} gs_host_tensor;

gs_summary gs_host_tensor_summary(const gs_host_tensor *host_tensor);
bool gs_host_tensor_is_finite(const gs_host_tensor *host_tensor);  // of floats that are in reach

// Its elements in row-major order, for as long as the host's last. NULL if they are out of reach, or would
// take too large a copy.
gs_tensor *gs_host_tensor_dense(const gs_host_tensor *host_tensor);

// These answer a test of `absmean`, `within` or `change`, with NaN where it does not apply. `previous` may be
// NULL.
double gs_host_tensor_measure(const gs_host_tensor *host_tensor, const gs_host_tensor *previous,
                              const gs_test *test);
double gs_reduction_measure(const gs_reduction *reduction, const gs_test *test);

#endif
