#include "hub/control.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "hub/commands.h"
#include "hub/hits.h"
#include "hub/job.h"
#include "hub/names.h"
#include "hub/rules.h"
#include "hub/target.h"
#include "hub/unchecked.h"
#include "rpc/graph_message.h"

#define LONGEST_ATTACH_TIMEOUT_S 86400.0
#define RANKS_TIMEOUT_NS (60 * GS_NS_PER_S)  // beyond the attach timeout

typedef struct gs_waiter {
  gs_hub *hub;
  gs_rpc_call *call;
  gs_pb_command *command;  // its id is 0 until it is sent
  gs_target *target;
  int64_t attach_deadline_ns;
  uint64_t stop_before, hit_before, halt_before;  // the last ones when the command was sent
  bool replied;
} gs_waiter;

static void forget(gs_waiter *waiter) {
  GS_REMOVE_ITEM(&waiter->hub->waiters, waiter);
  gs_message_free(waiter->command);
  free(waiter);
}

// An edit is seen through, so that it is never left half made.
static void on_cancelled(gs_rpc_call *call) {
  gs_waiter *waiter = call->context;
  if (waiter->command->id && waiter->command->body_case == GS_COMMAND(TRAVEL))
    gs_target_command(waiter->target, GS_PB(command, .body_case = GS_COMMAND(CANCEL)));
  forget(waiter);
}

static bool is_for_whole_job(const gs_target *target, const gs_pb_command *command) {
  if (!target->job) return false;
  if (command->body_case == GS_COMMAND(RESUME))
    return command->resume->mode == GS_MODE(CONTINUE) || command->resume->mode == GS_MODE(STEPS);
  return command->body_case == GS_COMMAND(PAUSE) || command->body_case == GS_COMMAND(KILL) ||
         command->body_case == GS_COMMAND(DETACH);
}

// An archive replies to these, and no stop follows.
static bool is_for_archive(const gs_target *target, const gs_pb_command *command) {
  return target->shown.end && target->is_archive &&
         (command->body_case == GS_COMMAND(RECHECK) || command->body_case == GS_COMMAND(TRAVEL));
}

static bool can_obey(const gs_target *target, const gs_pb_command *command) {
  if (is_for_whole_job(target, command)) return gs_job_is_live(target->job);
  return gs_target_is_live(target) || is_for_archive(target, command);
}

// A script that starts a target and resumes it at once means neither the one before, nor another user's of
// that name. So a target that is gone will do only if it was asked for by id, or no other has come in time.
static gs_status await_target(gs_waiter *waiter, gs_error *err) {
  const gs_pb_command *command = waiter->command;
  const char *name =
      command->body_case == GS_COMMAND(TRAVEL) ? command->travel->target : command->resume->target;
  gs_selection chosen = {0};
  gs_status status = gs_target_select_to_change(waiter->hub, waiter->call, name, &chosen, err);
  bool may_wait = waiter->hub->now_ns < waiter->attach_deadline_ns;
  bool may_come = status == GS_NOT_FOUND || (status == GS_PERMISSION_DENIED && !chosen.is_explicit);
  if (status != GS_OK) return may_come && may_wait ? GS_OK : status;
  gs_target *target = chosen.target;
  if (can_obey(target, command) || !may_wait ||
      (target->shown.end && !strcmp(name, gs_selection_id(&chosen))))
    waiter->target = target;
  return GS_OK;
}

static void order_job(gs_job *job, const gs_pb_command *command) {
  if (command->body_case == GS_COMMAND(RESUME))
    gs_job_go(job, command->resume->mode == GS_MODE(STEPS) ? command->resume->steps : 0);
  else if (command->body_case == GS_COMMAND(PAUSE))
    gs_job_pause(job);
  else
    gs_job_kill_or_detach(job, *command);
}

static void send_command(gs_waiter *waiter) {
  gs_job *job = waiter->target->job;
  waiter->halt_before = job ? job->halts : 0;
  waiter->command->id = ++waiter->hub->last_command;
  waiter->stop_before = waiter->target->last_stop;
  waiter->hit_before = waiter->hub->last_hit;
  gs_target_span ranks = gs_ranks_of(job, &waiter->target);
  GS_EACH (rank, ranks) (*rank)->unchecked_told = (*rank)->unchecked_offered;
  gs_pb_command command = *waiter->command;
  char *user = waiter->call->caller.user;
  if (command.body_case == GS_COMMAND(WRITE) || !gs_target_belongs_to(waiter->target, user))
    command.user = user;
  if (is_for_whole_job(waiter->target, &command)) {
    command.id = 0;  // no rank's reply is the job's
    order_job(job, &command);
    return;
  }
  gs_pb_resume_request resume;
  if (command.body_case == GS_COMMAND(RESUME) && !*command.resume->root) {
    resume = *command.resume;
    resume.node = gs_strip_root(&waiter->target->shown, resume.node, &resume.root);
    command.resume = &resume;
  }
  gs_target_command(waiter->target, command);
  gs_job_note_command(waiter->target, &command);
}

// Whether the job has come to rest since the command, as it may while another rank is being stepped.
static bool job_has_halted(const gs_waiter *waiter) {
  const gs_job *job = waiter->target->job;
  return job && waiter->command->id && gs_job_is_at_rest(job, waiter->hub->now_ns) &&
         (job->halts > waiter->halt_before || waiter->command->body_case == GS_COMMAND(PAUSE));
}

static bool job_has_result(const gs_waiter *waiter) {
  const gs_pb_command *command = waiter->command;
  if (command->body_case == GS_COMMAND(PAUSE)) return job_has_halted(waiter);
  if (command->body_case != GS_COMMAND(RESUME) || !command->id) return false;
  return job_has_halted(waiter) || (command->resume->no_wait && gs_job_is_under_way(waiter->target->job));
}

static bool has_result(const gs_waiter *waiter) {
  const gs_target *target = waiter->target;
  const gs_pb_command *command = waiter->command;
  if (!can_obey(target, command)) return true;
  if (is_for_whole_job(target, command)) return job_has_result(waiter);
  if (is_for_archive(target, command)) return waiter->replied;
  switch (command->body_case) {
  case GS_COMMAND(RESUME):
    return command->id && (target->last_stop > waiter->stop_before ||
                           (waiter->replied && command->resume->no_wait) || job_has_halted(waiter));
  case GS_COMMAND(TRAVEL):
  case GS_COMMAND(WRITE): return waiter->replied && target->last_stop > waiter->stop_before;
  case GS_COMMAND(PAUSE): return waiter->replied && target->shown.state == GS_STATE(STOPPED);
  case GS_COMMAND(RECHECK): return waiter->replied;
  default: return false;
  }
}

static gs_status send_result(gs_waiter *waiter, gs_error *err) {
  gs_target *target = waiter->target;
  if (waiter->command->body_case == GS_COMMAND(RECHECK)) {
    if (!gs_target_answers(target)) return gs_target_require_live(target, err);
    gs_pb_hit_list hits = gs_hits_after(gs_ranks_of(NULL, &target), waiter->hit_before, 0);
    return gs_hub_reply(waiter->hub, waiter->call, &hits, err);
  }
  if (is_for_whole_job(target, waiter->command) ||
      (job_has_halted(waiter) && target->last_stop == waiter->stop_before))
    target = gs_job_leader(target->job);
  gs_pb_outcome outcome = GS_PB(outcome, .target = &target->shown);
  outcome.hits = gs_hits_stopping(target, &outcome.n_hits);
  gs_target_span ranks = gs_ranks_of(target->job, &target);
  outcome.unchecked =
      gs_unchecked_describe(ranks.items, ranks.count, gs_target_is_live(target), &outcome.n_unchecked);
  GS_EACH (rank, ranks) (*rank)->unchecked_offered = (*rank)->unchecked.count;
  return gs_hub_reply(waiter->hub, waiter->call, &outcome, err);
}

// The ranks of a job leave the start together.
static gs_status await_start(const gs_waiter *waiter, bool *out_ready, gs_error *err) {
  const gs_target *target = waiter->target;
  bool is_resume = waiter->command->body_case == GS_COMMAND(RESUME);
  size_t missing = is_resume && target->job ? gs_job_missing_ranks(target->job) : 0;
  *out_ready = !missing && !(target->starting && gs_target_is_live(target) &&
                             (is_resume || gs_command_is_travel(waiter->command)));
  if (!missing || waiter->hub->now_ns < waiter->attach_deadline_ns + RANKS_TIMEOUT_NS) return GS_OK;
  return gs_fail(err, GS_DEADLINE_EXCEEDED, "job '%s' still lacks %zu of its %" PRIu32 " ranks",
                 target->job->name, missing, target->shown.member->ranks);
}

static gs_status advance(gs_waiter *waiter, gs_error *err) {
  if (!waiter->target) GS_TRY(await_target(waiter, err));
  if (!waiter->target) return GS_OK;
  const gs_pb_command *command = waiter->command;
  if (!command->id && can_obey(waiter->target, command)) {
    bool ready;
    GS_TRY(await_start(waiter, &ready, err));
    if (ready) send_command(waiter);
  } else if (!command->id && gs_command_is_travel(command)) {
    return gs_target_require_live(waiter->target, err);
  }
  return has_result(waiter) ? send_result(waiter, err) : GS_OK;
}

// True if the waiter is gone.
static bool poll_waiter(gs_waiter *waiter) {
  gs_error err;
  gs_status status = advance(waiter, &err);
  if (status != GS_OK) gs_rpc_call_finish(waiter->call, status, err.message);
  if (!waiter->call->finished) return false;
  forget(waiter);
  return true;
}

void gs_control_poll_waiters(gs_hub *hub) {
  for (size_t i = 0; i < hub->waiters.count;) i += !poll_waiter(hub->waiters.items[i]);
}

void gs_control_take_reply(gs_target *target, const gs_pb_reply *reply) {
  GS_EACH (place, target->hub->waiters) {
    gs_waiter *waiter = *place;
    if (waiter->target != target || waiter->command->id != reply->command) continue;
    waiter->replied = true;
    if (reply->code == GS_OK) {
      poll_waiter(waiter);
    } else {
      gs_job_note_refusal(target, waiter->command);
      gs_rpc_call_finish(waiter->call, (gs_status)reply->code, reply->message);
      forget(waiter);
    }
    return;
  }
}

static gs_status start_waiting(gs_waiter plan, const gs_pb_command *command, gs_error *err) {
  static const gs_rpc_call_handler handler = {.cancelled = on_cancelled};
  if (plan.hub->waiters.count >= GS_MAX_WAITING_CALLS)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "%d calls are already waiting for targets",
                   GS_MAX_WAITING_CALLS);
  gs_waiter *waiter = malloc(sizeof *waiter);
  plan.command = gs_message_clone(command, NULL);
  if (!waiter || !plan.command || !gs_vector_push(&plan.hub->waiters, waiter)) {
    gs_message_free(plan.command);
    free(waiter);
    return gs_out_of_memory(err);
  }
  *waiter = plan;
  waiter->call->handler = &handler;
  waiter->call->context = waiter;
  poll_waiter(waiter);
  return GS_OK;
}

// For the commands that do not wait for a target to attach.
static gs_status start_at_once(gs_hub *hub, gs_rpc_call *call, const char *target_name,
                               const gs_pb_command *command, gs_error *err) {
  gs_selection chosen;
  GS_TRY(gs_target_select_to_change(hub, call, target_name, &chosen, err));
  return start_waiting((gs_waiter){.hub = hub, .call = call, .target = chosen.target}, command, err);
}

static gs_waiter waiter_with_timeout(gs_hub *hub, gs_rpc_call *call, double timeout_s) {
  timeout_s = fmin(fmax(timeout_s, 0), LONGEST_ATTACH_TIMEOUT_S);
  return (gs_waiter){
      .hub = hub, .call = call, .attach_deadline_ns = hub->now_ns + (int64_t)(timeout_s * GS_NS_PER_S)};
}

gs_status gs_resume_target(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_resume_request *request = message;
  if ((unsigned)request->mode > GS_MODE(NODE))
    return gs_fail(err, GS_INVALID_ARGUMENT, "unknown mode %d", request->mode);
  if (request->mode == GS_MODE(STEPS) && request->steps < 1)
    return gs_fail(err, GS_INVALID_ARGUMENT, "the number of steps must be at least 1");
  return start_waiting(
      waiter_with_timeout(hub, call, request->attach_timeout_s),
      &GS_PB(command, .body_case = GS_COMMAND(RESUME), .resume = (gs_pb_resume_request *)request), err);
}

gs_status gs_travel_target(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_travel_request *request = (gs_pb_travel_request *)message;
  if ((unsigned)request->mode > GS_TRAVEL_MODE(WRITE))
    return gs_fail(err, GS_INVALID_ARGUMENT, "unknown mode %d", request->mode);
  if (request->step < 0) return gs_fail(err, GS_OUT_OF_RANGE, "steps count from 0");
  return start_waiting(waiter_with_timeout(hub, call, request->attach_timeout_s),
                       &GS_PB(command, .body_case = GS_COMMAND(TRAVEL), .travel = request), err);
}

gs_status gs_write_tensor(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  gs_pb_write_request *request = (gs_pb_write_request *)message;
  if (!request->value_case) return gs_fail(err, GS_INVALID_ARGUMENT, "the request has no value to write");
  if (request->value_case == GS_WRITE(TENSOR) && request->tensor->data.len > GS_MAX_WRITE_BYTES)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "at most %d MiB can be written", GS_MAX_WRITE_BYTES >> 20);
  return start_at_once(hub, call, request->target,
                       &GS_PB(command, .body_case = GS_COMMAND(WRITE), .write = request), err);
}

// For the commands that say nothing more.
static gs_status order(gs_hub *hub, gs_rpc_call *call, const gs_pb_target_request *request,
                       Graphstep__V1__Command__BodyCase what, gs_error *err) {
  return start_at_once(hub, call, request->target,
                       &GS_PB(command, .body_case = what, .pause = &GS_PB(empty, )), err);
}

gs_status gs_pause_target(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return order(hub, call, message, GS_COMMAND(PAUSE), err);
}

gs_status gs_kill_target(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return order(hub, call, message, GS_COMMAND(KILL), err);
}

gs_status gs_detach_target(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  return order(hub, call, message, GS_COMMAND(DETACH), err);
}

gs_status gs_recheck(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_recheck_request *request = message;
  if (request->watch_id) GS_TRY(gs_rules_find(hub, &hub->watches, request->watch_id, &(gs_rule **){0}, err));
  return start_at_once(
      hub, call, request->target,
      &GS_PB(command, .body_case = GS_COMMAND(RECHECK), .recheck = (gs_pb_recheck_request *)request), err);
}
