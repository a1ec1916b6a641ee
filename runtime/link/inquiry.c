#include "link/inquiry.h"

#include <inttypes.h>

#include "debug/fault/why.h"
#include "debug/match.h"
#include "debug/replay.h"
#include "debug/travel.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"

static gs_status offset_of_index(gs_debugger *debugger, const gs_pb_why_request *request, gs_moment at,
                                 size_t *out_offset, gs_error *err) {
  const char *name = request->tensor->name;
  gs_observation seen;
  GS_TRY(gs_debugger_read_at(debugger, request->tensor->root, name, at, &seen, err));
  gs_shape shape = seen.tensor->shape;
  gs_tensor_release(seen.tensor);
  gs_tensor_release(seen.previous);
  if (shape.rank != request->n_index)
    return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' has rank %zu, but the index has %zu numbers", name,
                   (size_t)shape.rank, request->n_index);
  *out_offset = 0;
  for (size_t axis = 0; axis < shape.rank; axis++) {
    if (request->index[axis] < 0 || request->index[axis] >= shape.dims[axis])
      return gs_fail(err, GS_OUT_OF_RANGE, "%" PRId64 " is outside axis %zu of '%s', whose size is %" PRId64,
                     request->index[axis], axis, name, shape.dims[axis]);
    *out_offset = *out_offset * (size_t)shape.dims[axis] + (size_t)request->index[axis];
  }
  return GS_OK;
}

gs_status gs_inquire_why(gs_debugger *debugger, const gs_pb_why_request *request, gs_cause **out_cause,
                         gs_error *err) {
  const gs_pb_tensor_ref *ref = request->tensor;
  if (!ref) return gs_fail(err, GS_INVALID_ARGUMENT, "the request names no tensor");
  if (*ref->slice || ref->version != GS_VERSION_OF_TENSOR(LATEST))
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "a cause is asked of a whole tensor, without a slice or a version");
  gs_moment at;
  GS_TRY(gs_moment_decode(ref->at, &at, err));
  size_t offset = request->element_case == GS_WHY(OFFSET) ? GS_MIN(request->offset, SIZE_MAX - 1) : SIZE_MAX;
  if (request->n_index) GS_TRY(offset_of_index(debugger, request, at, &offset, err));
  return gs_debugger_why(debugger, ref->root, ref->name, at, offset, out_cause, err);
}

static gs_status why(gs_debugger *debugger, const gs_pb_why_request *request, gs_payloads *responses,
                     gs_error *err) {
  gs_cause *cause;
  GS_TRY(gs_inquire_why(debugger, request, &cause, err));
  gs_arena arena = {0};
  gs_pb_cause *message = gs_cause_encode(cause, &arena);
  bool added = message && gs_payloads_add(responses, message);
  gs_arena_free(&arena);
  gs_cause_destroy(cause);
  return added ? GS_OK : gs_out_of_memory(err);
}

// The list has room.
static void respond_with_hit(void *responses, const gs_hit *hit) {
  gs_arena arena = {0};
  gs_hit_message room;
  gs_hit_encode(hit, &room)->cause = gs_cause_encode(hit->cause, &arena);
  gs_payloads_add(responses, &GS_PB(search_result, .hit = &room.message));
  gs_arena_free(&arena);
}

static gs_status search(gs_debugger *debugger, const char *text, gs_payloads *responses, gs_error *err) {
  if (!gs_vector_reserve(responses, 1)) return gs_out_of_memory(err);
  gs_watch *watch;
  GS_TRY(gs_watch_parse(text, &watch, NULL, err));
  size_t count;
  const gs_graph *const *roots = gs_debugger_roots(debugger, &count);
  gs_status status = gs_watch_count_matches(watch, roots, count, err)
                         ? gs_debugger_search(debugger, watch, respond_with_hit, responses, err)
                         : GS_NOT_FOUND;
  gs_watch_destroy(watch);
  if (!responses->count) gs_payloads_add(responses, &GS_PB(search_result, ));
  return status;
}

gs_status gs_inquire(gs_debugger *debugger, const gs_studies *studies, const gs_pb_query *query,
                     gs_payloads *responses, gs_error *err) {
  if (query->request_case == GS_QUERY(WHY)) return why(debugger, query->why, responses, err);
  if (query->request_case == GS_QUERY(SEARCH)) return search(debugger, query->search->watch, responses, err);
  if (!query->request_case)
    return gs_fail(err, GS_UNIMPLEMENTED, "the target is older than the server, and cannot answer that");
  if (!studies) return gs_fail(err, GS_FAILED_PRECONDITION, "this target lacks the ability to do that");
  gs_debugger_look_ahead(debugger, query->request_case != GS_QUERY(EXTRACT));
  gs_status status = studies->answer(studies, debugger, query, responses, err);
  gs_debugger_look_ahead(debugger, false);
  return status;
}
