// Finds the handler for a call.
#include <stdio.h>
#include <string.h>

#include "hub/state.h"

typedef struct method {
  const char *name;
  gs_handler *handle;
} method;

static const method methods[] = {
    {"Subscribe", gs_subscribe},
    {"ListTargets", gs_list_targets},
    {"GetTarget", gs_get_target},
    {"Resume", gs_resume_target},
    {"Pause", gs_pause_target},
    {"Kill", gs_kill_target},
    {"Detach", gs_detach_target},
    {"AddWatch", gs_add_watch},
    {"UpdateWatch", gs_update_watch},
    {"RemoveWatch", gs_remove_watch},
    {"ListWatches", gs_list_watches},
    {"CheckWatch", gs_check_watch},
    {"Recheck", gs_recheck},
    {"ListPresets", gs_list_presets},
    {"AddBreakpoint", gs_add_breakpoint},
    {"UpdateBreakpoint", gs_update_breakpoint},
    {"RemoveBreakpoint", gs_remove_breakpoint},
    {"ListBreakpoints", gs_list_breakpoints},
    {"ListHits", gs_list_hits},
    {"GetGraph", gs_get_graph},
    {"Survey", gs_survey_root},
    {"GetTimeline", gs_get_timeline},
    {"ReadTensor", gs_read_tensor},
    {"ReadTile", gs_read_tile},
    {"ReadHistogram", gs_read_histogram},
    {"FindNonfinite", gs_find_nonfinite},
    {"Why", gs_why},
    {"Travel", gs_travel_target},
    {"Write", gs_write_tensor},
    {"Search", gs_search_past},
    {"Precision", gs_study_precision},
    {"Diff", gs_study_diff},
    {"Extract", gs_extract},
    {"AddPin", gs_add_pin},
    {"RemovePin", gs_remove_pin},
    {"ListPins", gs_list_pins},
    {"GetHistory", gs_get_history},
};

static void take_request(gs_call *call, gs_payload *payload) {
  gs_hub *hub = call->context;
  const method *chosen = call->method;
  const gs_message_type *type =
      protobuf_c_service_descriptor_get_method_by_name(&graphstep__v1__debugger__descriptor, chosen->name)
          ->input;
  const void *request = payload ? gs_payload_unpack(payload, type, &hub->scratch) : NULL;
  gs_error err;
  gs_status status = request ? chosen->handle(hub, call, request, &err)
                             : gs_fail(&err, GS_INVALID_ARGUMENT, "%s takes a %s", chosen->name, type->name);
  if (status != GS_OK) gs_call_finish(call, status, err.message);
  gs_arena_free(&hub->scratch);
}

static const method *find_method(const char *path) {
  size_t prefix = strlen(GS_DEBUGGER_SERVICE);
  if (strncmp(path, GS_DEBUGGER_SERVICE, prefix) != 0) return NULL;
  for (size_t i = 0; i < GS_COUNT(methods); i++)
    if (!strcmp(path + prefix, methods[i].name)) return &methods[i];
  return NULL;
}

void gs_hub_accept(gs_hub *hub, gs_call *call, const char *path) {
  static const gs_call_handler awaiting_request = {.received = take_request};
  if ((call->method = find_method(path))) {
    call->handler = &awaiting_request;
    call->context = hub;
    gs_call_read(call);
  } else if (!strcmp(path, GS_LINK_SERVICE "Attach")) {
    gs_attach_accept(hub, call);
  } else if (!strcmp(path, GS_LINK_SERVICE "Answer")) {
    gs_relay_accept(hub, call);
  } else {
    gs_error err;
    gs_error_set(&err, "the server has no method %s", path);
    gs_call_finish(call, GS_UNIMPLEMENTED, err.message);
  }
}

bool gs_hub_dispatch(gs_hub *hub) {
  bool has_more = gs_attach_end_round(hub);
  gs_keeper_dispatch(hub);
  return has_more;
}

void gs_hub_tick(gs_hub *hub, int64_t now_ns) {
  hub->now_ns = now_ns;
  gs_attach_tick(hub);
  gs_control_settle(hub);
  gs_targets_tick(hub);
  gs_rules_tick(hub);
  gs_forget_tick(hub);
  gs_flood_tick(hub);
  gs_events_tick(hub);
  gs_keeper_tick(hub);
  gs_arena_free(&hub->scratch);
}

gs_status gs_hub_create(gs_hub **out_hub, gs_error *err) {
  return (*out_hub = calloc(1, sizeof **out_hub)) ? GS_OK : gs_out_of_memory(err);
}

void gs_hub_set_address(gs_hub *hub, const char *grpc_address) {
  snprintf(hub->address.text, sizeof hub->address.text, "%s", grpc_address);
}

void gs_hub_set_warner(gs_hub *hub, void (*warn)(const char *text)) { hub->warn = warn; }

void gs_hub_destroy(gs_hub *hub) {
  if (!hub) return;
  gs_keeper_close(hub);
  while (hub->targets.count) gs_target_destroy(hub->targets.items[0]);
  gs_rules_free(hub);
  gs_vector_free(&hub->targets);
  gs_vector_free(&hub->pins);
  gs_events_free(hub);
  gs_batch_free(&hub->keeper.batch);
  gs_vector_free(&hub->waiters);
  gs_vector_free(&hub->relays);
  gs_vector_free(&hub->put_off);
  gs_arena_free(&hub->scratch);
  free(hub);
}
