#include "link/query.h"

#include "debug/travel.h"
#include "link/inquiry.h"
#include "rpc/event_message.h"

static gs_status look(gs_debugger *debugger, const gs_pb_query *query, gs_access *access, gs_responses *out,
                      gs_error *err) {
  const gs_pb_tensor_ref *ref = gs_query_tensor(query);
  if (!ref) return gs_fail(err, GS_INVALID_ARGUMENT, "the request names no tensor");
  gs_moment at;
  GS_TRY(gs_moment_decode(ref->at, &at, err));
  gs_observation seen;
  gs_status status = gs_debugger_read_at(debugger, ref->root, ref->name, at, &seen, err);
  gs_pool *pool = gs_debugger_pool(debugger);
  gs_value value;
  if (status == GS_OK) value = *seen.value, seen.value = &value;  // it may move if the graph grows
  gs_access_release(access);
  GS_TRY(status);
  status = gs_respond_about_tensor(query, &seen, pool, out, err);
  gs_tensor_release(seen.tensor);
  gs_tensor_release(seen.previous);
  return status;
}

static gs_status take_profile(gs_debugger *debugger, const gs_pb_root_request *request, gs_responses *out,
                              gs_error *err) {
  gs_moment at;
  const gs_profile *survey;
  GS_TRY(gs_moment_decode(request->at, &at, err));
  GS_TRY(gs_debugger_profile(debugger, request->root, at, &survey, err));
  return gs_respond_with_profile(survey, out, err);
}

gs_status gs_query_run(gs_debugger *debugger, const gs_studies *studies, const gs_pb_query *query,
                       gs_access *access, gs_responses *responses, gs_error *err) {
  if (gs_query_is_about_tensor(query)) return look(debugger, query, access, responses, err);
  if (query->request_case == GS_QUERY(SURVEY)) return take_profile(debugger, query->survey, responses, err);
  return gs_inquire(debugger, studies, query, &responses->messages, err);
}
