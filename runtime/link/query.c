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

static gs_debugger *hold(gs_access *access) {
  gs_debugger_acquire(access->debugger);
  set_holding(access, true);
  return access->debugger;
}

static void let_go(gs_access *access) {
  set_holding(access, false);
  gs_debugger_release(access->debugger);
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
  gs_debugger *debugger = hold(access);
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

static gs_status take_profile(gs_debugger *debugger, const char *root, gs_responses *out, gs_error *err) {
  const gs_profile *survey;
  gs_debugger_acquire(debugger);
  gs_status status = gs_debugger_profile(debugger, root, &survey, err);
  if (status == GS_OK) status = gs_respond_with_profile(survey, out, err);
  gs_debugger_release(debugger);
  return status;
}

gs_status gs_query_run(gs_access *access, const gs_pb_query *query, gs_responses *responses, gs_error *err) {
  if (gs_query_is_about_tensor(query)) return look(access, query, responses, err);
  if (query->request_case == GS_QUERY(SURVEY))
    return take_profile(access->debugger, query->survey->root, responses, err);
  gs_status status = gs_inquire(hold(access), access->studies, query, &responses->messages, err);
  let_go(access);
  return status;
}
