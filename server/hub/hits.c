// Takes in hits, and lists them.
#include <string.h>

#include "hub/state.h"

enum {
  HITS_KEPT_IN_ALL = 200000,
  HITS_KEPT_AT_LEAST = 500,  // of each target
  HITS_KEPT_AT_MOST = 20000,
  DEFAULT_PAGE = 1000,
  LARGEST_PAGE = 10000,
  SNAPSHOT_HITS = 1000,  // of each sort: leaders of groups, and others
  MAX_STOPPING_HITS = 1000,
};

void gs_hits_record(gs_target *target, gs_pb_hit *hit, bool stops) {
  gs_hub *hub = target->hub;
  if (!hit->position || !hit->summary) return;
  hit->id = ++hub->last_hit;
  hit->target = target->shown.id;
  size_t share = HITS_KEPT_IN_ALL / hub->targets.count;
  gs_hit_log_add(&target->hits, hit, GS_MIN(GS_MAX(share, HITS_KEPT_AT_LEAST), HITS_KEPT_AT_MOST));
  if (stops && target->stopping_hits.count < MAX_STOPPING_HITS)
    (void)gs_vector_push(&target->stopping_hits, hit->id);
  GS_EACH (root, target->root_names) {
    if (!strcmp(*root, hit->position->root)) gs_timeline_add_hit(&target->timeline, *root, hit);
  }
  gs_rules_count_hit(hub, hit);
  GS_PUBLISH(hub, HIT, .hit = hit);
}

static void append(gs_hub *hub, gs_pb_hit **list, size_t *count, const gs_logged_hit *hit) {
  if (list && (list[*count] = gs_logged_hit_unpack(hit, &hub->scratch))) ++*count;
}

gs_pb_hit_list gs_hits_after(gs_target *target, uint64_t after_id, size_t limit) {
  const gs_hit_log *log = &target->hits;
  size_t first = gs_hit_log_after(log, after_id);
  size_t count = GS_MIN(log->hits.count - first, limit ? GS_MIN(limit, LARGEST_PAGE) : DEFAULT_PAGE);
  gs_pb_hit_list list =
      GS_PB(hit_list, .hits = GS_ARENA_NEW(&target->hub->scratch, gs_pb_hit *, count),
            .more = first + count < log->hits.count, .dropped = log->dropped + target->hits_dropped_there);
  for (size_t i = first; i < first + count; i++)
    append(target->hub, list.hits, &list.n_hits, &log->hits.items[i]);
  return list;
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
  uint64_t x = (*(gs_pb_hit *const *)a)->id, y = (*(gs_pb_hit *const *)b)->id;
  return (x > y) - (x < y);
}

gs_pb_hit **gs_hits_recent(gs_hub *hub, size_t *out_count) {
  size_t with_hits = 0;
  GS_EACH (target, hub->targets) with_hits += (*target)->hits.hits.count > 0;
  size_t share = SNAPSHOT_HITS / GS_MAX(with_hits, 2) + 1;
  gs_pb_hit **list = GS_ARENA_NEW(&hub->scratch, gs_pb_hit *, with_hits * (2 * share + 1));
  *out_count = 0;
  GS_EACH (target, hub->targets) {
    const gs_hit_log *log = &(*target)->hits;
    size_t taken[2] = {0};
    for (size_t i = log->hits.count; i--;) {
      const gs_logged_hit *hit = &log->hits.items[i];
      if (taken[hit->leads]++ < share || i == 0) append(hub, list, out_count, hit);
    }
  }
  if (list) qsort(list, *out_count, sizeof *list, compare_ids);
  return list;
}

gs_status gs_list_hits(gs_hub *hub, gs_call *call, const void *message, gs_error *err) {
  const gs_pb_list_hits_request *request = message;
  gs_target *target;
  GS_TRY(gs_target_select(hub, request->target, &target, err));
  gs_pb_hit_list list = gs_hits_after(target, request->after_id, request->limit);
  return gs_hub_reply(hub, call, &list, err);
}
