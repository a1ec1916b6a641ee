// The list of targets: their names, states and graphs, and how long they are remembered.
#include <string.h>

#include "base/text.h"
#include "hub/state.h"
#include "rpc/graph_message.h"

// Of targets that are gone, the oldest are forgotten beyond either limit. The latest is always kept.
enum { MAX_GONE_TARGETS = 64, MAX_GONE_GRAPH_BYTES = 32 << 20 };

static bool is_hidden(const gs_target *target) { return target->shown.state == GS_STATE(STATE_UNSPECIFIED); }

gs_target *gs_target_by_id(const gs_hub *hub, const char *id) {
  GS_EACH (target, hub->targets) {
    if (!strcmp((*target)->shown.id, id)) return *target;
  }
  return NULL;
}

gs_status gs_target_create(gs_hub *hub, const gs_pb_hello *given, gs_target **out_target, gs_error *err) {
  gs_target *target = malloc(sizeof *target);
  gs_pb_hello *hello = gs_message_clone(given, NULL);
  if (!target || !hello || !gs_vector_push(&hub->targets, target)) {
    gs_message_free(hello);
    free(target);
    return gs_out_of_memory(err);
  }
  *target = (gs_target){.hub = hub,
                        .hello = hello,
                        .shown = GS_PB(target, .id = hello->id, .name = *hello->name ? hello->name : "target",
                                       .n_abilities = hello->n_abilities, .abilities = hello->abilities,
                                       .planned_steps = hello->planned_steps, .n_notes = hello->n_notes,
                                       .notes = hello->notes)};
  *out_target = target;
  return GS_OK;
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
  gs_target_root_free(&target->roots.items[at]);
  target->roots.items[at] = *root;
  target->graph_revisions.items[at]++;
  *root = (gs_target_root){0};
  gs_target_announce(target);
  if (gs_target_is_live(target)) gs_rules_rematch(target->hub);
  return GS_OK;
}

void gs_target_destroy(gs_target *target) {
  gs_pins_forget(target);
  GS_REMOVE_ITEM(&target->hub->targets, target);
  GS_EACH (root, target->roots) gs_target_root_free(root);
  gs_target_root_free(&target->arriving);
  gs_vector_free(&target->roots);
  gs_vector_free(&target->root_names);
  gs_vector_free(&target->graph_revisions);
  gs_vector_free(&target->stopping_hits);
  gs_hit_log_free(&target->hits);
  gs_timeline_free(&target->timeline);
  gs_message_free(target->shown.position);
  gs_message_free(target->shown.stop);
  gs_message_free(target->shown.end);
  gs_message_free(target->shown.work);
  gs_message_free(target->hello);
  gs_arena_free(&target->names);
  free(target);
}

static bool name_is_taken(const gs_hub *hub, const char *name) {
  GS_EACH (other, hub->targets) {
    if (gs_target_is_live(*other) && !strcmp((*other)->shown.name, name)) return true;
  }
  return false;
}

static void make_name_unique(gs_target *target) {
  const char *wanted = target->shown.name;
  for (size_t n = 2; name_is_taken(target->hub, target->shown.name); n++) {
    char *name = gs_arena_format(&target->names, "%s-%zu", wanted, n);
    target->shown.name = name ? name : target->shown.id;
  }
}

void gs_target_announce(gs_target *target) {
  target->moved = false;
  if (!is_hidden(target)) GS_PUBLISH(target->hub, TARGET, .target = &target->shown);
}

void gs_target_set_state(gs_target *target, Graphstep__V1__Target__State state) {
  bool was_live = gs_target_is_live(target);
  bool live = state == GS_STATE(RUNNING) || state == GS_STATE(STOPPED);
  if (live && !was_live) make_name_unique(target);
  target->shown.state = state;
  gs_target_announce(target);
  target->left_at = live ? 0 : target->hub->sequence;
  if (live != was_live) gs_rules_rematch(target->hub);
  gs_control_settle(target->hub);
}

static gs_target *oldest_to_forget(const gs_hub *hub) {
  gs_target *oldest = NULL;
  size_t count = 0, graph_bytes = 0;
  GS_EACH (place, hub->targets) {
    gs_target *target = *place;
    if (gs_target_is_live(target) || target->link) continue;
    count++;
    GS_EACH (root, target->roots) {
      GS_EACH (part, root->parts) graph_bytes += gs_payload_size(*part);
    }
    if (!oldest || target->left_at < oldest->left_at) oldest = target;
  }
  return count > MAX_GONE_TARGETS || (count > 1 && graph_bytes > MAX_GONE_GRAPH_BYTES) ? oldest : NULL;
}

void gs_targets_tick(gs_hub *hub) {
  GS_EACH (target, hub->targets) {
    if ((*target)->moved) gs_target_announce(*target);
  }
  for (gs_target *target; (target = oldest_to_forget(hub)); gs_target_destroy(target))
    GS_PUBLISH(hub, TARGET_REMOVED, .target_removed = target->shown.id);
}

gs_status gs_target_select(const gs_hub *hub, const char *name, gs_target **out_target, gs_error *err) {
  gs_target *live = NULL, *gone = NULL;
  gs_nearest nearest = {.wanted = name};
  char live_names[512] = "";
  size_t live_count = 0;
  GS_EACH (place, hub->targets) {
    gs_target *target = *place;
    if (is_hidden(target)) continue;
    if (*name && strcmp(target->shown.name, name) != 0 && strcmp(target->shown.id, name) != 0) {
      gs_nearest_offer(&nearest, target->shown.name);
    } else if (gs_target_is_live(target)) {
      live = target;
      live_count++;
      gs_append_item(live_names, sizeof live_names, target->shown.name);
    } else if (!gone || target->left_at > gone->left_at) {
      gone = target;
    }
  }
  if (live_count > 1)
    return gs_fail(err, GS_FAILED_PRECONDITION, "%zu targets are live (%s); choose one with --target",
                   live_count, live_names);
  if ((*out_target = live ? live : gone)) return GS_OK;
  if (*name) return gs_fail(err, GS_NOT_FOUND, "no target is named '%s'%s", name, gs_nearest_hint(&nearest));
  return gs_fail(err, GS_NOT_FOUND,
                 "no target is attached; start one with 'graphstep run PROGRAM --server %s'",
                 hub->address.text);
}

gs_status gs_target_require_live(const gs_target *target, gs_error *err) {
  if (gs_target_is_live(target)) return GS_OK;
  const gs_pb_end *end = target->shown.end;
  return gs_fail(err, GS_FAILED_PRECONDITION, "target '%s' %s", target->shown.name,
                 !end            ? "is lost"
                 : end->detached ? "has detached"
                                 : "has ended");
}

gs_status gs_target_find_root(const gs_target *target, const char *name, const gs_target_root **out_root,
                              gs_error *err) {
  char names[512] = "";
  GS_EACH (root, target->roots) {
    *out_root = root;
    if (*name ? !strcmp(root->graph->name, name) : target->roots.count == 1) return GS_OK;
    gs_append_item(names, sizeof names, root->graph->name);
  }
  if (!*names) return gs_fail(err, GS_NOT_FOUND, "target '%s' has no roots yet", target->shown.name);
  if (!*name) return gs_fail(err, GS_INVALID_ARGUMENT, "choose one of the roots: %s", names);
  return gs_fail(err, GS_NOT_FOUND, "no root is named '%s'; there are: %s", name, names);
}

gs_pb_target **gs_targets_describe(gs_hub *hub, size_t *out_count) {
  gs_pb_target **list = GS_ARENA_NEW(&hub->scratch, gs_pb_target *, hub->targets.count);
  *out_count = 0;
  GS_EACH (target, hub->targets) {
    if (list && !is_hidden(*target)) list[(*out_count)++] = &(*target)->shown;
  }
  return list;
}

const gs_graph **gs_targets_graphs(gs_hub *hub, const gs_target *only, size_t *out_count) {
  size_t all = 0;
  GS_EACH (target, hub->targets) all += (*target)->roots.count;
  const gs_graph **list = GS_ARENA_NEW(&hub->scratch, const gs_graph *, all);
  *out_count = 0;
  GS_EACH (target, hub->targets) {
    if (!list || (only ? *target != only : !gs_target_is_live(*target))) continue;
    GS_EACH (root, (*target)->roots) list[(*out_count)++] = root->graph;
  }
  return list;
}

gs_status gs_list_targets(gs_hub *hub, gs_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_target_list list = GS_PB(target_list, );
  list.targets = gs_targets_describe(hub, &list.n_targets);
  return gs_hub_reply(hub, call, &list, err);
}

gs_status gs_get_target(gs_hub *hub, gs_call *call, const void *message, gs_error *err) {
  const gs_pb_target_request *request = message;
  gs_target *target;
  GS_TRY(gs_target_select(hub, request->target, &target, err));
  return gs_hub_reply(hub, call, &target->shown, err);
}

gs_status gs_get_graph(gs_hub *hub, gs_call *call, const void *message, gs_error *err) {
  const gs_pb_root_request *request = message;
  gs_target *target;
  const gs_target_root *root;
  GS_TRY(gs_target_select(hub, request->target, &target, err));
  GS_TRY(gs_target_find_root(target, request->root, &root, err));
  GS_EACH (part, root->parts) gs_call_send_payload(call, gs_payload_copy(*part));
  gs_call_finish(call, GS_OK, "");
  return GS_OK;
}

gs_status gs_get_timeline(gs_hub *hub, gs_call *call, const void *message, gs_error *err) {
  const gs_pb_target_request *request = message;
  gs_target *target;
  GS_TRY(gs_target_select(hub, request->target, &target, err));
  gs_pb_timeline timeline = gs_timeline_describe(&target->timeline, &hub->scratch);
  return gs_hub_reply(hub, call, &timeline, err);
}
