#include "hub/incidents.h"

enum { MAX_INCIDENTS = 64 };

static bool is_near(const gs_incident *incident, int64_t step) {
  return step > incident->last_step ? step - 1 == incident->last_step
                                    : step >= incident->first_step || step + 1 == incident->first_step;
}

static gs_incident *incident_for(gs_job *job, const gs_pb_hit *hit) {
  uint64_t watch = gs_hash(hit->watch, strlen(hit->watch));
  int64_t step = hit->position->step;
  for (size_t i = job->incidents.count; i--;) {
    gs_incident *known = &job->incidents.items[i];
    if (known->watch == watch && is_near(known, step) && (hit->cause->from_other_rank || !known->has_origin))
      return known;
  }
  if (job->incidents.count == MAX_INCIDENTS) gs_vector_remove(&job->incidents, 0);
  if (!gs_vector_push(&job->incidents, (gs_incident){hit->id, watch, step, .last_step = step})) return NULL;
  return &job->incidents.items[job->incidents.count - 1];
}

void gs_incidents_assign(gs_target *target, gs_pb_hit *hit) {
  bool leads = hit->group > target->hits.last_group;
  gs_incident *incident = target->job && hit->cause && leads ? incident_for(target->job, hit) : NULL;
  hit->incident = incident ? incident->id : 0;
  if (!incident) return;
  incident->has_origin |= !hit->cause->from_other_rank;
  incident->first_step = GS_MIN(incident->first_step, hit->position->step);
  incident->last_step = GS_MAX(incident->last_step, hit->position->step);
}

// The first hit of that one's group, or NULL if either is no longer kept.
static const gs_logged_hit *leader_of(const gs_hit_log *log, uint64_t id) {
  size_t at = gs_hit_log_after(log, id);
  if (!at || log->hits.items[at - 1].id != id) return NULL;
  uint64_t group = log->hits.items[at - 1].group;
  while (at--)
    if (log->hits.items[at].leads && log->hits.items[at].group == group) return &log->hits.items[at];
  return NULL;
}

static gs_incident *incident_of(const gs_job *job, const gs_logged_hit *leader) {
  GS_EACH (incident, job->incidents) {
    if (leader && incident->id == leader->incident) return incident;
  }
  return NULL;
}

bool gs_incidents_note_stop(gs_target *target) {
  bool is_echo = target->stopping_hits.count > 0, is_repeat = is_echo;
  GS_EACH (id, target->stopping_hits) {
    const gs_logged_hit *leader = leader_of(&target->hits, *id);
    const gs_incident *incident = incident_of(target->job, leader);
    is_echo &= incident && leader->cause_rank == GS_FROM_OTHER_RANK;
    is_repeat &= is_echo && incident->has_stopped;
  }
  GS_EACH (id, target->stopping_hits) {
    gs_incident *incident = incident_of(target->job, leader_of(&target->hits, *id));
    if (incident) incident->has_stopped = true;
  }
  target->rank.stopped_for_echo = is_echo;
  return is_repeat;
}
