#include "hub/hit_log.h"

#include <string.h>

#include "base/map.h"
#include "rpc/payload.h"

void gs_hit_log_free(gs_hit_log *log) {
  GS_EACH (hit, log->hits) free(hit->bytes);
  gs_vector_free(&log->hits);
  gs_vector_free(&log->gaps);
}

// False, with nothing changed, when memory runs out.
static bool drop(gs_hit_log *log, const gs_logged_hit *hit, bool follows_gap) {
  if (hit->id <= log->last_saved && follows_gap)
    log->gaps.items[log->gaps.count - 1].last = hit->id;
  else if (hit->id <= log->last_saved && !gs_vector_push(&log->gaps, (gs_id_range){hit->id, hit->id}))
    return false;
  log->dropped += hit->count;
  log->bytes -= hit->size;
  free(hit->bytes);
  return true;
}

// Drops the oldest of those between the first and the last `spared`, until `wanted` are left.
static void thin(gs_hit_log *log, size_t spared, size_t wanted, bool leaders_too) {
  size_t count = log->hits.count, left = count, kept = spared;
  bool dropped = false;
  for (size_t i = spared; i < count; i++) {
    gs_logged_hit hit = log->hits.items[i];
    dropped = left > wanted && i < count - spared && (leaders_too || !hit.leads) && drop(log, &hit, dropped);
    left -= dropped;
    if (!dropped) log->hits.items[kept++] = hit;
  }
  log->hits.count = kept;
}

void gs_hit_log_thin(gs_hit_log *log, size_t limit) {
  thin(log, limit / 4, limit - limit / 4, false);
  thin(log, limit / 4, limit - limit / 4, true);
}

void gs_hit_log_add(gs_hit_log *log, const gs_pb_hit *hit, size_t limit) {
  if (log->hits.count >= limit) gs_hit_log_thin(log, limit);
  gs_logged_hit logged = {.id = hit->id,
                          .count = hit->count,
                          .group = hit->group,
                          .incident = hit->incident,
                          .step = hit->position ? hit->position->step : 0,
                          .watch = hit->watch ? gs_hash(hit->watch, strlen(hit->watch)) : 0,
                          .cause_rank = !hit->cause                   ? GS_UNEXPLAINED
                                        : hit->cause->from_other_rank ? GS_FROM_OTHER_RANK
                                        : hit->cause->unsure          ? GS_UNEXPLAINED
                                                                      : GS_EXPLAINED,
                          .leads = hit->group > log->last_group,
                          .size = protobuf_c_message_get_packed_size(&hit->base)};
  log->total += hit->count;
  log->coalesced += GS_MAX(hit->count, 1) - 1;
  log->last_group = GS_MAX(log->last_group, hit->group);
  if ((logged.bytes = malloc(logged.size)) && gs_vector_push(&log->hits, logged)) {
    protobuf_c_message_pack(&hit->base, logged.bytes);
    log->bytes += logged.size;
  } else {
    free(logged.bytes);
    log->dropped += hit->count;
  }
}

size_t gs_hit_log_after(const gs_hit_log *log, uint64_t id) {
  size_t low = 0, high = log->hits.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (log->hits.items[middle].id <= id)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

gs_pb_hit *gs_logged_hit_unpack(const gs_logged_hit *hit, gs_arena *arena) {
  return gs_message_unpack(hit->bytes, hit->size, GS_PB_TYPE(hit), arena);
}
