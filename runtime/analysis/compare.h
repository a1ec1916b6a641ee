// How far a tensor is from a reference's. Two masks are equal, though a converter has clamped one. Any thread
// may call these.
#ifndef GS_ANALYSIS_COMPARE_H
#define GS_ANALYSIS_COMPARE_H

#include <math.h>

#include "base/arena.h"
#include "rpc/messages.h"
#include "tensor/tensor.h"

// The largest that is finite. Masks are left out, or nothing beside them could be seen to differ.
double gs_magnitude_of(gs_tensor *tensor);

typedef struct gs_tolerance {
  double relative;  // to the reference's largest magnitude
  double absolute;  // for the order of summation
  gs_dtype dtype;   // that it follows; GS_UNTYPED if it was set, or is exact
} gs_tolerance;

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

// As the message Similarity. A sequence is taken as all of its tensors together.
typedef struct gs_similarity {
  double cosine, rms_error;
} gs_similarity;

#define GS_IDENTICAL ((gs_similarity){1, 0})
#define GS_UNRELATED ((gs_similarity){0, INFINITY})  // in size, or by a NaN or an infinity

gs_similarity gs_similarity_of(gs_tensor *ours, gs_tensor *theirs);

static inline gs_similarity gs_less_similar(gs_similarity a, gs_similarity b) {
  return b.rms_error > a.rms_error ? b : a;
}

// NULL if the arena fails.
gs_pb_similarity *gs_similarity_encode(gs_similarity similarity, gs_arena *arena);

#endif
