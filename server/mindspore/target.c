#include "mindspore/target.h"

static void hold(void *context, const gs_pb_command *command) {
  gs_ms_target *target = context;
  gs_ms_mailbox_enter(target->mailbox, command && command->body_case == GS_COMMAND(QUERY) ? GS_MS_QUERY
                                       : command && command->body_case == GS_COMMAND(RECHECK)
                                           ? GS_MS_RECHECK
                                           : GS_MS_COMMAND);
  target->is_cancelled = false;
}

static void release(void *context) { gs_ms_mailbox_leave(((gs_ms_target *)context)->mailbox); }

static gs_status start_listening(void *context, const gs_listener *listener, gs_error *err) {
  (void)err;
  gs_ms_target *target = context;
  target->listener = target->rules.coverage->listener = listener;
  GS_EACH (unchecked, target->rules.coverage->unchecked) GS_MS_TELL(target, unchecked, unchecked);
  return GS_OK;
}

static void stop_listening(void *context, const gs_listener *listener) {
  (void)listener;
  gs_ms_target *target = context;
  target->listener = target->rules.coverage->listener = NULL;
}

static gs_status add_rule(void *context, gs_parsed_rule rule, gs_error *err) {
  gs_ms_target *target = context;
  GS_TRY(gs_ms_rules_add(&target->rules, rule, err));
  if (target->is_detached) gs_ms_rules_remove(&target->rules, rule.message);
  return GS_OK;
}

static void remove_rule(void *context, const gs_pb_rule *rule) {
  gs_ms_rules_remove(&((gs_ms_target *)context)->rules, rule);
}

static void set_advisory(void *context, uint64_t watch_id, bool is_advisory) {
  GS_EACH (rule, ((gs_ms_target *)context)->rules.list) {
    if ((*rule)->watch && gs_rule_id((*rule)->message) == watch_id) (*rule)->message->advisory = is_advisory;
  }
}

static void report_unchecked(void *context, const char *what, const char *reason) {
  gs_ms_report_unchecked(((gs_ms_target *)context)->rules.coverage, NULL, reason, "%s", what);
}

static bool is_stopped(void *context) { return ((gs_ms_target *)context)->is_stopped; }

static gs_end end_so_far(void *context) {
  const gs_ms_target *target = context;
  const gs_ms_coverage *c = target->rules.coverage;
  return (gs_end){target->steps, "", false, {c->tensors, c->watches, c->unchecked.count}};
}

static void cancel(void *context) { ((gs_ms_target *)context)->is_cancelled = true; }

gs_link_target gs_ms_target_table(gs_ms_target *target) {
  return (gs_link_target){.hold = hold,
                          .release = release,
                          .listen = start_listening,
                          .stop_listening = stop_listening,
                          .add_rule = add_rule,
                          .remove_rule = remove_rule,
                          .set_advisory = set_advisory,
                          .report_unchecked = report_unchecked,
                          .is_stopped = is_stopped,
                          .end_so_far = end_so_far,
                          .cancel = cancel,
                          .context = target,
                          .refusals = target->rules.refusals,
                          .refusal_count = target->rules.refusal_count};
}

void gs_ms_target_report_end(gs_ms_target *target, bool killed) {
  gs_end end = end_so_far(target);
  end.killed = killed;
  GS_MS_TELL(target, ended, &end);
}

void gs_ms_target_close(gs_ms_target *target) {
  gs_ms_mailbox_open_to(target->mailbox, GS_MS_VISITORS);
  gs_link_drop(target->link);
  gs_ms_rules_free(&target->rules);
}
