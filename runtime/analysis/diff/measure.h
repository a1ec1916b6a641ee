// How far apart two tensors are, and how far rounding alone could have put them. Private to diff.
#ifndef GS_ANALYSIS_DIFF_MEASURE_H
#define GS_ANALYSIS_DIFF_MEASURE_H

#include "analysis/diff/diff.h"
#include "graph/lookup.h"
#include "graph/traits.h"

// What rounding a tensor has been through, and enough of the tensor to work that out for the next.
typedef struct gs_rounding_estimate {
  gs_dtype dtype;
  gs_dtype coarsest;  // GS_UNTYPED for exact integers
  double noise;       // what another order of summation could change, in the tensor's own units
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

typedef struct gs_tolerance {
  double relative;  // to the reference's largest magnitude
  double absolute;  // for the order of summation
  gs_dtype dtype;   // that it follows; GS_UNTYPED if it was set, or is exact
} gs_tolerance;

// A tolerance that the user has set is taken at its word, and no noise is allowed beside it.
gs_tolerance gs_tolerance_for(const gs_diff_options *options, gs_dtype coarsest, double noise);

typedef struct gs_difference {
  bool agrees, shapes_differ;
  double error;
  size_t worst;
  int64_t axis, channel;  // -1 unless a channel is lost
} gs_difference;

// Shapes may differ if the counts do not.
gs_difference gs_compare_tensors(gs_tensor *ours, gs_tensor *theirs, gs_tolerance tolerance);

// False if their summaries already tell them apart.
bool gs_may_agree(gs_tensor *ours, gs_tensor *theirs, gs_tolerance tolerance);

// Where the tensors are close as a whole, looks for a channel in which they are not, and amends the
// difference.
gs_status gs_find_lost_channel(gs_difference *difference, const gs_tensor *ours, gs_tensor *theirs,
                               gs_tolerance tolerance, gs_error *err);

#endif
