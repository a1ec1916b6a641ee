#include "link/query.h"

#include "debug/travel.h"
#include "link/inquiry.h"
#include "rpc/event_message.h"

static void set_holding(gs_access *access, bool holding) {
  pthread_mutex_lock(&access->lock);
  access->holding = holding;
  if (holding && access->cancelled) gs_debugger_cancel(access->debugger);
  pthread_mutex_unlock(&access->lock);
}

static void let_go(gs_access *access) {
  set_holding(access, false);
  gs_debugger_release(access->debugger);
}

// Holds the debugger, unless this fails.
static gs_status hold(gs_access *access, const gs_pb_query *query, gs_error *err) {
  gs_debugger_acquire(access->debugger);
  set_holding(access, true);
  gs_status status =
      gs_query_require_stop(query, gs_debugger_is_stopped(access->debugger) ? *access->stop_count : 0, err);
  if (status != GS_OK) let_go(access);
  return status;
}

void gs_access_cancel(gs_access *access) {
  pthread_mutex_lock(&access->lock);
  access->cancelled = true;
  if (access->holding) gs_debugger_cancel(access->debugger);
  pthread_mutex_unlock(&access->lock);
}

static gs_status look(gs_access *access, const gs_pb_query *query, gs_responses *out, gs_error *err) {
  const gs_pb_tensor_ref *ref = gs_query_tensor(query);
  if (!ref) return gs_fail(err, GS_INVALID_ARGUMENT, "the request names no tensor");
  gs_moment at;
  GS_TRY(gs_moment_decode(ref->at, &at, err));
  gs_observation seen;
  gs_debugger *debugger = access->debugger;
  GS_TRY(hold(access, query, err));
  gs_status status = gs_debugger_read_at(debugger, ref->root, ref->name, at, &seen, err);
  gs_pool *pool = gs_debugger_pool(debugger);
  gs_value value;
  if (status == GS_OK) value = *seen.value, seen.value = &value;  // it may move if the graph grows
  let_go(access);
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

gs_status gs_query_run(gs_access *access, const gs_pb_query *query, gs_responses *responses, gs_error *err) {
  if (gs_query_is_about_tensor(query)) return look(access, query, responses, err);
  GS_TRY(hold(access, query, err));
  gs_status status = query->request_case == GS_QUERY(SURVEY)
                         ? take_profile(access->debugger, query->survey, responses, err)
                         : gs_inquire(access->debugger, access->studies, query, &responses->messages, err);
  let_go(access);
  return status;
}
