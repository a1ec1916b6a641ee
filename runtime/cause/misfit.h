// Why a node failed: the index or size that does not fit, followed back to where that number came from.
// It is for a target that has the elements. One thread at a time uses a cause.
#ifndef GS_CAUSE_MISFIT_H
#define GS_CAUSE_MISFIT_H

#include "cause/cause.h"

// It borrows everything.
typedef struct gs_failure {
  gs_position position;
  gs_tensor *const *inputs;  // the node's; any may be NULL
  const char *detail;        // the error, without the node's name

  // As in gs_fact_source.
  gs_status (*derive)(void *context, const gs_fact *fact, gs_derivation *out, gs_error *err);
  // Fills in the position and provenance alone. The node's inputs last until the target is next asked.
  gs_status (*find_maker)(void *context, const gs_fact *fact, gs_derivation *out,
                          gs_tensor *const **out_inputs, gs_error *err);
  // For any element of a tensor that the target has just given.
  gs_fact (*fact_of)(void *context, gs_tensor *tensor, gs_id value);
  void *context;
} gs_failure;

// The path begins at the node that failed. Its origin is where the number was made; the links after that lead
// on to a source, and then from the number that it was held against to that one's source.
gs_status gs_cause_follow_misfit(gs_cause *cause, const gs_failure *failure, gs_error *err);

#endif
