#include "hub/rule_calls.h"

#include "debug/presets.h"
#include "hub/persistence.h"
#include "hub/rules.h"

#define CONFIRM_TIMEOUT_NS GS_NS_PER_S

static const void *shown_of(const gs_rule *rule) { return &rule->shown_watch; }  // or the breakpoint

static void forget_confirmation(gs_confirmation *c) {
  GS_REMOVE_ITEM(&c->hub->confirmations, c);
  free(c);
}

static void on_cancelled(gs_rpc_call *call) { forget_confirmation(call->context); }

static void conclude(gs_confirmation *c) {
  gs_rule **place;
  gs_error err;
  gs_rules_rematch(c->hub);
  gs_status status = gs_rules_find(c->hub, c->rules, c->rule, &place, &err);
  if (status == GS_OK) status = gs_persistence_reply(c->hub, c->call, shown_of(*place), &err);
  if (status != GS_OK) gs_rpc_call_finish(c->call, status, err.message);
  forget_confirmation(c);
}

void gs_rule_calls_take_reply(gs_target *target, const gs_pb_reply *reply) {
  GS_EACH (place, target->hub->confirmations) {
    if ((*place)->command != reply->command) continue;
    if (!--(*place)->replies_left) conclude(*place);
    return;
  }
}

static gs_status put_and_reply(gs_hub *hub, gs_rpc_call *call, const gs_pb_rule *given, gs_rule **place,
                               bool confirm, gs_error *err) {
  static const gs_rpc_call_handler handler = {.cancelled = on_cancelled};
  if (confirm && hub->confirmations.count >= GS_MAX_WAITING_CALLS)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "%d calls are already waiting for targets",
                   GS_MAX_WAITING_CALLS);
  gs_confirmation *c = confirm ? malloc(sizeof *c) : NULL;
  if (confirm && (!c || !gs_vector_reserve(&hub->confirmations, 1))) return free(c), gs_out_of_memory(err);
  if (c)
    *c = (gs_confirmation){hub, call, .command = ++hub->last_command,
                           .deadline_ns = hub->now_ns + CONFIRM_TIMEOUT_NS};
  gs_rule *rule;
  gs_status status = gs_rules_put(hub, given, place, c, &rule, err);
  if (status != GS_OK || !c || !c->replies_left) {
    free(c);
    return status != GS_OK ? status : gs_persistence_reply(hub, call, shown_of(rule), err);
  }
  c->rules = rule->watch ? &hub->watches : &hub->breakpoints;
  c->rule = rule->id;
  hub->confirmations.items[hub->confirmations.count++] = c;
  call->handler = &handler;
  call->context = c;
  return GS_OK;
}

static gs_status put_watch(gs_hub *hub, gs_rpc_call *call, const gs_pb_watch *watch, gs_rule **place,
                           gs_error *err) {
  gs_pb_rule given = GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = (gs_pb_watch *)watch);
  return put_and_reply(hub, call, &given, place, watch->confirm, err);
}

static gs_status put_breakpoint(gs_hub *hub, gs_rpc_call *call, const gs_pb_breakpoint *breakpoint,
                                gs_rule **place, gs_error *err) {
  gs_pb_rule given =
      GS_PB(rule, .sort_case = GS_RULE(BREAKPOINT), .breakpoint = (gs_pb_breakpoint *)breakpoint);
  return put_and_reply(hub, call, &given, place, breakpoint->confirm, err);
}

void gs_rule_calls_tick(gs_hub *hub) {
  for (size_t i = hub->confirmations.count; i--;)
    if (hub->confirmations.items[i]->deadline_ns <= hub->now_ns) conclude(hub->confirmations.items[i]);
}

static gs_status remove_rule(gs_hub *hub, gs_rpc_call *call, gs_rules *rules, const gs_pb_id_request *request,
                             gs_error *err) {
  gs_rule **place;
  GS_TRY(gs_rules_find(hub, rules, request->id, &place, err));
  gs_rules_remove(hub, rules, place);
  return gs_persistence_reply(hub, call, &GS_PB(empty, ), err);
}

gs_status gs_add_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return put_watch(hub, call, message, NULL, err);
}

gs_status gs_update_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_watch *watch = message;
  gs_rule **place;
  GS_TRY(gs_rules_find(hub, &hub->watches, watch->id, &place, err));
  return put_watch(hub, call, watch, place, err);
}

gs_status gs_remove_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return remove_rule(hub, call, &hub->watches, message, err);
}

gs_status gs_list_watches(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_watch_list list = GS_PB(watch_list, );
  list.watches = gs_watches_describe(hub, &list.n_watches);
  return gs_hub_reply(hub, call, &list, err);
}

gs_status gs_check_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_watch *request = message;
  gs_watch *watch;
  gs_span where = {0};
  gs_error said = {""};
  if (gs_watch_parse(request->text, &watch, &where, &said) != GS_OK)
    return gs_rpc_call_reply(
        call, &GS_PB(watch_check, .error = said.message, .error_offset = (uint32_t)where.offset,
                     .error_length = (uint32_t)where.length));
  size_t matches = gs_rules_try_watch(hub, request, watch, &said);
  gs_watch_destroy(watch);
  return gs_hub_reply(hub, call, &GS_PB(watch_check, .matches = matches, .warning = said.message), err);
}

gs_status gs_list_presets(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_preset **list = gs_message_list(GS_PB_TYPE(preset), gs_preset_count, &hub->scratch);
  for (size_t i = 0; list && i < gs_preset_count; i++) {
    const gs_preset *p = &gs_presets[i];
    *list[i] = GS_PB(preset, .name = (char *)p->name, .title = (char *)p->title, .text = (char *)p->text,
                     .advice = (char *)p->advice, .recommended = p->recommended);
  }
  return gs_hub_reply(hub, call, &GS_PB(preset_list, .n_presets = gs_preset_count, .presets = list), err);
}

gs_status gs_add_breakpoint(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return put_breakpoint(hub, call, message, NULL, err);
}

gs_status gs_update_breakpoint(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_breakpoint *breakpoint = message;
  gs_rule **place;
  GS_TRY(gs_rules_find(hub, &hub->breakpoints, breakpoint->id, &place, err));
  return put_breakpoint(hub, call, breakpoint, place, err);
}

gs_status gs_remove_breakpoint(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return remove_rule(hub, call, &hub->breakpoints, message, err);
}

gs_status gs_list_breakpoints(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_breakpoint_list list = GS_PB(breakpoint_list, );
  list.breakpoints = gs_breakpoints_describe(hub, &list.n_breakpoints);
  return gs_hub_reply(hub, call, &list, err);
}
