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

char *gs_target_root_name(const gs_target *target, const char *name) {
  GS_EACH (own, target->root_names) {
    if (!strcmp(*own, name)) return *own;
  }
  return NULL;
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

const gs_graph **gs_targets_graphs(gs_hub *hub, const gs_target *only, size_t *out_count) {
  size_t all = 0;
  GS_EACH (target, hub->targets) all += (*target)->roots.count;
  const gs_graph **list = GS_ARENA_NEW(&hub->scratch, const gs_graph *, all);
  *out_count = 0;
  GS_EACH (target, hub->targets) {
    if (!list || (only ? *target != only : !gs_target_answers(*target))) continue;
    GS_EACH (root, (*target)->roots) list[(*out_count)++] = root->graph;
  }
  return list;
}
