// The values that are computed from a value, through bodies and from iteration to iteration.
#ifndef GS_GRAPH_DOWNSTREAM_H
#define GS_GRAPH_DOWNSTREAM_H

#include "graph/graph.h"

// Offers `start`, and then what is computed from each value that `enter` takes by giving true, which it must
// do only once for a value. False if memory ran out first.
bool gs_graph_visit_downstream(const gs_graph *graph, gs_id start, bool (*enter)(void *context, gs_id value),
                               void *context);

#endif
