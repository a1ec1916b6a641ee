// What operators do with sizes and indices: where a result's size comes from, and which of a failed node's
// numbers do not fit. Every function is pure. Private to runtime/cause.
#ifndef GS_CAUSE_SIZES_H
#define GS_CAUSE_SIZES_H

#include "graph/graph.h"

// A number in one of a node's inputs: the size of the axis `at`, or the element at that offset.
typedef struct gs_number_place {
  size_t input, at;
  bool is_size;
} gs_number_place;

double gs_number_at(gs_tensor *const *inputs, gs_number_place place);

typedef struct gs_size_sources {
  gs_number_place items[GS_MAX_RANK];
  size_t count;
  bool is_guess;  // the operator has no rule here, and these are only of the same size
} gs_size_sources;

// There are none if the node chose the size itself, as NonZero does.
gs_size_sources gs_sources_of_size(const gs_node *node, gs_tensor *const *inputs, const gs_shape *result,
                                   size_t axis);

// Two numbers that do not go together, or one that is wrong alone.
typedef struct gs_misfit {
  gs_number_place first, second;
  bool has_second;
  bool is_index;    // the first is, and the second is the size that it must stay within
  bool is_partial;  // to mend it would not be enough, or nothing shows that the two belong together
  int weight;       // of the evidence for it in the shapes
} gs_misfit;

typedef struct gs_misfits {
  gs_misfit items[GS_MAX_RANK * GS_MAX_RANK];
  size_t count;
} gs_misfits;

// Several are rivals, as the shapes of a Reshape alone do not tell which axis is wrong.
void gs_find_misfits(const gs_node *node, gs_tensor *const *inputs, gs_misfits *out);

#endif
