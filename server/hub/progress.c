#include "hub/progress.h"

#include "hub/commands.h"
#include "hub/control.h"
#include "hub/events.h"
#include "hub/health.h"
#include "hub/hits.h"
#include "hub/job.h"
#include "hub/kept.h"
#include "hub/lifecycle.h"
#include "hub/mistakes.h"
#include "hub/pins.h"
#include "hub/relay.h"
#include "hub/rule_calls.h"
#include "hub/rule_matches.h"
#include "hub/rules.h"
#include "hub/target.h"
#include "hub/throttle.h"
#include "hub/unchecked.h"

// Stepping alone is saved at leisure, as a write to the disk takes a core from the step that is under way.
enum { SAVE_EVERY_EVENTS = 512, SAVE_EVERY_STEPPING_EVENTS = 3072 };

void gs_progress_set_work(gs_target *target, const gs_pb_work *work) {
  target->needs_publish |= work || target->shown.work;
  gs_message_free(target->shown.work);
  target->shown.work = work ? gs_message_clone(work, NULL) : NULL;
}

static void clear_stop(gs_target *target) {
  gs_message_free(target->shown.stop);
  target->shown.stop = NULL;
  target->shown.stopped_since = 0;
  target->starting = false;
}

// A rank that waits in a collective learns of a Kill from the error that the others' going gives it.
void gs_progress_take_end(gs_target *target, gs_pb_end end) {
  if (target->was_told_to_die && (*end.error || !target->link)) end.error = "", end.killed = true;
  if (target->shown.stop) target->stopping_hits.count = 0;  // they caused that, and not this
  clear_stop(target);
  gs_progress_set_work(target, NULL);
  gs_rules_note_idle(target);
  gs_message_free(target->shown.end);  // an archive's comes again, as its coverage grows
  target->shown.end = gs_message_clone(&end, NULL);
  gs_unchecked_show(target);
  gs_target_set_state(target, GS_STATE(ENDED));
  if (!target->is_archive) gs_relay_abandon(target);
}

static void mark_rank(const gs_target *target, gs_pb_position *position) {
  if (!position || !target->job || position->member_case) return;
  position->member_case = GRAPHSTEP__V1__POSITION__MEMBER_RANK;
  position->rank = target->shown.member->rank;
}

static void take_hit(gs_target *target, gs_pb_hit *hit, bool stops) {
  mark_rank(target, hit->position);
  for (size_t i = 0; hit->cause && i < hit->cause->n_path; i++)
    mark_rank(target, hit->cause->path[i]->position);
  gs_hits_record(target, hit, stops);
}

void gs_progress_take_unchecked(gs_target *target, gs_pb_unchecked *unchecked) {
  mark_rank(target, unchecked->position);
  gs_unchecked_take(target, unchecked);
}

static void move_to(gs_target *target, gs_pb_position *position) {
  if (!position) return;
  mark_rank(target, position);
  gs_message_free(target->shown.position);
  target->shown.position = gs_message_clone(position, NULL);
  target->needs_publish = true;
}

static void note_edit(gs_target *target) {
  gs_pb_target *shown = &target->shown;
  if (!target->hit_before_rewind) return;
  shown->edited_step =
      shown->last_unedited_hit ? GS_MIN(shown->edited_step, target->rewound_step) : target->rewound_step;
  shown->last_unedited_hit = target->hit_before_rewind;
}

static void take_stop(gs_target *target, gs_pb_stop *stop) {
  clear_stop(target);
  if (!strcmp(stop->reason, "edit")) note_edit(target);
  if (!strcmp(stop->reason, "hit") && !target->stopping_hits.count)
    gs_hits_stop_again(target, stop->position);
  stop->n_hits = target->stopping_hits.count;
  stop->hits = target->stopping_hits.items;
  move_to(target, stop->position);
  gs_job_note_stop(target, stop);
  target->shown.stop = gs_message_clone(stop, NULL);
  target->shown.stopped_since = stop->time ? stop->time : gs_unix_time_s();
  target->last_stop = stop->number;
  gs_target_set_state(target, GS_STATE(STOPPED));
}

static void take_resumption(gs_target *target) {
  gs_job_note_resumption(target);
  clear_stop(target);
  target->stopping_hits.count = 0;
  gs_target_set_state(target, GS_STATE(RUNNING));
}

static void take_span(gs_target *target, const gs_pb_run_span *span) {
  char *root = gs_target_root_name(target, span->root);
  if (root) gs_timeline_add_span(&target->timeline, root, span);
}

static void take_rewind(gs_target *target, int64_t step, size_t kept_roots) {
  target->rewound_step = step;
  target->hit_before_rewind = target->hub->last_hit;
  gs_timeline_rewind(&target->timeline, step);
  gs_pins_rewind(target, step, kept_roots);
  GS_PUBLISH(target->hub, REWOUND, .rewound = &GS_PB(rewind, .target = target->shown.id, .step = step));
}

static void take_event(gs_target *target, gs_pb_target_event *event) {
  bool revives = event->body_case == GS_TARGET_EVENT(STOP) || event->body_case == GS_TARGET_EVENT(RESUMED);
  if (target->shown.end && (revives || !target->is_archive)) return;
  switch (event->body_case) {
  case GS_TARGET_EVENT(HIT): take_hit(target, event->hit, event->stops); break;
  case GS_TARGET_EVENT(UNCHECKED): gs_progress_take_unchecked(target, event->unchecked); break;
  case GS_TARGET_EVENT(MISTAKE):
    mark_rank(target, event->mistake->position);
    gs_mistakes_take(target, event->mistake);
    break;
  case GS_TARGET_EVENT(KEPT): gs_kept_take(target, event->kept); break;
  case GS_TARGET_EVENT(STOP): take_stop(target, event->stop); break;
  case GS_TARGET_EVENT(RESUMED): take_resumption(target); break;
  case GS_TARGET_EVENT(SAMPLE): gs_pins_take_sample(target, event->sample); break;
  case GS_TARGET_EVENT(HEALTH):
    gs_health_store(target, (gs_health_view){event->health.data, event->health.len});
    break;
  case GS_TARGET_EVENT(SPAN): take_span(target, event->span); break;
  case GS_TARGET_EVENT(REWOUND): take_rewind(target, event->rewound, event->kept_roots); break;
  case GS_TARGET_EVENT(END): gs_progress_take_end(target, *event->end); break;
  case GS_TARGET_EVENT(REPLY):
    gs_control_take_reply(target, event->reply);
    gs_relay_take_reply(target, event->reply);
    gs_rule_calls_take_reply(target, event->reply);
    break;
  default:
    gs_unchecked_note(target, "some of what the target reported", "the server is older than the target");
  }
}

static bool is_stepping_event(const gs_pb_target_event *event) {
  return event->body_case == GS_TARGET_EVENT(STOP) || event->body_case == GS_TARGET_EVENT(RESUMED) ||
         event->body_case == GS_TARGET_EVENT(REPLY) || event->body_case == GS_TARGET_EVENT(HEALTH);
}

static bool needs_saving_now(const gs_target *target) {
  uint64_t most = target->shown.end                                            ? 1
                  : target->records.lasting_event > target->acknowledged_event ? SAVE_EVERY_EVENTS
                                                                               : SAVE_EVERY_STEPPING_EVENTS;
  return target->last_event - target->acknowledged_event >= most;
}

void gs_progress_take(gs_target *target, const gs_pb_progress *progress) {
  if (!target->shown.end && !gs_target_is_live(target))
    gs_target_set_state(target, target->shown.stop ? GS_STATE(STOPPED) : GS_STATE(RUNNING));
  for (size_t i = 0; i < progress->n_own_watches; i++)
    gs_rules_take_own_watch(target, progress->own_watches[i]);
  if (gs_target_answers(target)) gs_progress_set_work(target, progress->work);
  if (target->shown.end && target->is_archive) move_to(target, progress->position);
  target->hits_dropped_there = progress->dropped_hits;
  gs_hits_show_counts(target);
  target->rank.collectives = GS_MAX(target->rank.collectives, progress->collectives);
  uint64_t hit_events = 0, hits_before = target->hits.total;
  for (size_t i = 0; i < progress->n_events; i++) {
    gs_pb_target_event *event = progress->events[i];
    if (event->number <= target->last_event) continue;  // it was sent again after a reconnection
    target->last_event = event->number;
    if (!is_stepping_event(event)) target->records.lasting_event = event->number;
    if (event->body_case == GS_TARGET_EVENT(END)) move_to(target, progress->position);
    hit_events += event->body_case == GS_TARGET_EVENT(HIT) || event->body_case == GS_TARGET_EVENT(KEPT);
    take_event(target, event);
  }
  gs_throttle_take_report(target, hit_events, target->hits.total - hits_before);
  if (target->shown.state == GS_STATE(RUNNING)) move_to(target, progress->position);
  for (size_t i = 0; i < progress->n_spans; i++) take_span(target, progress->spans[i]);
  if (needs_saving_now(target)) {
    target->hub->persistence.is_wanted = true;
    gs_target_acknowledge(target);
  }
  if (!target->job) return;
  gs_job_reconcile(target->job);
  gs_control_poll_waiters(target->hub);
}
