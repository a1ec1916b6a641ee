// The input elements that one output element of a node was computed from. Its owner frees `elements`.
#ifndef GS_GRAPH_SOURCES_H
#define GS_GRAPH_SOURCES_H

#include "base/vector.h"

typedef struct gs_source_element {
  size_t input, offset;
} gs_source_element;

// Only elements whose values flow into the result are listed: not indices, shapes or conditions, nor what a
// Where, Gather or Slice discards. An elementwise operator lists its inputs in order. A sum of products lists
// each product's two factors side by side, and then any bias.
typedef struct gs_sources {
  GS_VECTOR(gs_source_element) elements;
  bool is_copy;      // it is its one source unchanged, or, with none, a constant such as padding
  bool approximate;  // the operator does not say: `elements` is empty, and any input's may count
} gs_sources;

#endif
