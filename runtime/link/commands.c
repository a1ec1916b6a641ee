// Does what the server asks, on the link's thread.
#include "link/state.h"

static uint64_t rule_key(const gs_pb_rule *rule) { return gs_rule_id(rule) << 2 | rule->sort_case; }

gs_status gs_link_install(gs_link *link, const gs_pb_rule *rule, gs_error *err) {
  return gs_rule_install(rule, link->hello->refusals, link->hello->n_refusals, link->target.probes, err);
}

static void remove_rule(gs_link *link, const gs_pb_rule *rule) {
  gs_rule_uninstall(rule, link->target.probes);
  gs_message_free(gs_map_remove_id(&link->rules, rule_key(rule)));
}

static gs_status add_rule(gs_link *link, const gs_pb_rule *rule, gs_error *err) {
  GS_TRY(gs_link_install(link, rule, err));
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
    gs_probe *probe = gs_rule_find(rule, link->target.probes);
    if (probe) probe->is_advisory = rule->advisory;
  } else {
    remove_rule(link, rule);
    if (!rule->removed) status = add_rule(link, rule, err);
  }
  if (status != GS_OK)
    link->target.report_unchecked(link->target.context, gs_rule_name_of(rule).text, err->message);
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

static gs_status perform(gs_link *link, gs_pb_command *command, gs_error *err) {
  const gs_link_target *target = &link->target;
  switch (command->body_case) {
  case GS_COMMAND(WELCOME): replace_rules(link, command->welcome); return GS_OK;
  case GS_COMMAND(RULE): return set_rule(link, command->rule, err);
  case GS_COMMAND(OWN_WATCH): return gs_link_switch_own_watch(link, command, err);
  case GS_COMMAND(RESUME):
  case GS_COMMAND(JOIN):
    if (link->stop_count > command->known_stop) return GS_OK;  // it changes only with the target held
    break;
  case GS_COMMAND(RECHECK):
    command->recheck->watch_id = gs_link_local_watch_id(link, command->recheck->watch_id);
    break;
  default: break;
  }
  GS_TRY(target->obey(target->context, command, err));
  if (command->body_case == GS_COMMAND(DETACH))
    gs_link_record_detachment(link, target->end_so_far(target->context));
  return GS_OK;
}

// The stop after a single node is so near that the reply can go with it, which saves a message a step.
static bool stop_is_near(const gs_pb_command *command) {
  if (command->body_case != GS_COMMAND(RESUME) || command->resume->no_wait) return false;
  return command->resume->mode == GS_MODE(OVER) || command->resume->mode == GS_MODE(INTO);
}

void gs_link_obey(gs_link *link, gs_pb_command *command) {
  const gs_link_target *target = &link->target;
  if (command->body_case == GS_COMMAND(KILL) && target->kill) {
    target->kill(target->context, command->user);
  } else if (command->body_case == GS_COMMAND(QUERY)) {
    gs_link_start_answer(link, command);
  } else if (command->body_case == GS_COMMAND(CANCEL) && command->cancel) {
    gs_link_cancel_answer(link, command->cancel);
  } else if (command->body_case || command->id) {
    if (command->body_case == GS_COMMAND(CANCEL) && target->cancel) target->cancel(target->context);
    gs_error err;
    target->hold(target->context, command);
    gs_status status = perform(link, command, &err);
    gs_pb_reply reply =
        GS_PB(reply, .command = command->id, .code = status, .message = status ? err.message : "");
    if (command->id) gs_link_record_reply(link, &reply, status != GS_OK || !stop_is_near(command));
    target->release(target->context);
  }
}
