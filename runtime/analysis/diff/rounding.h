// How far rounding alone could have put two tensors apart. Private to diff.
#ifndef GS_ANALYSIS_DIFF_ROUNDING_H
#define GS_ANALYSIS_DIFF_ROUNDING_H

#include "analysis/compare.h"
#include "analysis/diff/diff.h"
#include "graph/lookup.h"
#include "graph/traits.h"

// What rounding a tensor has been through, and enough of the tensor to work that out for the next.
typedef struct gs_rounding_estimate {
  gs_dtype dtype;
  gs_dtype coarsest;  // GS_UNTYPED for exact integers
  double noise;       // what another order of summation could change, in the tensor's own units
  bool is_tail;       // the noise is mostly from a function's tail, such as a sigmoid's, and not from a sum
  double magnitude, rms;
  size_t count, first_dim, last_dim;
} gs_rounding_estimate;

// Of a tensor taken as given.
gs_rounding_estimate gs_rounding_of(gs_tensor *tensor);

// Of a node's output, from the rounding estimates of the graph's values. With `forgets`, noise ends at each
// long sum.
gs_rounding_estimate gs_rounding_after(const gs_node *node, const gs_rounding_estimate *roundings,
                                       gs_tensor *output, bool forgets);

gs_dtype gs_coarser(gs_dtype a, gs_dtype b);

// A tolerance that the user has set is taken at its word, and no noise is allowed beside it.
gs_tolerance gs_tolerance_for(const gs_diff_options *options, gs_dtype coarsest, double noise);

#endif
