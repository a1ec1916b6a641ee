#include "hub/target.h"

#include <string.h>

#include "hub/events.h"
#include "rpc/graph_message.h"

// How often clients hear that a target has moved falls with the number of targets and of clients.
enum { MOVES_SENT_PER_TICK = 128 };

gs_target *gs_target_by_id(const gs_hub *hub, const char *id) {
  GS_EACH (target, hub->targets) {
    if (!strcmp((*target)->shown.id, id)) return *target;
  }
  return NULL;
}

void gs_target_root_free(gs_target_root *root) {
  gs_graph_destroy(root->graph);
  gs_payloads_free(&root->parts);
  root->graph = NULL;
}

static bool add_empty_root(gs_target *target, const char *name) {
  char *lasting = gs_arena_string(&target->names, name);
  bool added = lasting && gs_vector_reserve(&target->roots, 1) && gs_vector_reserve(&target->root_names, 1) &&
               gs_vector_push(&target->graph_revisions, 0);
  if (added) {
    target->roots.items[target->roots.count++] = (gs_target_root){0};
    target->root_names.items[target->root_names.count++] = lasting;
  }
  target->shown.roots = target->root_names.items;
  target->shown.graph_revisions = target->graph_revisions.items;
  target->shown.n_roots = target->shown.n_graph_revisions = target->roots.count;
  return added;
}

gs_status gs_target_take_graph_part(gs_target *target, const gs_pb_graph_part *part, gs_error *err) {
  gs_target_root *root = &target->arriving;
  GS_TRY(gs_graph_decode_part(part, &root->graph, err));
  if (!gs_payloads_add(&root->parts, part)) return gs_out_of_memory(err);
  if (!part->last) return GS_OK;
  size_t at = 0;
  while (at < target->roots.count && strcmp(target->root_names.items[at], root->graph->name) != 0) at++;
  if (at == target->roots.count && !add_empty_root(target, root->graph->name)) return gs_out_of_memory(err);
  GS_EACH (old, target->roots.items[at].parts) target->graph_bytes -= gs_payload_size(*old);
  GS_EACH (added, root->parts) target->graph_bytes += gs_payload_size(*added);
  gs_target_root_free(&target->roots.items[at]);
  target->roots.items[at] = *root;
  target->graph_revisions.items[at]++;
  *root = (gs_target_root){0};
  gs_target_publish(target);
  if (gs_target_answers(target)) target->hub->matches_are_stale = true;
  return GS_OK;
}

bool gs_target_can(const gs_target *target, const char *ability) {
  for (size_t i = 0; i < target->shown.n_abilities; i++)
    if (!strcmp(target->shown.abilities[i], ability)) return true;
  return false;
}

char *gs_target_root_name(const gs_target *target, const char *name) {
  GS_EACH (own, target->root_names) {
    if (!strcmp(*own, name)) return *own;
  }
  return NULL;
}

// Where the watch's count is, or would go.
static size_t place_of_watch(const gs_target *target, uint64_t id, bool *out_is_there) {
  size_t low = 0, high = target->watch_ids.count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (target->watch_ids.items[middle] < id)
      low = middle + 1;
    else
      high = middle;
  }
  *out_is_there = low < target->watch_ids.count && target->watch_ids.items[low] == id;
  return low;
}

static void show_watch_hits(gs_target *target) {
  target->shown.watch_ids = target->watch_ids.items;
  target->shown.watch_hits = target->watch_hits.items;
  target->shown.n_watch_ids = target->shown.n_watch_hits = target->watch_hits.count = target->watch_ids.count;
  target->needs_publish = true;
}

uint64_t gs_target_watch_hits(const gs_target *target, uint64_t watch_id) {
  bool is_there;
  size_t at = place_of_watch(target, watch_id, &is_there);
  return is_there ? target->watch_hits.items[at] : 0;
}

void gs_target_count_watch_hits(gs_target *target, uint64_t watch_id, uint64_t count) {
  bool is_there;
  size_t at = place_of_watch(target, watch_id, &is_there);
  if (is_there) {
    target->watch_hits.items[at] += count;
  } else if (gs_vector_reserve(&target->watch_ids, 1) && gs_vector_reserve(&target->watch_hits, 1)) {
    uint64_t *ids = target->watch_ids.items, *hits = target->watch_hits.items;
    for (size_t i = target->watch_ids.count++; i > at; i--) ids[i] = ids[i - 1], hits[i] = hits[i - 1];
    ids[at] = watch_id;
    hits[at] = count;
  }
  show_watch_hits(target);
}

void gs_target_forget_watch_hits(gs_target *target, uint64_t watch_id) {
  bool is_there;
  size_t at = place_of_watch(target, watch_id, &is_there);
  if (!is_there) return;
  gs_vector_remove(&target->watch_ids, at);
  gs_vector_remove(&target->watch_hits, at);
  show_watch_hits(target);
}

void gs_target_publish(gs_target *target) {
  target->needs_publish = false;
  target->records.changed = true;
  if (!gs_target_is_hidden(target)) GS_PUBLISH(target->hub, TARGET, .target = &target->shown);
}

void gs_targets_tick(gs_hub *hub) {
  size_t sent = 0;
  for (size_t i = 0; i < hub->targets.count && sent < MOVES_SENT_PER_TICK; i++) {
    gs_target *target = hub->targets.items[hub->next_to_publish++ % hub->targets.count];
    if (!target->needs_publish) continue;
    gs_target_publish(target);
    sent += hub->subscribers.count;
  }
}

gs_status gs_target_require_live(const gs_target *target, gs_error *err) {
  if (gs_target_is_live(target)) return GS_OK;
  const gs_pb_end *end = target->shown.end;
  return gs_fail(err, GS_FAILED_PRECONDITION, "target '%s' %s", target->shown.name,
                 !end            ? "is lost"
                 : end->detached ? "has detached"
                                 : "has ended");
}

gs_pb_target **gs_targets_describe(gs_hub *hub, size_t *out_count) {
  gs_pb_target **list = GS_ARENA_NEW(&hub->scratch, gs_pb_target *, hub->targets.count);
  *out_count = 0;
  GS_EACH (target, hub->targets) {
    if (list && !gs_target_is_hidden(*target)) list[(*out_count)++] = &(*target)->shown;
  }
  return list;
}

const gs_graph **gs_target_graphs(const gs_target *target, size_t *out_count) {
  const gs_graph **list = GS_ARENA_NEW(&target->hub->scratch, const gs_graph *, target->roots.count);
  *out_count = list ? target->roots.count : 0;
  for (size_t i = 0; i < *out_count; i++) list[i] = target->roots.items[i].graph;
  return list;
}
