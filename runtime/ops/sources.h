// What rows say their output elements come from. These follow the rules of kernel.h, and see a call that is
// done.
#ifndef GS_OPS_SOURCES_H
#define GS_OPS_SOURCES_H

#include "ops/kernel.h"

// One element of one output, and the answer so far.
struct gs_query {
  gs_call *call;
  size_t output, offset;
  const gs_shape *shape;       // of that output
  int64_t index[GS_MAX_RANK];  // of that element
  gs_sources *sources;
};

// Each of these passes over an input that is left out.
void gs_source_add(gs_query *query, size_t input, size_t offset);
void gs_source_add_at(gs_query *query, size_t input, const int64_t *index);
void gs_source_add_channel(gs_query *query, size_t input);  // the element for the query's axis 1

// The element that broadcasts to the query's, when the input is seen with `shape`, or its own with NULL.
void gs_source_add_broadcast(gs_query *query, size_t input, const gs_shape *shape);
size_t gs_broadcast_offset(const gs_query *query, const gs_shape *shape);

// The elements of input 0, seen with `shape`, that differ only along `axes` from the one at `offset`.
void gs_source_add_group(gs_query *query, const gs_shape *shape, gs_axes axes, size_t offset);

// The same, for an output that has one element for each group.
void gs_source_add_reduced(gs_query *query, gs_axes axes);

// For an operator that only moves the inputs in the set `moved`: runs it again with tags in their place.
void gs_source_trace(gs_query *query, unsigned moved);

// Rules for rows.
void gs_from_nothing(gs_query *query);     // a constant
void gs_from_same_place(gs_query *query);  // a copy of the element of input 0 at the same offset
void gs_from_operands(gs_query *query);    // elementwise
void gs_from_first_moved(gs_query *query);
void gs_from_all_moved(gs_query *query);

#endif
