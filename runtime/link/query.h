// Works out the responses to a client's query. The debugger is held only to get at a tensor; slicing and
// reducing it come after. Any thread that does not hold the debugger may call these.
#ifndef GS_LINK_QUERY_H
#define GS_LINK_QUERY_H

#include "debug/debugger.h"
#include "rpc/messages.h"
#include "rpc/payload.h"

// Some messages, and then perhaps a tensor's bytes in chunks. Zero it to start.
typedef struct gs_responses {
  gs_payloads messages;
  gs_tensor *tensor;
  size_t tensor_bytes;
} gs_responses;

// The caller frees the responses, even after a failure.
gs_status gs_query_run(gs_debugger *debugger, const gs_pb_query *query, gs_responses *responses,
                       gs_error *err);
void gs_responses_free(gs_responses *responses);

size_t gs_responses_count(const gs_responses *responses);

// The caller owns the result.
gs_payload *gs_responses_get(const gs_responses *responses, size_t index);

#endif
