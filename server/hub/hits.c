#include "hub/hits.h"

#include <string.h>

#include "hub/events.h"
#include "hub/incidents.h"
#include "hub/mistakes.h"
#include "hub/rules.h"
#include "hub/target.h"
#include "hub/unchecked.h"

enum {
  HITS_KEPT_IN_ALL = 200000,
  HITS_KEPT_AT_LEAST = 200,  // of each target
  HITS_KEPT_AT_MOST = 20000,
  DEFAULT_PAGE = 1000,
  LARGEST_PAGE = 10000,
  SNAPSHOT_HITS = 1000,  // of each sort: leaders of groups, and others
  MAX_STOPPING_HITS = 1000,
};

#define DROPPED "the details of some hits"

void gs_hits_show_counts(gs_target *target) {
  const gs_hit_log *log = &target->hits;
  uint64_t hits = log->total + target->hits_dropped_there;
  target->needs_publish |= hits != target->shown.hits;
  target->shown.hits = hits;
  target->shown.coalesced_hits = log->coalesced;
  uint64_t dropped = log->dropped + target->hits_dropped_there;
  if (dropped && !target->shown.dropped_hits)
    gs_unchecked_note(target, DROPPED, "there were too many to keep, so they were only counted");
  target->shown.dropped_hits = dropped;
}

static void count_unkept(gs_target *target, uint64_t count, const char *reason) {
  gs_unchecked_note(target, DROPPED, reason);
  target->hits.total += count;
  target->hits.dropped += count;
  gs_hits_show_counts(target);
}

void gs_hits_count_missed(gs_target *target, uint64_t acknowledged) {
  if (acknowledged > target->hits.total)
    count_unkept(target, acknowledged - target->hits.total,
                 "they went to an earlier server, and are not in this one's state");
}

void gs_hits_record(gs_target *target, gs_pb_hit *hit, bool stops) {
  gs_hub *hub = target->hub;
  if (!hit->position || !hit->summary) {
    count_unkept(target, hit->count, "they came without a position or a summary");
    return;
  }
  hit->id = ++hub->last_hit;
  hit->target = target->shown.id;
  gs_incidents_assign(target, hit);
  size_t share = HITS_KEPT_IN_ALL / GS_MAX(hub->connected_targets, 1);
  gs_hit_log_add(&target->hits, hit, GS_MIN(GS_MAX(share, HITS_KEPT_AT_LEAST), HITS_KEPT_AT_MOST));
  gs_hits_show_counts(target);
  if (stops && target->stopping_hits.count < MAX_STOPPING_HITS)
    (void)gs_vector_push(&target->stopping_hits, hit->id);
  char *root = gs_target_root_name(target, hit->position->root);
  if (root) gs_timeline_add_hit(&target->timeline, root, hit);
  gs_rules_count_hit(target, hit);
  if (!stops && !hit->cause)
    gs_hub_offer_hit(hub, hit);
  else
    GS_PUBLISH(hub, HIT, .hit = hit);
}

void gs_hits_trim(gs_target *target) {
  gs_hit_log_thin(&target->hits, target->hits.hits.count);
  gs_hits_show_counts(target);
  target->needs_publish = true;
}

static void append(gs_hub *hub, gs_pb_hit **list, size_t *count, const gs_logged_hit *hit) {
  if (list && (list[*count] = gs_logged_hit_unpack(hit, &hub->scratch))) ++*count;
}

// Merges the targets' logs by id.
gs_pb_hit_list gs_hits_after(gs_target_span span, uint64_t after_id, size_t limit) {
  gs_target *const *targets = span.items;
  size_t target_count = span.count;
  gs_hub *hub = targets[0]->hub;
  gs_pb_hit_list list = GS_PB(hit_list, );
  size_t *next = GS_ARENA_NEW(&hub->scratch, size_t, target_count), left = 0;
  for (size_t i = 0; next && i < target_count; i++) {
    const gs_hit_log *log = &targets[i]->hits;
    next[i] = gs_hit_log_after(log, after_id);
    left += log->hits.count - next[i];
    list.dropped += log->dropped + targets[i]->hits_dropped_there;
    list.coalesced += log->coalesced;
  }
  list.unchecked = gs_unchecked_describe(targets, target_count, false, &list.n_unchecked);
  list.mistakes = gs_mistakes_describe(span, &list.n_mistakes);
  size_t count = GS_MIN(left, limit ? GS_MIN(limit, LARGEST_PAGE) : DEFAULT_PAGE);
  list.more = count < left;
  list.hits = GS_ARENA_NEW(&hub->scratch, gs_pb_hit *, count);
  while (count--) {
    const gs_logged_hit *least = NULL;
    size_t from = 0;
    for (size_t i = 0; i < target_count; i++) {
      const gs_hit_log *log = &targets[i]->hits;
      if (next[i] < log->hits.count && (!least || log->hits.items[next[i]].id < least->id))
        least = &log->hits.items[next[from = i]];
    }
    next[from]++;
    append(hub, list.hits, &list.n_hits, least);
  }
  return list;
}

static const gs_logged_hit *hit_at(gs_hit_ref place) { return &place.target->hits.hits.items[place.at]; }

// The step since which the watch of that hit has held, on one rank or another, without a break.
static int64_t onset(const gs_job *job, const gs_logged_hit *latest) {
  int64_t step = latest->step;
  size_t *seen = GS_ARENA_NEW(&job->ranks.items[0]->hub->scratch, size_t, job->ranks.count);
  for (int64_t before = INT64_MAX; seen && step < before;) {
    before = step;
    for (size_t i = 0; i < job->ranks.count; i++) {
      const gs_hit_log *log = &job->ranks.items[i]->hits;
      for (; seen[i] < log->hits.count; seen[i]++) {
        const gs_logged_hit *hit = &log->hits.items[log->hits.count - 1 - seen[i]];
        if (hit->step < step && (uint64_t)step - (uint64_t)hit->step > 1) break;
        if (hit->watch == latest->watch) step = GS_MIN(step, hit->step);
      }
    }
  }
  return step;
}

static bool tells_more(const gs_logged_hit *hit, const gs_logged_hit *other) {
  if ((hit->cause_rank == GS_FROM_OTHER_RANK) != (other->cause_rank == GS_FROM_OTHER_RANK))
    return hit->cause_rank > other->cause_rank;
  if (hit->step != other->step) return hit->step < other->step;
  return hit->cause_rank != other->cause_rank ? hit->cause_rank > other->cause_rank : hit->id < other->id;
}

gs_hit_ref gs_hits_first_bad(const gs_job *job) {
  gs_hit_ref best = {0};
  GS_EACH (rank, job->ranks) {
    gs_hit_ref last = {*rank, (*rank)->hits.hits.count - 1};
    if ((*rank)->hits.hits.count && (!best.target || hit_at(last)->id > hit_at(best)->id)) best = last;
  }
  if (!best.target) return best;
  const gs_logged_hit *latest = hit_at(best);
  int64_t first_step = onset(job, latest);
  GS_EACH (rank, job->ranks) {
    for (gs_hit_ref place = {*rank, (*rank)->hits.hits.count};
         place.at-- && hit_at(place)->step >= first_step;)
      if (hit_at(place)->watch == latest->watch && tells_more(hit_at(place), hit_at(best))) best = place;
  }
  return best;
}

// Those from before an edit count only if there are no others.
void gs_hits_stop_again(gs_target *target, const gs_pb_position *at) {
  GS_EACH (logged, target->hits.hits) {
    const gs_pb_hit *hit =
        at && logged->step == at->step ? gs_logged_hit_unpack(logged, &target->hub->scratch) : NULL;
    if (!hit || !hit->position || hit->position->event != at->event ||
        hit->position->updated != at->updated || strcmp(hit->position->root, at->root) != 0)
      continue;
    uint64_t last_unedited = target->shown.last_unedited_hit;
    if (target->stopping_hits.count && target->stopping_hits.items[0] <= last_unedited &&
        hit->id > last_unedited)
      target->stopping_hits.count = 0;
    if (target->stopping_hits.count < MAX_STOPPING_HITS)
      (void)gs_vector_push(&target->stopping_hits, hit->id);
  }
}

gs_pb_hit **gs_hits_stopping(gs_target *target, size_t *out_count) {
  gs_pb_hit **list = GS_ARENA_NEW(&target->hub->scratch, gs_pb_hit *, target->stopping_hits.count);
  const gs_hit_log *log = &target->hits;
  *out_count = 0;
  GS_EACH (id, target->stopping_hits) {
    size_t at = gs_hit_log_after(log, *id - 1);
    if (at < log->hits.count && log->hits.items[at].id == *id)
      append(target->hub, list, out_count, &log->hits.items[at]);
  }
  return list;
}

static int compare_ids(const void *a, const void *b) {
  uint64_t x = (*(const gs_logged_hit *const *)a)->id, y = (*(const gs_logged_hit *const *)b)->id;
  return (x > y) - (x < y);
}

const gs_logged_hit **gs_hits_recent(gs_hub *hub, size_t *out_count) {
  size_t with_hits = 0;
  GS_EACH (target, hub->targets) with_hits += (*target)->hits.hits.count > 0;
  size_t share = SNAPSHOT_HITS / GS_MAX(with_hits, 2) + 1;
  const gs_logged_hit **list = GS_ARENA_NEW(&hub->scratch, const gs_logged_hit *, with_hits *(2 * share + 1));
  *out_count = 0;
  GS_EACH (target, hub->targets) {
    const gs_hit_log *log = &(*target)->hits;
    size_t taken[2] = {0};
    for (size_t i = log->hits.count; list && i--;) {
      const gs_logged_hit *hit = &log->hits.items[i];
      if (taken[hit->leads]++ < share || i == 0) list[(*out_count)++] = hit;
    }
  }
  if (list) qsort(list, *out_count, sizeof *list, compare_ids);
  return list;
}
