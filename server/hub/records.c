#include "hub/records.h"

#include <limits.h>

#include "hub/events.h"
#include "hub/health.h"
#include "hub/hits.h"
#include "hub/kept.h"
#include "hub/lifecycle.h"
#include "hub/mistakes.h"
#include "hub/names.h"
#include "hub/persistence.h"
#include "hub/pins.h"
#include "hub/rules.h"
#include "hub/target.h"
#include "hub/tokens.h"
#include "hub/unchecked.h"

// ---- Collecting

static void collect_graphs(gs_target *target) {
  GS_EACH (root, target->roots) {
    if (root->is_saved) continue;
    root->is_saved = true;
    gs_record_key key = {target->records.owner, GS_RECORD_GRAPH,
                         (root - target->roots.items) * GS_PAGES_APART};
    gs_persistence_erase(target->hub, target, GS_RECORD_GRAPH, (uint64_t)key.number,
                         (uint64_t)key.number + GS_PAGES_APART - 1);
    GS_EACH (part, root->parts) {
      gs_batch_put(&target->hub->persistence.batch, key, gs_payload_copy(*part), false);
      key.number++;
    }
  }
}

static void collect_hits(gs_target *target) {
  gs_hit_log *log = &target->hits;
  GS_EACH (gap, log->gaps) gs_persistence_erase(target->hub, target, GS_RECORD_HIT, gap->first, gap->last);
  gs_vector_free(&log->gaps);
  for (size_t i = gs_hit_log_after(log, log->last_saved); i < log->hits.count; i++) {
    const gs_logged_hit *hit = &log->hits.items[i];
    gs_batch_put(&target->hub->persistence.batch,
                 (gs_record_key){target->records.owner, GS_RECORD_HIT, (int64_t)hit->id},
                 gs_payload_from(hit->bytes, hit->size), false);
    log->last_saved = hit->id;
  }
}

static void collect_timeline(gs_target *target) {
  gs_hub *hub = target->hub;
  gs_timeline *timeline = &target->timeline;
  size_t page;
  if (gs_dirty_pages_take(&timeline->span_pages, timeline->spans.count, &page)) {
    gs_persistence_erase(hub, target, GS_RECORD_SPANS, page, INT64_MAX);
    for (size_t at = page * GS_PAGE_ITEMS; at < timeline->spans.count; page++) {
      gs_pb_timeline part = GS_PB(timeline, .spans = (gs_pb_run_span *[GS_PAGE_ITEMS]){0});
      while (part.n_spans < GS_PAGE_ITEMS && at < timeline->spans.count)
        part.spans[part.n_spans++] = &timeline->spans.items[at++];
      gs_persistence_put(hub, target, GS_RECORD_SPANS, page, &part);
    }
  }
  if (gs_dirty_pages_take(&timeline->mark_pages, timeline->marks.count, &page)) {
    gs_persistence_erase(hub, target, GS_RECORD_MARKS, page, INT64_MAX);
    for (size_t at = page * GS_PAGE_ITEMS; at < timeline->marks.count; page++) {
      gs_pb_timeline part = GS_PB(timeline, .marks = (gs_pb_timeline__mark *[GS_PAGE_ITEMS]){0});
      while (part.n_marks < GS_PAGE_ITEMS && at < timeline->marks.count)
        part.marks[part.n_marks++] = &timeline->marks.items[at++];
      gs_persistence_put(hub, target, GS_RECORD_MARKS, page, &part);
    }
  }
}

static void collect_target(gs_target *target) {
  gs_target_records *records = &target->records;
  gs_persistence_owner(target);
  if (records->changed || records->saving_event != target->last_event) {
    gs_pb_stored_target stored =
        GS_PB(stored_target, .hello = target->hello, .shown = &target->shown,
              .last_event = target->last_event, .last_stop = target->last_stop, .left_at = target->left_at,
              .n_stopping_hits = target->stopping_hits.count, .stopping_hits = target->stopping_hits.items,
              .hits_dropped_there = target->hits_dropped_there, .last_group = target->hits.last_group,
              .mark_shift = target->timeline.mark_shift, .server_start = target->server_start,
              .first_dialled = target->first_dialled_s, .lost_name_to_another = target->lost_name_to_another,
              .owner = target->shown.owner);
    gs_health_describe_index(target, &stored);
    gs_persistence_put(target->hub, target, GS_RECORD_TARGET, 0, &stored);
  }
  records->changed = false;
  records->saving_event = target->last_event;
  collect_graphs(target);
  collect_hits(target);
  collect_timeline(target);
  gs_kept_collect(target);
}

void gs_records_collect(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  GS_EACH (target, hub->targets) {
    if (!gs_target_is_hidden(*target)) collect_target(*target);
  }
  gs_pins_collect(hub);
  gs_tokens_collect(hub);
  if (persistence->options.persists_rules) {
    gs_rules_collect(hub);
    persistence->last_watch = hub->last_watch;
    persistence->last_breakpoint = hub->last_breakpoint;
  }
  if (!persistence->batch.changes.count && !hub->notices_changed && !persistence->deferred_replies.count)
    return;
  hub->notices_changed = false;
  gs_persistence_put(
      hub, NULL, GS_RECORD_SERVER, 0,
      &GS_PB(stored_server, .starts = persistence->starts, .sequence = hub->sequence,
             .last_watch = persistence->last_watch, .last_breakpoint = persistence->last_breakpoint,
             .last_pin = hub->last_pin, .last_hit = hub->last_hit, .n_notices = hub->notices.count,
             .notices = hub->notices.items));
}

void gs_records_erase_target(gs_target *target) {
  int64_t owner = target->records.owner;
  if (owner)
    gs_batch_erase(&target->hub->persistence.batch, (gs_record_key){owner, 0, INT64_MIN},
                   (gs_record_key){owner, INT_MAX, INT64_MAX});
}

// ---- Restoring

typedef struct restoration {
  gs_hub *hub;
  gs_target *target;            // whose records are coming
  gs_pb_stored_target *stored;  // its own, on the heap
} restoration;

static gs_status restore_server(gs_hub *hub, const gs_pb_stored_server *stored) {
  hub->persistence.starts = stored->starts;
  hub->sequence = stored->sequence;
  hub->last_pin = stored->last_pin;
  hub->last_hit = stored->last_hit;
  hub->persistence.last_watch = stored->last_watch;
  hub->persistence.last_breakpoint = stored->last_breakpoint;
  if (hub->persistence.options.persists_rules)
    hub->last_watch = stored->last_watch, hub->last_breakpoint = stored->last_breakpoint;
  for (size_t i = 0; i < stored->n_notices; i++) gs_hub_remember_notice(hub, stored->notices[i]);
  return GS_OK;
}

static void *clone_if_any(const void *message) { return message ? gs_message_clone(message, NULL) : NULL; }

static gs_status begin_target(restoration *r, int64_t owner, const gs_pb_stored_target *stored,
                              gs_error *err) {
  const gs_pb_target *shown = stored->shown;
  if (!stored->hello || !shown) return gs_fail(err, GS_INVALID_ARGUMENT, "a target's record is incomplete");
  GS_TRY(gs_target_create(r->hub, stored->hello, stored->owner, shown->member ? shown->member->job : NULL,
                          &r->target, err));
  gs_target *target = r->target;
  r->hub->persistence.last_owner = owner;
  target->records = (gs_target_records){
      .owner = owner, .saving_event = stored->last_event, .durable_event = stored->last_event};
  target->last_event = stored->last_event;
  target->last_stop = stored->last_stop;
  target->server_start = stored->server_start;
  target->first_dialled_s = stored->first_dialled;
  target->lost_name_to_another = stored->lost_name_to_another;
  target->shown.started = shown->started;
  target->shown.stopped_since = shown->stopped_since;
  target->shown.last_unedited_hit = shown->last_unedited_hit;
  target->shown.edited_step = shown->edited_step;
  for (size_t i = 0; i < GS_MIN(shown->n_watch_ids, shown->n_watch_hits); i++)
    gs_target_count_watch_hits(target, shown->watch_ids[i], shown->watch_hits[i]);
  target->hits_dropped_there = stored->hits_dropped_there;
  target->timeline.mark_shift = GS_MIN(stored->mark_shift, 63);
  target->shown.position = clone_if_any(shown->position);
  target->shown.stop = clone_if_any(shown->stop);
  target->shown.end = clone_if_any(shown->end);
  for (size_t i = 0; i < shown->n_unchecked; i++) gs_unchecked_take(target, shown->unchecked[i]);
  for (size_t i = 0; i < shown->n_mistakes; i++) gs_mistakes_take(target, shown->mistakes[i]);
  gs_target_restore_name(target, shown->name);
  GS_TRY(gs_health_restore_index(target, stored, err));
  bool whole = (r->stored = gs_message_clone(stored, NULL)) != NULL;
  for (size_t i = 0; i < stored->n_stopping_hits; i++)
    whole &= gs_vector_push(&target->stopping_hits, stored->stopping_hits[i]);
  return whole ? GS_OK : gs_out_of_memory(err);
}

// Sets what its other records have counted anew, and shows it. One that was live is lost until it dials
// again.
static void end_target(restoration *r) {
  gs_target *target = r->target;
  if (!r->stored) return;
  const gs_pb_target *shown = r->stored->shown;
  gs_hit_log *log = &target->hits;
  log->total = shown->hits - target->hits_dropped_there;
  log->dropped = shown->dropped_hits - target->hits_dropped_there;
  log->coalesced = shown->coalesced_hits;
  log->last_group = r->stored->last_group;
  gs_hits_show_counts(target);
  for (size_t i = 0; i < GS_MIN(shown->n_graph_revisions, target->roots.count); i++)
    target->graph_revisions.items[i] = shown->graph_revisions[i];
  GS_EACH (root, target->roots) root->is_saved = true;
  gs_timeline *timeline = &target->timeline;
  timeline->span_pages = (gs_dirty_pages){timeline->spans.count, timeline->spans.count};
  timeline->mark_pages = (gs_dirty_pages){timeline->marks.count, timeline->marks.count};
  target->shown.state = shown->end ? GS_STATE(ENDED) : GS_STATE(LOST);
  target->left_at = r->stored->left_at ? r->stored->left_at : ++r->hub->sequence;
  target->records.changed = !r->stored->left_at;
  target->needs_publish = false;
  target->was_restored = true;
  gs_message_free(r->stored);
  *r = (restoration){.hub = r->hub};
}

// A target of the first format has no counts by watch, so they are made from the hits that it kept.
static gs_status restore_hit(const restoration *r, const gs_pb_hit *hit, gs_error *err) {
  gs_target *target = r->target;
  if (!hit->position || !hit->summary) return gs_fail(err, GS_INVALID_ARGUMENT, "a hit is incomplete");
  gs_hit_log_add(&target->hits, hit, SIZE_MAX);
  target->hits.last_saved = hit->id;
  if (!r->stored->server_start && !r->stored->shown->n_watch_ids && hit->watch_id)
    gs_target_count_watch_hits(target, hit->watch_id, hit->count);
  return GS_OK;
}

static gs_status restore_timeline(gs_target *target, gs_pb_timeline *page, gs_error *err) {
  bool whole = true;
  for (size_t i = 0; i < page->n_spans; i++)
    if ((page->spans[i]->root = gs_target_root_name(target, page->spans[i]->root)))
      whole &= gs_vector_push(&target->timeline.spans, *page->spans[i]);
  for (size_t i = 0; i < page->n_marks; i++)
    if ((page->marks[i]->root = gs_target_root_name(target, page->marks[i]->root)))
      whole &= gs_vector_push(&target->timeline.marks, *page->marks[i]);
  return whole ? GS_OK : gs_out_of_memory(err);
}

static const gs_message_type *type_of(gs_record_kind kind) {
  switch (kind) {
  case GS_RECORD_SERVER: return GS_PB_TYPE(stored_server);
  case GS_RECORD_WATCH:
  case GS_RECORD_BREAKPOINT: return GS_PB_TYPE(stored_rule);
  case GS_RECORD_TOKEN: return GS_PB_TYPE(stored_token);
  case GS_RECORD_TARGET: return GS_PB_TYPE(stored_target);
  case GS_RECORD_GRAPH: return GS_PB_TYPE(graph_part);
  case GS_RECORD_HIT: return GS_PB_TYPE(hit);
  case GS_RECORD_SPANS:
  case GS_RECORD_MARKS: return GS_PB_TYPE(timeline);
  case GS_RECORD_PIN: return GS_PB_TYPE(stored_pin);
  case GS_RECORD_HISTORY: return GS_PB_TYPE(history);
  case GS_RECORD_TENSOR_INFO: return GS_PB_TYPE(stored_tensor);
  default: return NULL;
  }
}

static gs_status restore_record(void *context, gs_record_key key, const void *bytes, size_t size,
                                gs_error *err) {
  restoration *r = context;
  gs_hub *hub = r->hub;
  gs_arena_free(&hub->scratch);
  if (r->target && r->target->records.owner != key.owner) end_target(r);
  const gs_message_type *type = type_of((gs_record_kind)key.kind);
  void *body = type ? gs_message_unpack(bytes, size, type, &hub->scratch) : NULL;
  if (hub->scratch.failed) return gs_out_of_memory(err);
  if (!body || (key.kind > GS_RECORD_TARGET) != (r->target != NULL))
    return gs_fail(err, GS_INVALID_ARGUMENT, "a record makes no sense");
  switch ((gs_record_kind)key.kind) {
  case GS_RECORD_SERVER: return restore_server(hub, body);
  case GS_RECORD_WATCH:
  case GS_RECORD_BREAKPOINT:
    return hub->persistence.options.persists_rules ? gs_rules_restore(hub, body, err) : GS_OK;
  case GS_RECORD_TOKEN: return gs_tokens_restore(hub, body, err);
  case GS_RECORD_TARGET: return begin_target(r, key.owner, body, err);
  case GS_RECORD_GRAPH: return gs_target_take_graph_part(r->target, body, err);
  case GS_RECORD_HIT: return restore_hit(r, body, err);
  case GS_RECORD_SPANS:
  case GS_RECORD_MARKS: return restore_timeline(r->target, body, err);
  case GS_RECORD_PIN: return gs_pins_restore(r->target, body, err);
  case GS_RECORD_HISTORY:
    return gs_pins_restore_page(r->target, (uint64_t)key.number / GS_PAGES_APART, body, err);
  default: return gs_kept_restore(r->target, (uint64_t)key.number, body, err);
  }
}

gs_status gs_records_restore(gs_hub *hub, gs_database *database, gs_error *err) {
  restoration r = {.hub = hub};
  gs_status status = gs_database_scan(database, GS_RECORD_TENSOR, restore_record, &r, err);
  end_target(&r);
  return status;
}
