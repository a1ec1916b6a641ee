// The quick tests of a node, from summaries. `fault` must cost little on a healthy model, masks and all, so
// as a run goes it only asks whether anything deserves a closer look. None of these may say no wrongly. Any
// thread may call them; `pool` may be NULL.
#ifndef GS_DEBUG_FAULT_SUSPICION_H
#define GS_DEBUG_FAULT_SUSPICION_H

#include "cause/mask.h"
#include "debug/replay.h"

// Whether a node's inputs are all that its outputs are made from: it has no bodies, nor infinite attributes.
bool gs_node_makes_from_inputs_alone(const gs_node *node);

gs_provenance gs_provenance_of(const gs_value *source, const gs_tensor *tensor);

// Whether an input or parameter holds a NaN, or infinities that do not look like a mask.
bool gs_source_may_be_faulty(const gs_value *source, gs_tensor *tensor, gs_pool *pool);

// New ones come of an overflow or a pole, or are a constant that does not look like a mask.
gs_infinities gs_node_infinities(const gs_node *node, const gs_node_report *report, gs_pool *pool);
bool gs_node_makes_nan(const gs_node *node, const gs_node_report *report, gs_pool *pool);

// Whether a NaN may decide an output without showing in it.
bool gs_node_may_hide_nan(const gs_node *node, const gs_node_report *report, gs_pool *pool);

// A NaN that is made needs no suspicion: it will show in a result, or be hidden, or be discarded.
bool gs_node_is_suspicious(const gs_graph *graph, const gs_node *node, const gs_node_report *report,
                           gs_pool *pool);

// With nothing suspicious on the way, an infinity in a result can only be a mask.
bool gs_result_is_doubtful(const gs_value *value, gs_tensor *tensor, gs_pool *pool);

bool gs_tensor_has_nan(gs_tensor *tensor, gs_pool *pool);  // accepts NULL

#endif
