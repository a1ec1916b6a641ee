#include "hub/job.h"

#include <string.h>

#include "hub/commands.h"
#include "hub/hits.h"
#include "hub/incidents.h"
#include "hub/target.h"

// Only some collectives are counted, so a rank that is slow to stop may be waiting in one of the others.
#define MAKE_WAY_AFTER_NS (3 * GS_NS_PER_S)
#define REST_AFTER_NS (2 * GS_NS_PER_S)

static uint32_t rank_of(const gs_target *target) { return target->hello->member->rank; }
static int64_t now_of(const gs_job *job) { return job->ranks.items[0]->hub->now_ns; }

// ---- Membership

static void destroy(gs_job *job) {
  gs_vector_free(&job->ranks);
  gs_vector_free(&job->incidents);
  free(job->id);
  free(job->name);
  free(job);
}

// A launcher may use a job's id again, so a rank that has been here before begins a new job.
static bool has_room_for(const gs_job *job, const gs_target *target) {
  const gs_pb_member *member = target->hello->member;
  bool is_over = true;
  GS_EACH (rank, job->ranks) {
    const gs_pb_member *known = (*rank)->hello->member;
    if (known->rank == member->rank || known->ranks != member->ranks ||
        strcmp(known->job, member->job) != 0 || !gs_target_belongs_to(*rank, target->shown.owner))
      return false;
    is_over &= (*rank)->shown.end && !(*rank)->link;
  }
  return !is_over;
}

static gs_job *find_or_create(const gs_target *target, const char *id) {
  gs_hub *hub = target->hub;
  const gs_pb_member *member = target->hello->member;
  bool is_taken = false;
  for (size_t i = hub->targets.count; i--;) {
    gs_job *job = hub->targets.items[i]->job;
    if (!job) continue;
    if (id ? !strcmp(job->id, id) : has_room_for(job, target)) return job;
    is_taken |= !strcmp(job->id, member->job);
  }
  if (!id)
    id = is_taken ? gs_arena_format(&hub->scratch, "%s+%s", member->job, target->shown.id) : member->job;
  gs_job *job = id ? malloc(sizeof *job) : NULL;
  if (job) *job = (gs_job){.id = strdup(id), .name = strdup(target->shown.name)};
  return job;
}

bool gs_job_add_rank(gs_target *target, const char *id) {
  if (!target->hello->member) return true;
  gs_job *job = find_or_create(target, id);
  if (!job || !job->id || !job->name || !gs_vector_push(&job->ranks, target)) {
    if (job && !job->ranks.count) destroy(job);
    return false;
  }
  gs_target **place = &job->ranks.items[job->ranks.count - 1];
  for (; place > job->ranks.items && rank_of(place[-1]) > rank_of(target); place--) *place = place[-1];
  *place = target;
  target->job = job;
  target->rank.shown = *target->hello->member;
  target->rank.shown.job = job->id;
  target->shown.member = &target->rank.shown;
  return true;
}

void gs_job_remove_rank(gs_target *target) {
  gs_job *job = target->job;
  if (!job) return;
  GS_REMOVE_ITEM(&job->ranks, target);
  if (job->halted_by == target) job->halted_by = NULL;
  if (job->stepped == target) job->stepped = NULL, job->order = GS_JOB_IDLE;
  if (!job->ranks.count) destroy(job);
}

// ---- How it stands

static bool is_stopped(const gs_target *target) { return target->shown.state == GS_STATE(STOPPED); }

static bool is_stopped_for(const gs_target *target, const char *reason) {
  return is_stopped(target) && target->shown.stop && !strcmp(target->shown.stop->reason, reason);
}

// It is stopped, and no command is on its way that will move it.
static bool is_resting(const gs_target *target) {
  return is_stopped(target) && target->rank.told == GS_TOLD_NOTHING;
}

static int64_t step_of(const gs_target *target) {
  return target->shown.position ? target->shown.position->step : 0;
}

bool gs_job_is_live(const gs_job *job) {
  GS_EACH (rank, job->ranks) {
    if (gs_target_is_live(*rank)) return true;
  }
  return false;
}

// Of a job that is over: the rank that went bad first, else the first to crash or fail, else the lowest.
static gs_target *first_to_fail(const gs_job *job) {
  gs_target *lowest = NULL, *failed = NULL;
  gs_hit_ref first_bad = gs_hits_first_bad(job);
  if (first_bad.target) return first_bad.target;
  GS_EACH (place, job->ranks) {
    gs_target *rank = *place;
    if (gs_target_is_hidden(rank)) continue;
    if (!lowest) lowest = rank;
    if ((!rank->shown.end || *rank->shown.end->error) && (!failed || rank->left_at < failed->left_at))
      failed = rank;
  }
  return failed ? failed : lowest;
}

gs_target *gs_job_leader(const gs_job *job) {
  if (job->halted_by && gs_target_is_live(job->halted_by)) return job->halted_by;
  if (job->stepped && gs_target_is_live(job->stepped)) return job->stepped;
  GS_EACH (rank, job->ranks) {
    if (gs_target_is_live(*rank)) return *rank;
  }
  return first_to_fail(job);
}

size_t gs_job_missing_ranks(const gs_job *job) {
  size_t present = 0, expected = 0;
  GS_EACH (rank, job->ranks) {
    present += !gs_target_is_hidden(*rank) && !((*rank)->starting && gs_target_is_live(*rank));
    if ((*rank)->starting || is_stopped_for(*rank, "start")) expected = (*rank)->shown.member->ranks;
  }
  return expected - GS_MIN(present, expected);
}

bool gs_job_is_at_rest(const gs_job *job, int64_t now_ns) {
  bool any_resting = false, any_busy = false;
  GS_EACH (rank, job->ranks) {
    any_resting |= is_resting(*rank);
    any_busy |= gs_target_is_live(*rank) && !is_resting(*rank) && !(*rank)->shown.waiting;
  }
  return job->order == GS_JOB_HOLD && any_resting && (!any_busy || now_ns - job->since_ns >= REST_AFTER_NS);
}

bool gs_job_is_under_way(const gs_job *job) {
  GS_EACH (rank, job->ranks) {
    if (is_stopped(*rank) && (*rank)->rank.told == GS_TOLD_TO_GO) return false;
  }
  return true;
}

// ---- Orders

static void halt(gs_job *job) {
  if (job->order == GS_JOB_HOLD) return;
  job->order = GS_JOB_HOLD;
  job->halts++;
  job->since_ns = now_of(job);
}

static void order_to_go(gs_job *job, int64_t steps) {
  if (!steps || __builtin_add_overflow(step_of(gs_job_leader(job)), steps, &job->until_step))
    job->until_step = INT64_MAX;
  job->order = GS_JOB_GO;
  job->orders_to_go++;
  job->since_ns = now_of(job);
}

void gs_job_go(gs_job *job, int64_t steps) {
  order_to_go(job, steps);
  gs_job_reconcile(job);
}

void gs_job_pause(gs_job *job) {
  halt(job);
  gs_job_reconcile(job);
}

void gs_job_kill_or_detach(gs_job *job, gs_pb_command kill_or_detach) {
  job->order = GS_JOB_IDLE;
  GS_EACH (rank, job->ranks) {
    if ((*rank)->shown.end) continue;
    (*rank)->rank.told = GS_TOLD_TO_GO;
    (*rank)->was_told_to_die = kill_or_detach.body_case == GS_COMMAND(KILL);
    gs_target_command(*rank, kill_or_detach);
  }
}

// ---- News of its ranks

static bool moves(const gs_pb_command *command) {
  return command->body_case == GS_COMMAND(RESUME) || gs_command_is_travel(command);
}

void gs_job_note_command(gs_target *target, const gs_pb_command *command) {
  gs_job *job = target->job;
  if (!job || !gs_target_is_live(target) || !moves(command)) return;
  target->rank.told = gs_command_is_travel(command) ? GS_TOLD_TO_TRAVEL : GS_TOLD_TO_GO;
  if (gs_command_is_travel(command)) return;
  job->order = GS_JOB_STEP;
  job->stepped = target;
  job->since_ns = now_of(job);
  gs_job_reconcile(job);
}

void gs_job_note_refusal(gs_target *target, const gs_pb_command *command) {
  if (moves(command)) target->rank.told = GS_TOLD_NOTHING;
}

void gs_job_note_stop(gs_target *target, gs_pb_stop *stop) {
  gs_job *job = target->job;
  if (!job) return;
  target->rank.told = GS_TOLD_NOTHING;
  bool is_moving = job->order == GS_JOB_GO || (job->order == GS_JOB_STEP && job->stepped != target);
  if (gs_incidents_note_stop(target) && is_moving && !strcmp(stop->reason, "hit")) {
    stop->reason = "pause";
    stop->n_hits = target->stopping_hits.count = 0;
  }
  const char *reason = stop->reason;
  if (strcmp(reason, "hit") != 0 && strcmp(reason, "breakpoint") != 0 && strcmp(reason, "error") != 0) return;
  if (job->order != GS_JOB_HOLD || !job->halted_by ||
      (job->halted_by->rank.stopped_for_echo && !target->rank.stopped_for_echo))
    job->halted_by = target;
  halt(job);
}

// A rank that was told nothing has had its stop time out. The job goes on with it, unless the user still
// has the leading rank stopped; then this one is only stopped again.
void gs_job_note_resumption(gs_target *target) {
  gs_job *job = target->job;
  if (!job) return;
  const gs_target *leader = gs_job_leader(job);
  bool is_held = leader != target && (is_stopped(leader) || job->order == GS_JOB_STEP);
  if (target->rank.told == GS_TOLD_NOTHING && job->order != GS_JOB_GO && !is_held) order_to_go(job, 0);
  if (job->halted_by == target && target->rank.told != GS_TOLD_TO_TRAVEL) job->halted_by = NULL;
}

void gs_job_note_loss(gs_target *target) {
  target->rank.told = GS_TOLD_NOTHING;  // it may not have heard
  target->rank.last_order = 0;
}

// ---- Reconciling

static void tell_to_resume(gs_target *target, int64_t steps) {
  gs_pb_resume_request request =
      GS_PB(resume_request, .mode = steps ? GS_MODE(STEPS) : GS_MODE(CONTINUE), .steps = steps);
  gs_target_command(target, GS_PB(command, .body_case = GS_COMMAND(RESUME), .resume = &request));
}

static void tell_to_pause(gs_target *target) {
  if (is_resting(target) || target->rank.told == GS_TOLD_TO_PAUSE || target->rank.told == GS_TOLD_TO_TRAVEL)
    return;
  target->rank.told = GS_TOLD_TO_PAUSE;
  gs_target_command(target, GS_PB(command, .body_case = GS_COMMAND(PAUSE), .pause = &GS_PB(empty, )));
}

// A resume does not pass a stop that it crossed. If that was only one of our own, the rank is told again.
static void drive(gs_job *job, gs_target *target) {
  bool has_heard = target->rank.last_order == job->orders_to_go;
  if (target->starting || (has_heard && (!is_resting(target) || is_stopped_for(target, "end")))) return;
  target->rank.last_order = job->orders_to_go;
  if (step_of(target) >= job->until_step) {
    tell_to_pause(target);
    return;
  }
  target->rank.told = GS_TOLD_TO_GO;
  tell_to_resume(target, job->until_step == INT64_MAX ? 0 : job->until_step - GS_MAX(step_of(target), 0));
}

static bool is_driven(const gs_job *job, const gs_target *target) {
  if (!gs_target_is_live(target)) return false;
  if (job->order == GS_JOB_STEP) return target == job->stepped && target->rank.told == GS_TOLD_TO_GO;
  return target->rank.told == GS_TOLD_TO_GO || target->starting;
}

// Moves the resting ranks as far as the driven ones need. False if none is driven any more.
static bool clear_the_way(gs_job *job) {
  uint64_t needed = job->order == GS_JOB_STEP ? job->stepped->rank.collectives : 0;
  bool any_driven = false, any_in_the_way = false;
  GS_EACH (rank, job->ranks) {
    if (!is_driven(job, *rank)) continue;
    any_driven = true;
    needed = GS_MAX(needed, (*rank)->rank.collectives);
  }
  GS_EACH (place, job->ranks) {
    gs_target *target = *place;
    if (!is_resting(target) || is_stopped_for(target, "end")) continue;
    if (target->rank.collectives < needed) {
      target->rank.told = GS_TOLD_TO_JOIN;
      gs_target_command(target, GS_PB(command, .body_case = GS_COMMAND(JOIN), .join = needed));
    } else if (any_driven && now_of(job) - job->since_ns >= MAKE_WAY_AFTER_NS) {
      target->rank.told = GS_TOLD_TO_MAKE_WAY;
      tell_to_resume(target, 0);
    } else {
      any_in_the_way = true;
    }
  }
  if (!any_in_the_way) job->since_ns = now_of(job);
  return any_driven;
}

static void show_who_waits(const gs_job *job) {
  uint64_t fewest = UINT64_MAX;
  GS_EACH (rank, job->ranks) {
    if (is_stopped(*rank)) fewest = GS_MIN(fewest, (*rank)->rank.collectives);
  }
  GS_EACH (place, job->ranks) {
    gs_target *target = *place;
    bool waiting = target->shown.state == GS_STATE(RUNNING) && target->rank.collectives > fewest;
    if (waiting == !!target->shown.waiting) continue;
    target->shown.waiting = waiting;
    gs_target_publish(target);
  }
}

void gs_job_reconcile(gs_job *job) {
  if (!job) return;
  GS_EACH (rank, job->ranks) {
    if (job->order == GS_JOB_GO && gs_target_is_live(*rank)) drive(job, *rank);
  }
  bool has_arrived = (job->order == GS_JOB_GO || job->order == GS_JOB_STEP) && !clear_the_way(job);
  if (has_arrived && job->order == GS_JOB_GO && gs_job_is_live(job)) halt(job);
  GS_EACH (rank, job->ranks) {
    bool must_stop = job->order == GS_JOB_HOLD || (has_arrived && (*rank)->rank.told != GS_TOLD_TO_JOIN);
    if (must_stop && gs_target_is_live(*rank)) tell_to_pause(*rank);
  }
  show_who_waits(job);
}
