// Which elements of a node's output are in question, for each sort of suspect in experiment.h.
#ifndef GS_DEBUG_FAULT_SUSPECTS_H
#define GS_DEBUG_FAULT_SUSPECTS_H

#include "debug/fault/experiment.h"

// Moves `*offset` on to the next such element, or to the output's count. An overflow's elements are a maker's
// infinities here, as in the run as it was.
gs_status gs_next_suspect_element(gs_debugger *debugger, gs_suspect_sort sort, const gs_node *node,
                                  const gs_node_report *report, size_t slot, size_t *offset, gs_error *err);

// Whether its infinities may be exact, as those of a division by zero are.
bool gs_node_is_at_pole(const gs_node *node, const gs_node_report *report);

// NULL if it is none.
gs_suspect *gs_find_suspect(gs_experiments *trials, gs_suspect_sort sort, const void *subject);

// Adds the run's outputs, and the inputs of the node at which it failed.
gs_status gs_collect_results(const gs_experiments *trials, const gs_graph *root, gs_tensor *const *values,
                             gs_run_results *results, gs_error *err);
void gs_run_results_free(gs_run_results *results);

#endif
