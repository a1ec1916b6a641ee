#include "hub/causes.h"

#include <inttypes.h>
#include <math.h>

#include "hub/hits.h"
#include "hub/names.h"
#include "hub/relay.h"
#include "hub/target.h"

typedef struct found_hit {
  gs_target *target;
  size_t at;  // in its log
  gs_pb_hit *hit;
} found_hit;

static gs_pb_hit *unpack(const gs_target *target, size_t at) {
  return gs_logged_hit_unpack(&target->hits.hits.items[at], &target->hub->scratch);
}

// An id is enough by itself, whichever target had the hit.
static gs_status locate(gs_hub *hub, gs_rpc_call *call, const gs_pb_why_request *request, found_hit *out,
                        gs_error *err) {
  if (!request->hit) {
    gs_selection chosen;
    GS_TRY(gs_target_select(hub, call, request->target, &chosen, err));
    gs_hit_ref place = chosen.job ? gs_hits_first_bad(chosen.job)
                                  : (gs_hit_ref){chosen.target, chosen.target->hits.hits.count - 1};
    if (!place.target || !place.target->hits.hits.count)
      return gs_fail(err, GS_NOT_FOUND, "target '%s' has had no hit; name a tensor",
                     gs_selection_name(&chosen));
    *out = (found_hit){.target = place.target, .at = place.at};
    return GS_OK;
  }
  GS_EACH (target, hub->targets) {
    const gs_hit_log *log = &(*target)->hits;
    *out = (found_hit){.target = *target, .at = gs_hit_log_after(log, request->hit - 1)};
    if (out->at < log->hits.count && log->hits.items[out->at].id == request->hit)
      return gs_target_select(hub, call, (*target)->shown.id, &(gs_selection){0}, err);  // to name it
  }
  return gs_fail(err, GS_NOT_FOUND, "there is no hit %" PRIu64, request->hit);
}

static gs_status find_hit(gs_hub *hub, gs_rpc_call *call, const gs_pb_why_request *request, found_hit *out,
                          gs_error *err) {
  GS_TRY(locate(hub, call, request, out, err));
  return (out->hit = unpack(out->target, out->at)) ? GS_OK : gs_out_of_memory(err);
}

// The hits of a group have one cause, so that of the first will do when the target cannot be asked.
static const gs_pb_cause *cause_of_group(const found_hit *found) {
  for (size_t at = found->at; at--;) {
    const gs_logged_hit *logged = &found->target->hits.hits.items[at];
    const gs_pb_hit *leader =
        logged->leads && logged->group == found->hit->group ? unpack(found->target, at) : NULL;
    if (leader) return leader->cause;
  }
  return NULL;
}

// Asks of the hit's tensor as it was then. The result lies in the scratch arena, and is NULL if that fails.
static gs_pb_why_request *about_tensor(const found_hit *found, gs_pb_why_request request) {
  const gs_pb_position *position = found->hit->position;
  gs_pb_moment at = GS_PB(moment, .step = position->step, .event = position->event,
                          .updated = position->updated && gs_target_can(found->target, "moments"));
  gs_pb_tensor_ref ref = GS_PB(tensor_ref, .name = found->hit->tensor, .root = position->root, .at = &at);
  request.target = found->target->shown.id;
  request.tensor = &ref;
  return gs_message_clone(&request, &found->target->hub->scratch);
}

gs_status gs_why(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_why_request *request = (gs_pb_why_request *)message;
  if (request->tensor && request->hit)
    return gs_fail(err, GS_INVALID_ARGUMENT, "ask of a tensor or of a hit, not both");
  if (!request->tensor) {
    found_hit found;
    GS_TRY(find_hit(hub, call, request, &found, err));
    const gs_pb_cause *kept = found.hit->cause;
    if (!kept && !gs_target_answers(found.target)) kept = cause_of_group(&found);
    if (kept && !request->element_case && !request->n_index) return gs_rpc_call_reply(call, kept);
    if (!(request = about_tensor(&found, *request))) return gs_out_of_memory(err);
  }
  return gs_relay_ask(hub, call, request->target, GS_PB(query, .request_case = GS_QUERY(WHY), .why = request),
                      err);
}

gs_status gs_extract(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_extract_request request = *(const gs_pb_extract_request *)message;
  if (!*request.node && !(request.cause && request.cause->tensor)) {
    gs_pb_why_request why = request.cause ? *request.cause : GS_PB(why_request, );
    why.target = request.target;
    found_hit found;
    GS_TRY(find_hit(hub, call, &why, &found, err));
    // A fault's hit is at its origin, and its path starts where it showed.
    const gs_pb_cause *kept = found.hit->cause;
    if (kept && kept->n_path && !isfinite(kept->path[0]->element->value)) {
      found.hit->position = kept->path[0]->position;
      found.hit->tensor = kept->path[0]->element->tensor;
    }
    if (!(request.cause = about_tensor(&found, why))) return gs_out_of_memory(err);
    request.target = request.cause->target;
  }
  return gs_relay_ask(hub, call, request.target,
                      GS_PB(query, .request_case = GS_QUERY(EXTRACT), .extract = &request), err);
}
