// What a graph needs that the runtime lacks. Any thread may call these.
#ifndef GS_EXEC_SUPPORT_H
#define GS_EXEC_SUPPORT_H

#include "graph/graph.h"

// Calls `visit` once for each missing operator or type, such as "com.microsoft.Attention", and for
// the first node that has each mistake in its attributes or inputs. False when memory runs out.
bool gs_each_unsupported(const gs_graph *graph, void (*visit)(void *context, const char *what),
                         void *context);

// Fails with one message that names all that the graphs lack. If they lack nothing, it names the first node
// that its operator's signature refuses. With an engine, its host's operators count.
struct gs_engine;
gs_status gs_refuse_unsupported(const struct gs_engine *engine, const gs_graph *const *graphs, size_t count,
                                gs_error *err);

// Whether the node's opset is newer than its operator's row. If so, it gives the words for an `unchecked`.
bool gs_is_too_new(const struct gs_engine *engine, const gs_node *node, gs_error *out_what,
                   gs_error *out_reason);

// Tells the engine's debugger of such a node.
void gs_report_if_too_new(const struct gs_engine *engine, const gs_node *node);

#endif
