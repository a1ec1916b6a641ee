// A target's responses to a client's query, once it has what was asked about. Any thread may call these.
#ifndef GS_RPC_RESPONSES_H
#define GS_RPC_RESPONSES_H

#include "debug/debugger.h"
#include "rpc/messages.h"
#include "rpc/payload.h"

// Some messages, and then perhaps a tensor's bytes in chunks. Zero it to start.
typedef struct gs_responses {
  gs_payloads messages;
  gs_tensor *tensor;
  size_t tensor_bytes;
} gs_responses;

void gs_responses_free(gs_responses *responses);

size_t gs_responses_count(const gs_responses *responses);

// The caller owns the result.
gs_payload *gs_responses_get(const gs_responses *responses, size_t index);

// Packs the message, and adds it.
gs_status gs_respond(gs_responses *responses, const void *message, gs_error *err);

// Whether it asks for a tensor, a tile, a histogram or an element that is not finite.
bool gs_query_is_about_tensor(const gs_pb_query *query);

// NULL if it is no such query, or names no tensor.
const gs_pb_tensor_ref *gs_query_tensor(const gs_pb_query *query);

// The moment that a read, a survey or a question of why names; or NULL.
const gs_pb_moment *gs_query_moment(const gs_pb_query *query);

// Fails if the query is meant for another stop than this one, which is 0 while the target runs.
gs_status gs_query_require_stop(const gs_pb_query *query, uint64_t stop, gs_error *err);

// Slices and reduces what was seen, as such a query asks. `pool` may be NULL.
gs_status gs_respond_about_tensor(const gs_pb_query *query, const gs_observation *seen, gs_pool *pool,
                                  gs_responses *responses, gs_error *err);
gs_status gs_respond_with_profile(const gs_profile *survey, gs_responses *responses, gs_error *err);

#endif
