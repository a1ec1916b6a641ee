#include "hub/rule_calls.h"

#include <inttypes.h>

#include "debug/presets.h"
#include "hub/names.h"
#include "hub/rule_matches.h"
#include "hub/rules.h"
#include "hub/target.h"

#define CONFIRM_TIMEOUT_NS GS_NS_PER_S

static const void *shown_of(const gs_rule *rule) { return &rule->shown_watch; }  // or the breakpoint

static gs_status reply_when_saved(gs_hub *hub, gs_rpc_call *call, const void *response, gs_error *err) {
  return hub->persistence.options.persists_rules ? gs_persistence_reply(hub, call, response, err)
                                                 : gs_hub_reply(hub, call, response, err);
}

// ---- Whose they are

static bool is_meant_for(const gs_hub *hub, const gs_rule *rule, const char *user) {
  if (!strcmp(rule->scope.owner, user)) return true;
  for (size_t i = 0; *rule->scope.target && i < hub->targets.count; i++)
    if (gs_rule_applies(rule, hub->targets.items[i]))
      return gs_target_belongs_to(hub->targets.items[i], user);
  return false;
}

static gs_status find_to_change(gs_hub *hub, const gs_caller *caller, const gs_rules *rules, uint64_t id,
                                gs_rule ***out_place, gs_error *err) {
  GS_TRY(gs_rules_find(hub, rules, id, out_place, err));
  const gs_rule *rule = **out_place;
  if (caller->role == GS_ROLE_ADMIN || is_meant_for(hub, rule, caller->user)) return GS_OK;
  return gs_fail(err, GS_PERMISSION_DENIED, "%s %" PRIu64 " belongs to %s",
                 rule->watch ? "watch" : "breakpoint", id, rule->scope.owner);
}

static gs_rule_scope scope_of(const gs_caller *caller, const gs_selection *chosen) {
  return (gs_rule_scope){caller->user, chosen ? gs_selection_id(chosen) : "",
                         chosen ? gs_selection_name(chosen) : "", false};
}

static gs_status choose_scope(gs_hub *hub, gs_rpc_call *call, const char *target_name,
                              gs_rule_scope *out_scope, gs_error *err) {
  *out_scope = scope_of(&call->caller, NULL);
  if (!*target_name) return GS_OK;
  gs_selection chosen;
  GS_TRY(gs_target_select_to_change(hub, call, target_name, &chosen, err));
  if (chosen.target->shown.end && !chosen.target->is_archive)
    return gs_target_require_live(chosen.target, err);
  *out_scope = scope_of(&call->caller, &chosen);
  return GS_OK;
}

// ---- Changing them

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
  if (status == GS_OK) status = reply_when_saved(c->hub, c->call, shown_of(*place), &err);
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

static gs_status put_and_reply(gs_hub *hub, gs_rpc_call *call, const gs_pb_rule *given,
                               const gs_rule_scope *scope, gs_rule **place, bool confirm, gs_error *err) {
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
  gs_status status =
      gs_rules_put(hub, given, scope, place, (gs_rule_change){call->caller.user, c}, &rule, err);
  if (status != GS_OK || !c || !c->replies_left) {
    free(c);
    return status != GS_OK ? status : reply_when_saved(hub, call, shown_of(rule), err);
  }
  c->rules = rule->watch ? &hub->watches : &hub->breakpoints;
  c->rule = rule->id;
  hub->confirmations.items[hub->confirmations.count++] = c;
  call->handler = &handler;
  call->context = c;
  return GS_OK;
}

void gs_rule_calls_tick(gs_hub *hub) {
  for (size_t i = hub->confirmations.count; i--;)
    if (hub->confirmations.items[i]->deadline_ns <= hub->now_ns) conclude(hub->confirmations.items[i]);
}

static gs_pb_rule as_rule(const ProtobufCMessage *message) {
  return message->descriptor == GS_PB_TYPE(watch)
             ? GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = (gs_pb_watch *)message)
             : GS_PB(rule, .sort_case = GS_RULE(BREAKPOINT), .breakpoint = (gs_pb_breakpoint *)message);
}

gs_status gs_add_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_rule given = as_rule(message);
  gs_rule_scope scope;
  GS_TRY(choose_scope(hub, call, given.watch->target, &scope, err));
  return put_and_reply(hub, call, &given, &scope, NULL, given.watch->confirm, err);
}

gs_status gs_add_breakpoint(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_rule given = as_rule(message);
  gs_rule_scope scope;
  GS_TRY(choose_scope(hub, call, given.breakpoint->target, &scope, err));
  return put_and_reply(hub, call, &given, &scope, NULL, given.breakpoint->confirm, err);
}

gs_status gs_update_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_rule given = as_rule(message);
  gs_rule **place;
  GS_TRY(find_to_change(hub, &call->caller, &hub->watches, given.watch->id, &place, err));
  if ((*place)->scope.is_from_target && strcmp((*place)->watch->text, given.watch->text) != 0)
    return gs_fail(
        err, GS_FAILED_PRECONDITION,
        "target '%s' was started with that watch, so it cannot be edited; disable it, and add another",
        (*place)->scope.target_name);
  return put_and_reply(hub, call, &given, &(*place)->scope, place, given.watch->confirm, err);
}

gs_status gs_update_breakpoint(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_rule given = as_rule(message);
  gs_rule **place;
  GS_TRY(find_to_change(hub, &call->caller, &hub->breakpoints, given.breakpoint->id, &place, err));
  return put_and_reply(hub, call, &given, &(*place)->scope, place, given.breakpoint->confirm, err);
}

static gs_status remove_rule(gs_hub *hub, gs_rpc_call *call, gs_rules *rules, const gs_pb_id_request *request,
                             gs_error *err) {
  gs_rule **place;
  GS_TRY(find_to_change(hub, &call->caller, rules, request->id, &place, err));
  gs_rules_remove(hub, rules, place, call->caller.user);
  return reply_when_saved(hub, call, &GS_PB(empty, ), err);
}

gs_status gs_remove_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return remove_rule(hub, call, &hub->watches, message, err);
}

gs_status gs_remove_breakpoint(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return remove_rule(hub, call, &hub->breakpoints, message, err);
}

// ---- Listing them

// A copy, with the hits that it has had in those targets. NULL if it applies to none of them.
static void *shown_in(gs_hub *hub, const gs_rule *rule, gs_target_span targets) {
  bool applies = false;
  uint64_t hits = 0;
  GS_EACH (target, targets) {
    applies |= gs_rule_applies(rule, *target);
    hits += gs_target_watch_hits(*target, rule->id);
  }
  void *copy = applies ? gs_message_clone(shown_of(rule), &hub->scratch) : NULL;
  if (copy && rule->watch) ((gs_pb_watch *)copy)->hits = hits;
  return copy;
}

// Those that apply to the selection or, without one, to any target of the caller's that is live or to come.
static void *list_rules(gs_hub *hub, const gs_rules *rules, const gs_caller *caller,
                        const gs_selection *chosen, size_t *out_count) {
  gs_rules_rematch(hub);
  const void **list = GS_ARENA_NEW(&hub->scratch, const void *, rules->count);
  *out_count = 0;
  for (size_t i = 0; list && i < rules->count; i++) {
    const gs_rule *rule = rules->items[i];
    if (chosen)
      list[*out_count] = shown_in(hub, rule, gs_selection_targets(chosen));
    else
      list[*out_count] = !rule->is_spent && is_meant_for(hub, rule, caller->user) ? shown_of(rule) : NULL;
    *out_count += list[*out_count] != NULL;
  }
  return list;
}

gs_status gs_list_watches(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_watch_list list = GS_PB(watch_list, );
  list.watches = list_rules(hub, &hub->watches, &call->caller, NULL, &list.n_watches);
  return gs_hub_reply(hub, call, &list, err);
}

gs_status gs_list_breakpoints(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_breakpoint_list list = GS_PB(breakpoint_list, );
  list.breakpoints = list_rules(hub, &hub->breakpoints, &call->caller, NULL, &list.n_breakpoints);
  return gs_hub_reply(hub, call, &list, err);
}

gs_status gs_list_rules(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const char *name = ((const gs_pb_target_request *)message)->target;
  gs_selection selection, *chosen = *name ? &selection : NULL;
  if (chosen) GS_TRY(gs_target_select(hub, call, name, chosen, err));
  gs_pb_rule_list list = GS_PB(rule_list, );
  list.watches = list_rules(hub, &hub->watches, &call->caller, chosen, &list.n_watches);
  list.breakpoints = list_rules(hub, &hub->breakpoints, &call->caller, chosen, &list.n_breakpoints);
  return gs_hub_reply(hub, call, &list, err);
}

gs_status gs_check_watch(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_rule given = as_rule(message);
  gs_watch *watch;
  gs_span where = {0};
  gs_error said = {""};
  if (gs_watch_parse(given.watch->text, &watch, &where, &said) != GS_OK)
    return gs_rpc_call_reply(
        call, &GS_PB(watch_check, .error = said.message, .error_offset = (uint32_t)where.offset,
                     .error_length = (uint32_t)where.length));
  gs_watch_destroy(watch);
  gs_selection selection, *chosen = *given.watch->target ? &selection : NULL;
  if (chosen) GS_TRY(gs_target_select(hub, call, given.watch->target, chosen, err));
  gs_rule_scope scope = scope_of(&call->caller, chosen);
  gs_rule *trial;
  GS_TRY(gs_rule_create(&given, &scope, &trial, err));
  gs_rule_match(hub, trial);
  gs_status status = gs_hub_reply(
      hub, call, &GS_PB(watch_check, .matches = trial->shown_watch.matches, .warning = trial->warning), err);
  gs_rule_destroy(trial);
  return status;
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
