// Works out the responses to a client's query. The debugger is held only to get at a tensor; slicing and
// reducing it come after. Any thread that does not hold the debugger may call these.
#ifndef GS_LINK_QUERY_H
#define GS_LINK_QUERY_H

#include <pthread.h>

#include "debug/debugger.h"
#include "link/studies.h"
#include "rpc/responses.h"

// One query's way to the debugger, by which its long work can be ended without touching anyone else's.
typedef struct gs_access {
  gs_debugger *debugger;
  const gs_studies *studies;   // or NULL
  const uint64_t *stop_count;  // the link's, which changes only while the debugger is held
  pthread_mutex_t lock;        // guards the rest
  bool holding, cancelled;
} gs_access;

void gs_access_cancel(gs_access *access);

// The caller frees the responses, even after a failure.
gs_status gs_query_run(gs_access *access, const gs_pb_query *query, gs_responses *responses, gs_error *err);

#endif
