// A root of eager calls, or of a host's own executor. Its graph and its causes are the tracer's; a node is
// known by its name, operator and outputs.
//
// Its runs cannot be replayed, so it keeps its latest tensors, within a budget, for clients to read.
// One thread uses it, and holds the debugger for every call. The engine owns it.
#ifndef GS_EXEC_TRACE_H
#define GS_EXEC_TRACE_H

#include "exec/engine.h"
#include "observe/tracer.h"

enum { GS_TRACE_KEPT_BYTES = 256 << 20 };

typedef struct gs_trace gs_trace;

typedef struct gs_traced_tensor {
  const char *name;  // NULL to name it after its node
  gs_kind kind;
  gs_tensor *tensor;  // NULL for an input that is left out, or an output that is still to come
  bool is_lent;       // its memory is the host's again when the call that passes it returns
  gs_tag tag;         // of the record that was made with it, or 0
} gs_traced_tensor;

// All is borrowed for the call. `node` gives the operator, attributes and source lines, and may give a name.
typedef struct gs_traced {
  gs_node node;
  const gs_traced_tensor *inputs, *outputs;
  size_t input_count, output_count;
} gs_traced;

// Finds the trace of that name, or starts it.
gs_status gs_engine_trace(gs_engine *engine, const char *name, gs_trace **out_trace, gs_error *err);

// A node begins a run, unless one of this trace is in progress. The run lasts until this is called, which
// must be before any other root runs. It does nothing if no trace is running.
gs_status gs_engine_end_trace(gs_engine *engine);

// A node that the host computes itself.
gs_status gs_trace_before(gs_trace *trace, int64_t step, const gs_traced *traced, gs_error *err);
gs_status gs_trace_after(gs_trace *trace, const gs_traced_tensor *outputs, size_t count, gs_error *err);

// Gives up the node that has begun, if any.
void gs_trace_leave_node(gs_trace *trace);

// A node that the runtime computes. Each of `out_outputs` gets a new reference, and a name that lasts as long
// as the engine.
gs_status gs_trace_call(gs_trace *trace, int64_t step, const gs_traced *traced, gs_traced_tensor *out_outputs,
                        gs_error *err);

// The parameter is replaced by an output of the run in progress. A hit on that stops when the run ends.
gs_status gs_trace_update(gs_trace *trace, const gs_traced_tensor *parameter,
                          const gs_traced_tensor *replacement, gs_error *err);

// For the engine.
const gs_graph *gs_trace_graph(const gs_trace *trace);
gs_status gs_trace_read(gs_trace *trace, gs_observation *observation, gs_error *err);
void gs_trace_destroy(gs_trace *trace);

#endif
