// The list of targets: their states and their graphs.
#include <string.h>

#include "base/text.h"
#include "hub/state.h"
#include "rpc/graph_message.h"

// How often clients hear that a target has moved falls with the number of targets and of clients.
enum { MOVES_SENT_PER_TICK = 128 };

gs_target *gs_target_by_id(const gs_hub *hub, const char *id) {
  GS_EACH (target, hub->targets) {
    if (!strcmp((*target)->shown.id, id)) return *target;
  }
  return NULL;
}

gs_status gs_target_create(gs_hub *hub, const gs_pb_hello *given, const char *job_id, gs_target **out_target,
                           gs_error *err) {
  gs_target *target = malloc(sizeof *target);
  gs_pb_hello lasting_part = *given;
  lasting_part.n_rules = lasting_part.n_unchecked = 0;
  gs_pb_hello *hello = gs_message_clone(&lasting_part, NULL);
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
  if (!gs_job_add_rank(target, job_id)) return gs_target_destroy(target), gs_out_of_memory(err);
  gs_target_set_connected(target, false);
  *out_target = target;
  return GS_OK;
}

// The ability "archive" is moved to the end of the list, where it can be left off.
void gs_target_set_connected(gs_target *target, bool connected) {
  char **abilities = target->hello->abilities;
  size_t count = target->hello->n_abilities, at = 0;
  while (at < count && strcmp(abilities[at], "archive") != 0) at++;
  if (at == count) return;
  char *archive = abilities[at];
  abilities[at] = abilities[count - 1];
  abilities[count - 1] = archive;
  target->is_archive = connected;
  target->shown.n_abilities = count - !connected;
  if (!target->shown.end) return;
  if (connected) gs_target_claim_name(target);
  gs_target_publish(target);
  target->hub->matches_are_stale = true;
  gs_control_poll_waiters(target->hub);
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

void gs_target_destroy(gs_target *target) {
  gs_kept_free(target);
  gs_pins_forget(target);
  gs_job_remove_rank(target);
  GS_REMOVE_ITEM(&target->hub->targets, target);
  GS_EACH (root, target->roots) gs_target_root_free(root);
  gs_target_root_free(&target->arriving);
  gs_vector_free(&target->roots);
  gs_vector_free(&target->root_names);
  gs_vector_free(&target->graph_revisions);
  gs_vector_free(&target->stopping_hits);
  gs_hit_log_free(&target->hits);
  gs_unchecked_set_free(&target->unchecked);
  gs_timeline_free(&target->timeline);
  gs_message_free(target->shown.position);
  gs_message_free(target->shown.stop);
  gs_message_free(target->shown.end);
  gs_message_free(target->shown.work);
  gs_message_free(target->hello);
  gs_arena_free(&target->names);
  free(target);
}

void gs_target_publish(gs_target *target) {
  target->needs_publish = false;
  target->records.changed = true;
  if (!gs_target_is_hidden(target)) GS_PUBLISH(target->hub, TARGET, .target = &target->shown);
}

void gs_target_set_state(gs_target *target, Graphstep__V1__Target__State state) {
  bool was_live = gs_target_is_live(target);
  bool live = state == GS_STATE(RUNNING) || state == GS_STATE(STOPPED);
  if (live && !was_live) gs_target_claim_name(target);
  target->shown.state = state;
  target->shown.waiting &= state == GS_STATE(RUNNING);
  gs_target_publish(target);
  target->left_at = live ? 0 : target->hub->sequence;
  if (live != was_live) target->hub->matches_are_stale = true;
  gs_control_poll_waiters(target->hub);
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

static gs_status find_root(const gs_target *target, const char *name, const gs_target_root **out_root,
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

gs_status gs_list_targets(gs_hub *hub, gs_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_target_list list = GS_PB(target_list, .n_notices = hub->notices.count, .notices = hub->notices.items,
                                 .skipped_events = hub->skipped_events);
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
  GS_TRY(find_root(target, request->root, &root, err));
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
