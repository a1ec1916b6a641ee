#include "hub/attach.h"

#include <string.h>

#include "hub/commands.h"
#include "hub/hits.h"
#include "hub/job.h"
#include "hub/lifecycle.h"
#include "hub/names.h"
#include "hub/pins.h"
#include "hub/progress.h"
#include "hub/relay.h"
#include "hub/rules.h"
#include "hub/target.h"

enum { ROUND_BYTES = 32 << 10, SMALL_REPORT_BYTES = 1 << 10 };
enum { MAX_COMMAND_BACKLOG_BYTES = 64 * GS_CHUNK_BYTES };
#define LOST_AFTER_NS (15 * GS_NS_PER_S)
// A host that has vanished never closes its link. A target that was only suspended dials again.
#define HANG_UP_AFTER_NS (600 * GS_NS_PER_S)

static void lose(gs_target *target) {
  gs_progress_set_work(target, NULL);
  gs_relay_abandon(target);
  gs_job_note_loss(target);
  if (gs_target_is_live(target)) gs_target_set_state(target, GS_STATE(LOST));
}

static gs_pb_end end_here(const gs_target *target) {
  const gs_pb_position *at = target->shown.position;
  return GS_PB(end, .steps = at ? at->step : 0, .error = "");
}

static gs_payload *take_deferred_report(gs_target *target) {
  gs_payload *report = target->deferred_report;
  if (report) GS_REMOVE_ITEM(&target->hub->deferring, target);
  target->deferred_report = NULL;
  return report;
}

// A launcher ends the other ranks as soon as one has obeyed a Kill, so they may never say that they have.
static void disconnect(gs_target *target) {
  gs_payload_free(take_deferred_report(target));
  target->link = NULL;
  target->hub->connected_targets--;
  gs_target_root_free(&target->arriving);
  if (target->was_told_to_die && !target->shown.end) gs_progress_take_end(target, end_here(target));
  lose(target);
  gs_target_set_connected(target, false);
}

static void hang_up(gs_target *target, gs_status status, const char *message) {
  gs_rpc_call_finish(target->link, status, message);
  disconnect(target);
}

void gs_attach_dismiss(gs_target *target) {
  gs_pb_end end = end_here(target);
  end.detached = true;
  target->acknowledged_event = target->last_event;  // or it would dial again to deliver them
  gs_target_command(target, target->shown.end
                                ? GS_PB(command, )
                                : GS_PB(command, .body_case = GS_COMMAND(DETACH), .detach = &GS_PB(empty, )));
  if (!target->shown.end && !gs_target_is_hidden(target)) gs_progress_take_end(target, end);
  hang_up(target, GS_OK, "");
}

void gs_attach_tick(gs_hub *hub) {
  GS_EACH (place, hub->targets) {
    gs_target *target = *place;
    gs_target_acknowledge(target);
    if (gs_target_is_live(target) && ++target->silent_ticks > LOST_AFTER_NS / GS_HUB_TICK_NS) lose(target);
    if (target->link && target->shown.state == GS_STATE(LOST) &&
        ++target->silent_ticks > HANG_UP_AFTER_NS / GS_HUB_TICK_NS)
      hang_up(target, GS_ABORTED, "the target has been silent for too long");
    if (target->link && target->link->backlog_bytes > MAX_COMMAND_BACKLOG_BYTES)
      hang_up(target, GS_RESOURCE_EXHAUSTED, "the target does not read its commands");
    if (target->job && target == target->job->ranks.items[0]) gs_job_reconcile(target->job);
  }
}

static gs_status take_report(gs_target *target, gs_payload *payload, gs_error *err) {
  gs_hub *hub = target->hub;
  const gs_pb_report *report = payload ? gs_payload_unpack(payload, GS_PB_TYPE(report), &hub->scratch) : NULL;
  if (!report) return gs_fail(err, GS_INVALID_ARGUMENT, "expected a Report");
  hub->round_bytes += gs_payload_size(payload);
  target->silent_ticks = 0;
  target->heard_at = hub->sequence;
  if (report->body_case == GS_REPORT(PROGRESS)) gs_progress_take(target, report->progress);
  return report->body_case == GS_REPORT(GRAPH) ? gs_target_take_graph_part(target, report->graph, err)
                                               : GS_OK;
}

static void take_and_read_on(gs_target *target, gs_payload *payload) {
  gs_error err;
  gs_status status = take_report(target, payload, &err);
  if (status == GS_OK)
    gs_rpc_call_read(target->link);
  else
    hang_up(target, status, err.message);
  gs_arena_free(&target->hub->scratch);
}

static void on_report(gs_rpc_call *call, gs_payload *payload) {
  gs_target *target = call->context;
  gs_hub *hub = target->hub;
  bool must_wait = payload && gs_payload_size(payload) > SMALL_REPORT_BYTES &&
                   (hub->round_bytes >= ROUND_BYTES || hub->deferring.count);
  if (must_wait && gs_vector_push(&hub->deferring, target))
    target->deferred_report = gs_payload_copy(payload);
  else
    take_and_read_on(target, payload);
}

bool gs_attach_end_round(gs_hub *hub) {
  while (hub->deferring.count && hub->round_bytes < ROUND_BYTES) {
    gs_target *target = hub->deferring.items[0];
    gs_payload *report = take_deferred_report(target);
    take_and_read_on(target, report);
    gs_payload_free(report);
  }
  hub->round_bytes = 0;
  return hub->deferring.count > 0;
}

// A report that was deferred may be the last words of a target that has crashed.
static void on_cancelled(gs_rpc_call *call) {
  gs_target *target = call->context;
  gs_payload *report = take_deferred_report(target);
  target->link = NULL;
  if (report) take_report(target, report, &(gs_error){0});
  gs_payload_free(report);
  disconnect(target);
  gs_arena_free(&target->hub->scratch);
}

// Without the server's own token, what a target calls itself and its job is a secret that only it knows, and
// what clients see is an alias. So it can name no other target, nor the job of another user or token.
static gs_status confine(gs_hub *hub, const gs_caller *caller, gs_pb_hello *hello, gs_error *err) {
  hello->id = gs_access_alias(caller->key, hello->id, &hub->scratch);
  if (hello->member) hello->member->job = gs_access_alias(caller->key, hello->member->job, &hub->scratch);
  return !hello->id || (hello->member && !hello->member->job) ? gs_out_of_memory(err) : GS_OK;
}

static gs_status take_hello(gs_hub *hub, gs_rpc_call *call, const gs_pb_report *report, gs_error *err) {
  static const gs_rpc_call_handler handler = {.received = on_report, .cancelled = on_cancelled};
  if (!report || report->body_case != GS_REPORT(HELLO) || !*report->hello->id)
    return gs_fail(err, GS_INVALID_ARGUMENT, "a link opens with a Hello that has an id");
  gs_pb_hello *hello = report->hello;
  if (hello->member && (!*hello->member->job || hello->member->rank >= hello->member->ranks))
    return gs_fail(err, GS_INVALID_ARGUMENT, "a Member names its job, and has a rank below `ranks`");
  bool is_confined = call->caller.role != GS_ROLE_ADMIN;
  if (is_confined) GS_TRY(confine(hub, &call->caller, hello, err));
  gs_target *target = gs_target_by_id(hub, hello->id);
  if (hub->connected_targets >= GS_MAX_CONNECTED_TARGETS && !(target && target->link))
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the server has %d targets, and takes no more",
                   GS_MAX_CONNECTED_TARGETS);
  bool is_new = !target;
  if (is_new) GS_TRY(gs_target_create(hub, hello, call->caller.user, NULL, &target, err));
  if (target->link) hang_up(target, GS_ABORTED, "the target has dialled again");
  target->is_confined = is_confined;
  if (!target->shown.end) gs_target_claim_name(target);
  for (size_t i = 0; i < hello->n_unchecked; i++) gs_progress_take_unchecked(target, hello->unchecked[i]);
  gs_hits_count_missed(target, hello->acknowledged_hits);
  if (is_new || (target->was_restored && !hub->persistence.options.persists_rules))
    gs_rules_adopt(target, hello, call->caller.role != GS_ROLE_TARGET);
  if (is_new) gs_pins_adopt(target, hello);
  target->was_restored = false;
  gs_pb_welcome welcome =
      GS_PB(welcome, .rules = gs_message_list(GS_PB_TYPE(rule),
                                              hub->watches.count + hub->breakpoints.count + hub->pins.count,
                                              &hub->scratch));
  if (!welcome.rules) return gs_out_of_memory(err);
  gs_rules_add_to_welcome(target, hello, &welcome);
  gs_pins_add_to_welcome(target, &welcome);
  call->handler = &handler;
  call->context = target;
  target->link = call;
  hub->connected_targets++;
  target->starting = hello->waits;
  target->silent_ticks = 0;
  gs_target_command(target, GS_PB(command, .body_case = GS_COMMAND(WELCOME), .welcome = &welcome,
                                  .name = target->shown.name));
  if (target->was_told_to_die)
    gs_target_command(target, GS_PB(command, .body_case = GS_COMMAND(KILL), .kill = &GS_PB(empty, )));
  gs_target_set_connected(target, true);
  gs_rpc_call_read(call);
  return GS_OK;
}

static void on_hello(gs_rpc_call *call, gs_payload *payload) {
  gs_hub *hub = call->context;
  gs_error err;
  gs_status status = take_hello(
      hub, call, payload ? gs_payload_unpack(payload, GS_PB_TYPE(report), &hub->scratch) : NULL, &err);
  if (status != GS_OK) gs_rpc_call_finish(call, status, err.message);
  gs_arena_free(&hub->scratch);
}

void gs_attach_accept(gs_hub *hub, gs_rpc_call *call) {
  static const gs_rpc_call_handler handler = {.received = on_hello};
  call->handler = &handler;
  call->context = hub;
  gs_rpc_call_read(call);
}
