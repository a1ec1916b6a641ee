// What the C API's files share. Private to runtime/api.
#ifndef GS_API_SESSION_H
#define GS_API_SESSION_H

#include "analysis/studies.h"
#include "api/graphstep.h"
#include "exec/trace.h"
#include "link/link.h"

struct gs_array {
  gs_traced_tensor operand;
  char name[];
};

struct gs_root {
  gs_session *session;
  gs_graph *graph;
  gs_plan *plan;
};

struct gs_session {
  gs_debugger *debugger;
  gs_engine *engine;
  gs_link *link;
  gs_studies studies;
  gs_listener listener;
  void (*hit)(void *context, const gs_hit_report *hit);
  void (*unchecked)(void *context, const char *what, const char *reason);
  void *context;
  int64_t step;
  uint64_t watch_count;
  gs_trace *trace;  // the last that was used
  GS_VECTOR(gs_graph *) graphs;
  gs_arena arena;  // roots, operators and backends
};

// This thread's, which gs_last_error shows.
gs_error *gs_api_error(void);

// Every call on a session holds the debugger: `return gs_session_leave(s, work(gs_session_enter(s), ...))`.
gs_session *gs_session_enter(gs_session *session);
gs_result gs_session_leave(gs_session *session, gs_status status);

// Retains the tensor. NULL, with the error set, when memory runs out.
gs_array *gs_array_of(gs_traced_tensor operand);
gs_view gs_view_of(const gs_tensor *tensor);

gs_status gs_read_kind(const char *name, gs_kind *out_kind);
gs_status gs_read_type(const char *dtype, size_t rank, const int64_t *dims, gs_dtype *out_dtype,
                       gs_shape *out_shape);

// With `is_lent` the elements are used where they lie; otherwise they are copied.
gs_status gs_tensor_of(gs_view view, bool is_lent, gs_tensor **out_tensor);

#endif
