// Does what the server asks, on the link's thread.
#include "base/terminal.h"
#include "debug/travel.h"
#include "link/state.h"
#include "rpc/kept.h"
#include "rpc/rule.h"

static uint64_t rule_key(const gs_pb_rule *rule) { return gs_rule_id(rule) << 2 | rule->sort_case; }

static gs_status install(gs_debugger *debugger, const gs_pb_rule *rule, gs_error *err) {
  switch (rule->sort_case) {
  case GS_RULE(WATCH): {
    gs_watch *watch;
    GS_TRY(gs_watch_parse(rule->watch->text, &watch, NULL, err));
    return gs_debugger_set_watch(debugger, gs_rule_id(rule), watch, err);
  }
  case GS_RULE(BREAKPOINT): {
    const gs_pb_breakpoint *given = rule->breakpoint;
    gs_breakpoint *breakpoint;
    GS_TRY(gs_breakpoint_parse(given->text, given->condition, given->root, given->ignore, &breakpoint, err));
    return gs_debugger_set_breakpoint(debugger, gs_rule_id(rule), breakpoint, err);
  }
  case GS_RULE(PIN):
    return gs_debugger_set_pin(debugger, gs_rule_id(rule), rule->pin->root, rule->pin->tensor, err);
  default: return gs_fail(err, GS_UNIMPLEMENTED, "unknown sort of rule");
  }
}

static void remove_rule(gs_link *link, const gs_pb_rule *rule) {
  if (rule->sort_case == GS_RULE(WATCH)) gs_debugger_remove_watch(link->debugger, gs_rule_id(rule));
  if (rule->sort_case == GS_RULE(BREAKPOINT)) gs_debugger_remove_breakpoint(link->debugger, gs_rule_id(rule));
  if (rule->sort_case == GS_RULE(PIN)) gs_debugger_remove_pin(link->debugger, gs_rule_id(rule));
  gs_message_free(gs_map_remove_id(&link->rules, rule_key(rule)));
}

static gs_status add_rule(gs_link *link, const gs_pb_rule *rule, gs_error *err) {
  GS_TRY(install(link->debugger, rule, err));
  gs_pb_rule *copy = gs_message_clone(rule, NULL);
  if (copy && gs_map_put_id(&link->rules, rule_key(rule), copy)) return GS_OK;
  gs_message_free(copy);
  remove_rule(link, rule);
  return gs_out_of_memory(err);
}

// A rule that has not changed is left alone, so that it keeps its counts. Nobody may be waiting for the
// reply, so a failure is also reported as unchecked.
static gs_status set_rule(gs_link *link, const gs_pb_rule *rule, gs_error *err) {
  gs_pb_rule *held = gs_map_get_id(&link->rules, rule_key(rule));
  gs_status status = GS_OK;
  if (held && !rule->removed && gs_rule_equal(held, rule)) {
    held->advisory = rule->advisory;
  } else {
    remove_rule(link, rule);
    if (!rule->removed) status = add_rule(link, rule, err);
  }
  if (rule->sort_case == GS_RULE(WATCH))
    gs_debugger_set_advisory(link->debugger, gs_rule_id(rule), rule->advisory);
  if (status != GS_OK)
    gs_debugger_report_unchecked(link->debugger, err->message, "%s", gs_rule_name_of(rule).text);
  return status;
}

static void replace_rules(gs_link *link, const gs_pb_welcome *welcome) {
  gs_map_cursor cursor = {0};
  for (gs_pb_rule *held; (held = gs_map_next(&link->rules, &cursor));) held->removed = true;
  for (size_t i = 0; i < welcome->n_rules; i++) {
    if (set_rule(link, welcome->rules[i], &(gs_error){0}) != GS_OK) continue;
    gs_pb_rule *held = gs_map_get_id(&link->rules, rule_key(welcome->rules[i]));
    if (held) held->removed = false;
  }
  cursor = (gs_map_cursor){0};
  for (gs_pb_rule *held; (held = gs_map_next(&link->rules, &cursor));)
    if (held->removed) remove_rule(link, held);
}

static gs_status resume(gs_link *link, const gs_pb_command *command, gs_error *err) {
  const gs_pb_resume_request *request = command->resume;
  if (link->stop_count > command->known_stop) return GS_OK;  // it changes only with the debugger held
  gs_resume how = {(gs_resume_mode)request->mode, request->steps, request->root, request->node};
  return gs_debugger_resume(link->debugger, &how, err);
}

static gs_status travel(gs_debugger *debugger, const gs_pb_travel_request *request, gs_error *err) {
  gs_travel how = {(gs_travel_mode)request->mode, request->step, request->root, request->parameter};
  return gs_debugger_travel(debugger, &how, err);
}

static gs_status decode_value(const gs_pb_write_request *request, gs_tensor **out_tensor, gs_error *err) {
  if (request->value_case == GS_WRITE(TENSOR)) return gs_tensor_data_decode(request->tensor, out_tensor, err);
  return gs_tensor_from(GS_FLOAT64, &(gs_shape){0}, &request->number, out_tensor, err);
}

static gs_status write_value(gs_debugger *debugger, const gs_pb_command *command, gs_error *err) {
  const gs_pb_write_request *request = command->write;
  gs_tensor *tensor;
  GS_TRY(decode_value(request, &tensor, err));
  gs_status status = gs_debugger_write(debugger, request->root, request->name, tensor, command->user, err);
  gs_tensor_release(tensor);
  return status;
}

static gs_status perform(gs_link *link, const gs_pb_command *command, gs_error *err) {
  switch (command->body_case) {
  case GS_COMMAND(WELCOME): replace_rules(link, command->welcome); return GS_OK;
  case GS_COMMAND(RULE): return set_rule(link, command->rule, err);
  case GS_COMMAND(OWN_WATCH): return gs_link_switch_own_watch(link, command, err);
  case GS_COMMAND(RESUME): return resume(link, command, err);
  case GS_COMMAND(JOIN):
    if (link->stop_count <= command->known_stop) gs_debugger_join(link->debugger, command->join);
    return GS_OK;
  case GS_COMMAND(TRAVEL): return travel(link->debugger, command->travel, err);
  case GS_COMMAND(WRITE): return write_value(link->debugger, command, err);
  case GS_COMMAND(CANCEL):  // a Travel, which stops where it has got to
  case GS_COMMAND(PAUSE): gs_debugger_pause(link->debugger); return GS_OK;
  case GS_COMMAND(RECHECK):
    return gs_debugger_recheck(link->debugger, gs_link_local_watch_id(link, command->recheck->watch_id), err);
  case GS_COMMAND(DETACH):
    gs_debugger_detach(link->debugger);
    gs_link_record_detachment(link, gs_debugger_coverage(link->debugger));
    return GS_OK;
  default: return gs_fail(err, GS_UNIMPLEMENTED, "the target is older than the server, and cannot do that");
  }
}

// The stop after a single node is so near that the reply can go with it, which saves a message a step.
static bool stop_is_near(const gs_pb_command *command) {
  if (command->body_case != GS_COMMAND(RESUME) || command->resume->no_wait) return false;
  return command->resume->mode == GS_MODE(OVER) || command->resume->mode == GS_MODE(INTO);
}

void gs_link_obey(gs_link *link, const gs_pb_command *command) {
  if (command->body_case == GS_COMMAND(KILL)) {
    if (*command->user) gs_note(GS_WARNING, "note", "killed by %s", command->user);
    gs_debugger_kill(link->debugger);
  } else if (command->body_case == GS_COMMAND(QUERY)) {
    gs_link_start_answer(link, command);
  } else if (command->body_case == GS_COMMAND(CANCEL) && command->cancel) {
    gs_link_cancel_answer(link, command->cancel);
  } else if (command->body_case || command->id) {
    if (command->body_case == GS_COMMAND(CANCEL)) gs_debugger_cancel(link->debugger);
    gs_error err;
    gs_debugger_acquire(link->debugger);
    gs_status status = perform(link, command, &err);
    gs_pb_reply reply =
        GS_PB(reply, .command = command->id, .code = status, .message = status ? err.message : "");
    if (command->id) gs_link_record_reply(link, &reply, status != GS_OK || !stop_is_near(command));
    gs_debugger_release(link->debugger);
  }
}
