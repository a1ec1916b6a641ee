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

typedef struct gs_allowance {
  double tolerance, noise;
  gs_dtype dtype;  // that it follows; GS_UNTYPED if it was set, or is exact
} gs_allowance;

// A tolerance that the user has set is taken at its word, and no noise is allowed beside it.
gs_allowance gs_allowance_for(const gs_diff_options *options, gs_dtype coarsest, double noise);

typedef struct gs_gap {
  bool agrees, shapes_differ;
  double error;
  size_t worst;
  int64_t axis, channel;  // -1 unless a channel is lost
} gs_gap;

// Shapes may differ if the counts do not.
gs_gap gs_gap_measure(gs_tensor *ours, gs_tensor *theirs, gs_allowance allowance);

// False if their summaries already tell them apart.
bool gs_gap_may_close(gs_tensor *ours, gs_tensor *theirs, gs_allowance allowance);

// Where the tensors are close as a whole, looks for a channel in which they are not, and amends the gap.
gs_status gs_gap_seek_channel(gs_gap *gap, const gs_tensor *ours, gs_tensor *theirs, gs_allowance allowance,
                              gs_error *err);

#endif
