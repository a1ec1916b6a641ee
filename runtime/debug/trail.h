// What the files that find causes share. Private to runtime/debug; the caller holds the debugger.
#ifndef GS_DEBUG_TRAIL_H
#define GS_DEBUG_TRAIL_H

#include "debug/cause.h"
#include "debug/state.h"
#include "graph/lookup.h"

// One element of a tensor on a tape. It borrows both.
typedef struct gs_spot {
  const gs_tape *tape;
  gs_tensor *tensor;
  gs_made_by maker;
  gs_id value;  // the name under which it was met
  size_t offset;
} gs_spot;

typedef struct gs_operand_spots {
  GS_VECTOR(gs_spot) spots;
  bool is_copy, approximate;
} gs_operand_spots;

// spot.c
double gs_spot_number(const gs_spot *spot);
// NULL unless a node made it.
const gs_node *gs_spot_node(const gs_spot *spot);
// False if the value is not on the tape.
bool gs_spot_of_value(const gs_tape *tape, gs_id value, size_t offset, gs_spot *out_spot);
gs_spot gs_spot_of_output(const gs_tape *tape, gs_id entry, size_t output, size_t offset);
// Replaces the list with the elements that this one was computed from. A source has none.
gs_status gs_spot_operands(gs_debugger *debugger, const gs_spot *spot, gs_operand_spots *operands,
                           gs_error *err);
gs_status gs_cause_add_link(gs_cause *cause, gs_role role, const gs_spot *spot,
                            const gs_operand_spots *operands, gs_error *err);

// cause.c
// Follows a non-finite element to its origin, adding to the path. It leaves `is_known` set if it comes to a
// fault that `verdicts`, which may be NULL, already has.
gs_status gs_cause_follow(gs_debugger *debugger, gs_cause *cause, gs_spot spot, const gs_verdicts *verdicts,
                          gs_error *err);
// The offset of the first NaN, else of the first +inf, else of the first -inf. False if there is none.
bool gs_worst_element(gs_tensor *tensor, size_t *out_offset);
// NULL, with no message, if the cause cannot be found.
gs_cause *gs_cause_of_hit(gs_debugger *debugger, const gs_hit *hit);

// background.c
// Adds to the path where the origin's fatal operand came from, and sets `background`. `*out_is_mask` says
// whether the origin only cast or summed a constant at a type's extreme.
gs_status gs_cause_add_background(gs_debugger *debugger, gs_cause *cause, const gs_spot *origin,
                                  const gs_operand_spots *operands, bool *out_is_mask, gs_error *err);
bool gs_is_extreme(gs_dtype dtype, double number);

// sentence.c
// Such as "0 * -inf is NaN". All three use the cause's arena, where running out of memory shows.
const char *gs_link_sentence(gs_cause *cause, const gs_cause_link *link);
void gs_cause_explain_node(gs_cause *cause, const gs_spot *origin, const gs_operand_spots *operands);
void gs_cause_explain_source(gs_cause *cause, const gs_spot *origin);

// suspicion.c: the quick tests that `fault` makes as the run goes.
bool gs_node_is_suspicious(const gs_graph *graph, const gs_node *node, const gs_node_report *report,
                           gs_pool *pool);
bool gs_node_may_have_overflowed(const gs_node *node, const gs_node_report *report, gs_pool *pool);
bool gs_node_may_hide_nan(const gs_node *node, const gs_node_report *report, gs_pool *pool);
bool gs_results_are_doubtful(const gs_debugger *debugger, const gs_graph *graph, gs_tensor *const *values,
                             bool suspicious);
// Whether a source's infinities are there on purpose, as far as its elements tell.
bool gs_source_is_mask(const gs_value *value, gs_tensor *tensor);

// fault.c
// Calls `take` once for each new origin of a fault in the run at `position`, whose nodes are done, and adds
// to the verdicts.
gs_status gs_find_faults(gs_debugger *debugger, const gs_position *position, gs_verdicts *verdicts,
                         gs_status (*take)(void *context, const gs_cause *cause, gs_error *err),
                         void *context, gs_error *err);
// Its position, value, tensor and cause.
gs_hit gs_hit_of_cause(const gs_cause *cause);

#endif
