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
  target->listener = target->coverage->listener = listener;
  GS_EACH (unchecked, target->coverage->unchecked) GS_MS_TELL(target, unchecked, unchecked);
  return GS_OK;
}

static void stop_listening(void *context, const gs_listener *listener) {
  (void)listener;
  gs_ms_target *target = context;
  target->listener = target->coverage->listener = NULL;
}

static void report_unchecked(void *context, const char *what, const char *reason) {
  gs_ms_report_unchecked(((gs_ms_target *)context)->coverage, NULL, reason, "%s", what);
}

static bool is_stopped(void *context) { return ((gs_ms_target *)context)->is_stopped; }

static gs_end end_so_far(void *context) {
  const gs_ms_target *target = context;
  const gs_ms_coverage *c = target->coverage;
  return (gs_end){target->steps, "", false, {c->tensors, target->probes.watches_had, c->unchecked.count}};
}

static void cancel(void *context) { ((gs_ms_target *)context)->is_cancelled = true; }

gs_link_target gs_ms_target_table(gs_ms_target *target) {
  return (gs_link_target){.hold = hold,
                          .release = release,
                          .listen = start_listening,
                          .stop_listening = stop_listening,
                          .report_unchecked = report_unchecked,
                          .is_stopped = is_stopped,
                          .end_so_far = end_so_far,
                          .cancel = cancel,
                          .context = target,
                          .probes = &target->probes};
}

void gs_ms_target_report_end(gs_ms_target *target, bool killed) {
  gs_end end = end_so_far(target);
  end.killed = killed;
  GS_MS_TELL(target, ended, &end);
}

void gs_ms_target_close(gs_ms_target *target) {
  gs_ms_mailbox_open_to(target->mailbox, GS_MS_VISITORS);
  gs_link_drop(target->link);
  gs_probes_free(&target->probes);
}
