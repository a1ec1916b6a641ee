#include "hub/lifecycle.h"

#include <string.h>

#include "hub/control.h"
#include "hub/job.h"
#include "hub/kept.h"
#include "hub/mistakes.h"
#include "hub/names.h"
#include "hub/pins.h"
#include "hub/target.h"

gs_status gs_target_create(gs_hub *hub, const gs_pb_hello *given, const char *owner, const char *job_id,
                           gs_target **out_target, gs_error *err) {
  gs_target *target = malloc(sizeof *target);
  gs_pb_hello lasting_part = *given;
  lasting_part.n_rules = lasting_part.n_unchecked = 0;
  gs_pb_hello *hello = gs_message_clone(&lasting_part, NULL);
  if (!target || !hello || !gs_vector_push(&hub->targets, target)) {
    gs_message_free(hello);
    free(target);
    return gs_out_of_memory(err);
  }
  *target = (gs_target){
      .hub = hub,
      .hello = hello,
      .server_start = hub->persistence.starts,
      .first_dialled_s = gs_unix_time_s(),
      .shown = GS_PB(target, .id = hello->id, .name = *hello->name ? hello->name : "target",
                     .n_abilities = hello->n_abilities, .abilities = hello->abilities,
                     .planned_steps = hello->planned_steps, .n_notes = hello->n_notes, .notes = hello->notes,
                     .host = hello->host, .started = hello->started ? hello->started : gs_unix_time_s())};
  target->shown.owner = gs_arena_string(&target->names, owner);
  if (!target->shown.owner || !gs_job_add_rank(target, job_id))
    return gs_target_destroy(target), gs_out_of_memory(err);
  gs_target_set_connected(target, false);
  *out_target = target;
  return GS_OK;
}

void gs_target_destroy(gs_target *target) {
  gs_kept_free(target);
  gs_vector_free(&target->health.shelves);
  gs_vector_free(&target->health.cuts);
  gs_pins_forget(target);
  gs_job_remove_rank(target);
  GS_REMOVE_ITEM(&target->hub->targets, target);
  target->hub->matches_are_stale = true;  // rules that were for it alone go too
  GS_EACH (root, target->roots) gs_target_root_free(root);
  gs_target_root_free(&target->arriving);
  gs_vector_free(&target->roots);
  gs_vector_free(&target->root_names);
  gs_vector_free(&target->graph_revisions);
  gs_vector_free(&target->stopping_hits);
  gs_vector_free(&target->watch_ids);
  gs_vector_free(&target->watch_hits);
  gs_hit_log_free(&target->hits);
  gs_mistakes_free(target);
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

void gs_target_set_state(gs_target *target, Graphstep__V1__Target__State state) {
  bool was_live = gs_target_is_live(target);
  bool live = state == GS_STATE(RUNNING) || state == GS_STATE(STOPPED);
  if (live && !was_live) gs_target_claim_name(target);
  target->shown.state = state;
  target->shown.waiting &= state == GS_STATE(RUNNING);
  gs_target_publish(target);
  target->left_at = live ? 0 : target->hub->sequence;
  if (live != was_live || !live) target->hub->matches_are_stale = true;
  gs_control_poll_waiters(target->hub);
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
