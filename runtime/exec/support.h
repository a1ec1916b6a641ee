// What a graph needs that the runtime lacks. Any thread may call these.
#ifndef GS_EXEC_SUPPORT_H
#define GS_EXEC_SUPPORT_H

#include "graph/graph.h"

// Calls `visit` once for each missing operator or type, such as "com.microsoft.Attention". False when
// memory runs out.
bool gs_each_unsupported(const gs_graph *graph, void (*visit)(void *context, const char *what),
                         void *context);

// Fails with one message that names all that the graphs lack. With an engine, its host's operators count.
struct gs_engine;
gs_status gs_refuse_unsupported(const struct gs_engine *engine, const gs_graph *const *graphs, size_t count,
                                gs_error *err);

#endif
