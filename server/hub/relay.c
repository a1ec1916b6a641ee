#include "hub/relay.h"

#include <unistd.h>

#include "hub/commands.h"
#include "hub/kept_query.h"
#include "hub/names.h"
#include "hub/target.h"
#include "rpc/responses.h"

enum { MAX_RELAYS_PER_TARGET = 64 };

typedef struct gs_relay {
  gs_hub *hub;
  uint64_t command;
  gs_rpc_call *client;
  gs_target *target;    // NULL once it is gone
  gs_rpc_call *answer;  // NULL until it opens
  uint64_t responses_left;
  bool is_confined;  // as its target is; then `command` cannot be guessed
} gs_relay;

static void forget(gs_relay *relay) {
  GS_REMOVE_ITEM(&relay->hub->relays, relay);
  free(relay);
}

static void finish(gs_relay *relay, gs_status status, const char *message) {
  gs_rpc_call_finish(relay->client, status, message);
  if (relay->answer) gs_rpc_call_reply(relay->answer, &GS_PB(empty, ));
  forget(relay);
}

static void on_answer_broken(gs_rpc_call *call) {
  gs_relay *relay = call->context;
  relay->answer = NULL;
  finish(relay, GS_ABORTED, "the target went away in the middle of its answer");
}

static void on_client_drained(gs_rpc_call *call) {
  gs_relay *relay = call->context;
  if (relay->answer) gs_rpc_call_read(relay->answer);
}

static void on_client_cancelled(gs_rpc_call *call) {
  gs_relay *relay = call->context;
  if (relay->answer)
    gs_rpc_call_finish(relay->answer, GS_CANCELLED, "the client has gone");
  else if (relay->target)
    gs_target_command(relay->target,
                      GS_PB(command, .body_case = GS_COMMAND(CANCEL), .cancel = relay->command));
  forget(relay);
}

static void on_response(gs_rpc_call *call, gs_payload *payload) {
  gs_relay *relay = call->context;
  if (!payload) {
    gs_rpc_call_finish(call, GS_ABORTED, "responses are missing");
    on_answer_broken(call);
    return;
  }
  gs_rpc_call_send_payload(relay->client, gs_payload_copy(payload));
  if (!--relay->responses_left)
    finish(relay, GS_OK, "");
  else if (relay->client->backlog_bytes < GS_CHUNK_BYTES)
    gs_rpc_call_read(call);
}

static gs_relay *find_unanswered(const gs_hub *hub, const gs_pb_reply *reply) {
  GS_EACH (relay, hub->relays) {
    if (reply && (*relay)->command == reply->command && !(*relay)->answer) return *relay;
  }
  return NULL;
}

static void on_opening(gs_rpc_call *call, gs_payload *payload) {
  static const gs_rpc_call_handler handler = {.received = on_response, .cancelled = on_answer_broken};
  gs_hub *hub = call->context;
  const gs_pb_opening *opening =
      payload ? gs_payload_unpack(payload, GS_PB_TYPE(opening), &hub->scratch) : NULL;
  gs_relay *relay = opening ? find_unanswered(hub, opening->reply) : NULL;
  if (!relay || (call->caller.role != GS_ROLE_ADMIN && !relay->is_confined)) {
    gs_rpc_call_finish(call, GS_CANCELLED, "nobody is waiting for this answer");
  } else {
    call->handler = &handler;
    call->context = relay;
    relay->answer = call;
    if ((relay->responses_left = opening->responses))
      gs_rpc_call_read(call);
    else
      finish(relay, (gs_status)opening->reply->code, opening->reply->message);
  }
  gs_arena_free(&hub->scratch);
}

void gs_relay_accept(gs_hub *hub, gs_rpc_call *call) {
  static const gs_rpc_call_handler handler = {.received = on_opening};
  call->handler = &handler;
  call->context = hub;
  gs_rpc_call_read(call);
}

void gs_relay_take_reply(gs_target *target, const gs_pb_reply *reply) {
  gs_relay *relay = find_unanswered(target->hub, reply);
  if (relay && relay->target == target) finish(relay, (gs_status)reply->code, reply->message);
}

// An answer that is under way may yet be completed from what has been sent.
void gs_relay_abandon(gs_target *target) {
  for (size_t i = target->hub->relays.count; i--;) {
    gs_relay *relay = target->hub->relays.items[i];
    if (relay->target != target) continue;
    relay->target = NULL;
    if (!relay->answer) finish(relay, GS_ABORTED, "the target went away before it answered");
  }
}

// It changes nothing, but may hold the target up for hours.
static bool is_study(const gs_pb_query *query) {
  return query->request_case == GS_QUERY(SEARCH) || query->request_case == GS_QUERY(PRECISION) ||
         query->request_case == GS_QUERY(DIFF);
}

// A target that knows nothing of a part of the moment would answer for another.
static gs_status check_moment(const gs_target *target, const gs_pb_query *query, gs_error *err) {
  GS_TRY(gs_query_require_stop(query, target->shown.stop ? target->shown.stop->number : 0, err));
  const gs_pb_moment *at = gs_query_moment(query);
  if (!at || gs_target_can(target, "moments") ||
      !(at->updated || *at->root || query->request_case == GS_QUERY(SURVEY)))
    return GS_OK;
  return gs_fail(err, GS_FAILED_PRECONDITION,
                 "target '%s' cannot be read at that moment: it knows only a tensor's step and event",
                 target->shown.name);
}

gs_status gs_relay_ask(gs_hub *hub, gs_rpc_call *call, const char *target_name, gs_pb_query query,
                       gs_error *err) {
  static const gs_rpc_call_handler handler = {.drained = on_client_drained, .cancelled = on_client_cancelled};
  gs_selection chosen;
  GS_TRY(gs_target_select(hub, call, target_name, &chosen, err));
  if (is_study(&query)) GS_TRY(gs_selection_require_control(&chosen, &call->caller, err));
  gs_target *target = chosen.target;
  if (!gs_target_answers(target) && target->kept.tensors.count && gs_query_tensor(&query))
    return gs_kept_query_start(target, call, &query, err);
  if (!gs_target_answers(target)) {
    gs_target_require_live(target, err);
    gs_error_prefix(err, "tensors stay in the target");
    return GS_FAILED_PRECONDITION;
  }
  GS_TRY(check_moment(target, &query, err));
  size_t in_flight = 0;
  GS_EACH (relay, hub->relays) in_flight += (*relay)->target == target;
  if (in_flight >= (size_t)gs_limit_for(call, MAX_RELAYS_PER_TARGET))
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "target '%s' is already answering %zu reads",
                   target->shown.name, in_flight);
  uint64_t command = ++hub->last_command;
  if (target->is_confined && getentropy(&command, sizeof command))
    return gs_fail(err, GS_INTERNAL, "cannot get random bytes");
  gs_relay *relay = malloc(sizeof *relay);
  if (!relay || !gs_vector_push(&hub->relays, relay)) return free(relay), gs_out_of_memory(err);
  *relay = (gs_relay){
      .hub = hub, .command = command, .client = call, .target = target, .is_confined = target->is_confined};
  call->handler = &handler;
  call->context = relay;
  gs_target_command(target,
                    GS_PB(command, .id = relay->command, .body_case = GS_COMMAND(QUERY), .query = &query));
  return GS_OK;
}

#define RELAYED(handler, NAME, field)                                                           \
  gs_status handler(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {       \
    gs_pb_query query = GS_PB(query, .request_case = GS_QUERY(NAME), .field = (void *)message); \
    return gs_relay_ask(hub, call, query.field->target, query, err);                            \
  }

RELAYED(gs_read_tensor, TENSOR, tensor)
RELAYED(gs_read_tile, TILE, tile)
RELAYED(gs_read_histogram, HISTOGRAM, histogram)
RELAYED(gs_find_nonfinite, NONFINITE, nonfinite)
RELAYED(gs_profile_root, SURVEY, survey)
RELAYED(gs_search_past, SEARCH, search)
RELAYED(gs_study_precision, PRECISION, precision)
RELAYED(gs_study_diff, DIFF, diff)
