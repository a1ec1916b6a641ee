// Finds the handler for a call, and gives each module its tick.
#include "hub/hub.h"

#include <stdio.h>
#include <string.h>

#include "hub/attach.h"
#include "hub/causes.h"
#include "hub/control.h"
#include "hub/events.h"
#include "hub/eviction.h"
#include "hub/health_query.h"
#include "hub/lifecycle.h"
#include "hub/pins.h"
#include "hub/queries.h"
#include "hub/relay.h"
#include "hub/rule_calls.h"
#include "hub/rules.h"
#include "hub/saver.h"
#include "hub/subscriptions.h"
#include "hub/target.h"
#include "hub/throttle.h"
#include "hub/tokens.h"

enum { FLUSHES_PER_ROUND = 8 };

typedef struct method {
  const char *name;
  gs_handler *handle;
  enum { CHANGES, STUDIES, LOOKS } effect;  // a study changes nothing, but may hold a target up for hours
} method;

static const method methods[] = {
    {"Subscribe", gs_subscribe, LOOKS},
    {"ListTargets", gs_list_targets, LOOKS},
    {"GetTarget", gs_get_target, LOOKS},
    {"Resume", gs_resume_target, CHANGES},
    {"Pause", gs_pause_target, CHANGES},
    {"Kill", gs_kill_target, CHANGES},
    {"Detach", gs_detach_target, CHANGES},
    {"DeleteTarget", gs_delete_target, CHANGES},
    {"AddWatch", gs_add_watch, CHANGES},
    {"UpdateWatch", gs_update_watch, CHANGES},
    {"RemoveWatch", gs_remove_watch, CHANGES},
    {"ListWatches", gs_list_watches, LOOKS},
    {"CheckWatch", gs_check_watch, LOOKS},
    {"Recheck", gs_recheck, CHANGES},
    {"ListPresets", gs_list_presets, LOOKS},
    {"AddBreakpoint", gs_add_breakpoint, CHANGES},
    {"UpdateBreakpoint", gs_update_breakpoint, CHANGES},
    {"RemoveBreakpoint", gs_remove_breakpoint, CHANGES},
    {"ListBreakpoints", gs_list_breakpoints, LOOKS},
    {"ListRules", gs_list_rules, LOOKS},
    {"ListHits", gs_list_hits, LOOKS},
    {"GetGraph", gs_get_graph, LOOKS},
    {"Survey", gs_profile_root, LOOKS},
    {"GetTimeline", gs_get_timeline, LOOKS},
    {"ReadTensor", gs_read_tensor, LOOKS},
    {"ReadTile", gs_read_tile, LOOKS},
    {"ReadHistogram", gs_read_histogram, LOOKS},
    {"FindNonfinite", gs_find_nonfinite, LOOKS},
    {"Why", gs_why, LOOKS},
    {"Travel", gs_travel_target, CHANGES},
    {"Write", gs_write_tensor, CHANGES},
    {"Search", gs_search_past, STUDIES},
    {"Precision", gs_study_precision, STUDIES},
    {"Diff", gs_study_diff, STUDIES},
    {"Extract", gs_extract, LOOKS},
    {"AddPin", gs_add_pin, CHANGES},
    {"RemovePin", gs_remove_pin, CHANGES},
    {"ListPins", gs_list_pins, LOOKS},
    {"GetHistory", gs_get_history, LOOKS},
    {"GetHealth", gs_get_health, LOOKS},
    {"GetCaller", gs_get_caller, LOOKS},
    {"IssueToken", gs_issue_token, CHANGES},
    {"ListTokens", gs_list_tokens, CHANGES},  // it is of use only to those who may change them
    {"WithdrawTokens", gs_withdraw_tokens, CHANGES},
};

static void take_request(gs_rpc_call *call, gs_payload *payload) {
  gs_hub *hub = call->context;
  const method *chosen = call->method;
  const gs_message_type *type =
      protobuf_c_service_descriptor_get_method_by_name(&graphstep__v1__debugger__descriptor, chosen->name)
          ->input;
  const void *request = payload ? gs_payload_unpack(payload, type, &hub->scratch) : NULL;
  gs_error err;
  gs_status status = request ? chosen->handle(hub, call, request, &err)
                             : gs_fail(&err, GS_INVALID_ARGUMENT, "%s takes a %s", chosen->name, type->name);
  if (status != GS_OK) gs_rpc_call_finish(call, status, err.message);
  gs_arena_free(&hub->scratch);
}

static const method *find_method(const char *path) {
  size_t prefix = strlen(GS_DEBUGGER_SERVICE);
  if (strncmp(path, GS_DEBUGGER_SERVICE, prefix) != 0) return NULL;
  for (size_t i = 0; i < GS_COUNT(methods); i++)
    if (!strcmp(path + prefix, methods[i].name)) return &methods[i];
  return NULL;
}

static gs_status authorise(gs_caller_role role, const char *path, gs_error *err) {
  const method *chosen = find_method(path);
  bool is_link = !strncmp(path, GS_LINK_SERVICE, strlen(GS_LINK_SERVICE));
  if (role == GS_ROLE_TARGET && !is_link)
    return gs_fail(err, GS_PERMISSION_DENIED, "this token is for targets, and can only attach one");
  if (role == GS_ROLE_READ_ONLY && (is_link || (chosen && chosen->effect != LOOKS)))
    return gs_fail(err, GS_PERMISSION_DENIED, "this token is read-only, and does not allow %s",
                   chosen ? chosen->name : "attaching a target");
  return GS_OK;
}

void gs_hub_accept(gs_hub *hub, gs_rpc_call *call, const char *path) {
  static const gs_rpc_call_handler awaiting_request = {.received = take_request};
  gs_error err;
  gs_status status = gs_tokens_admit(hub, call, &err);
  if (status == GS_OK) status = authorise(call->caller.role, path, &err);
  if (status != GS_OK) {
    gs_rpc_call_finish(call, status, err.message);
  } else if ((call->method = find_method(path))) {
    call->handler = &awaiting_request;
    call->context = hub;
    gs_rpc_call_read(call);
  } else if (!strcmp(path, GS_LINK_SERVICE "Attach")) {
    gs_attach_accept(hub, call);
  } else if (!strcmp(path, GS_LINK_SERVICE "Answer")) {
    gs_relay_accept(hub, call);
  } else {
    gs_error_set(&err, "the server has no method %s", path);
    gs_rpc_call_finish(call, GS_UNIMPLEMENTED, err.message);
  }
}

bool gs_hub_dispatch(gs_hub *hub) {
  bool has_more = gs_attach_end_round(hub);
  gs_saver_dispatch(hub);
  return gs_rpc_flush_some(&hub->unflushed, FLUSHES_PER_ROUND) || has_more;
}

void gs_hub_tick(gs_hub *hub, int64_t now_ns) {
  hub->now_ns = now_ns;
  gs_attach_tick(hub);
  gs_control_poll_waiters(hub);
  gs_targets_tick(hub);
  gs_rule_calls_tick(hub);
  gs_rules_tick(hub);
  gs_eviction_tick(hub);
  gs_throttle_tick(hub);
  gs_subscriptions_tick(hub);
  gs_saver_tick(hub);
  gs_arena_free(&hub->scratch);
}

gs_status gs_hub_create(const gs_token *token, gs_hub **out_hub, gs_error *err) {
  if (!(*out_hub = calloc(1, sizeof **out_hub))) return gs_out_of_memory(err);
  (*out_hub)->token = *token;
  TAILQ_INIT(&(*out_hub)->unflushed);
  return GS_OK;
}

void gs_hub_introduce(gs_hub *hub, const char *grpc_address, bool expects_target) {
  hub->expects_target = expects_target;
  snprintf(hub->address.text, sizeof hub->address.text, "%s", grpc_address);
}

void gs_hub_set_warn_callback(gs_hub *hub, void (*warn)(const char *text)) { hub->warn = warn; }

void gs_hub_destroy(gs_hub *hub) {
  if (!hub) return;
  gs_saver_close(hub);
  while (hub->targets.count) gs_target_destroy(hub->targets.items[0]);
  gs_rules_free(hub);
  gs_tokens_free(hub);
  gs_vector_free(&hub->targets);
  gs_vector_free(&hub->pins);
  gs_events_free(hub);
  gs_batch_free(&hub->persistence.batch);
  gs_vector_free(&hub->waiters);
  gs_vector_free(&hub->relays);
  gs_vector_free(&hub->confirmations);
  gs_vector_free(&hub->deferring);
  gs_arena_free(&hub->scratch);
  free(hub);
}
