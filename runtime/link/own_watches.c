// The watches that the target was given itself. The server lists them beside its own, and may turn them off.
// It knows them by their text, since the ranks of a job share one entry there.
#include <inttypes.h>
#include <string.h>

#include "link/state.h"

void gs_link_note_own_watch(void *context, uint64_t id, const char *text) {
  gs_link *link = context;
  if (gs_link_is_inherited(link)) return;
  GS_EACH (own, link->own_watches) {
    if (own->id == id && !strcmp(own->text, text)) return;  // it has been turned on again
  }
  gs_own_watch own = {.id = id, .text = strdup(text)};
  pthread_mutex_lock(&link->lock);
  if (!own.text || !gs_vector_push(&link->own_watches, own)) free(own.text);
  link->sent_own_watches = false;
  pthread_mutex_unlock(&link->lock);
}

void gs_link_report_own_watches(gs_link *link, gs_pb_progress *progress, gs_arena *arena) {
  if (link->sent_own_watches) return;
  progress->own_watches = gs_message_list(GS_PB_TYPE(watch), link->own_watches.count, arena);
  if (!(link->sent_own_watches = progress->own_watches != NULL)) return;
  GS_EACH (own, link->own_watches)
    *progress->own_watches[progress->n_own_watches++] =
        GS_PB(watch, .text = gs_arena_string(arena, own->text), .disabled = own->is_off);
}

static gs_status turn_on(gs_link *link, const gs_own_watch *own, gs_error *err) {
  gs_pb_watch watch = GS_PB(watch, .id = own->id, .text = own->text);
  return gs_link_install(link, &GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = &watch), err);
}

// Whoever started the job asked for this watch, so a silent end must not pass for a clean one.
static void turn_off(gs_link *link, const gs_own_watch *own, const char *user) {
  const gs_link_target *target = &link->target;
  gs_error what, why;
  gs_error_set(&what, "the target's own watch '%s'", own->text);
  gs_error_set(&why, "%s turned it off at step %" PRId64, *user ? user : "a client",
               target->end_so_far(target->context).steps);
  gs_probes_remove(target->probes, GS_WATCH, own->id);
  target->report_unchecked(target->context, what.message, why.message);
}

gs_status gs_link_switch_own_watch(gs_link *link, const gs_pb_command *command, gs_error *err) {
  const gs_pb_rule *rule = command->own_watch;
  if (rule->sort_case != GS_RULE(WATCH)) return gs_fail(err, GS_INVALID_ARGUMENT, "expected a watch");
  bool is_off = rule->removed || rule->watch->disabled;
  for (size_t i = link->own_watches.count; i--;) {
    gs_own_watch *own = &link->own_watches.items[i];
    if (strcmp(own->text, rule->watch->text) != 0) continue;
    if (own->is_off && !is_off) GS_TRY(turn_on(link, own, err));
    if (is_off && !own->is_off) turn_off(link, own, command->user);
    pthread_mutex_lock(&link->lock);
    own->server_id = rule->watch->id;
    own->is_off = is_off;
    if (rule->removed) free(own->text), gs_vector_remove(&link->own_watches, i);
    pthread_mutex_unlock(&link->lock);
  }
  return GS_OK;
}

uint64_t gs_link_local_watch_id(const gs_link *link, uint64_t server_id) {
  GS_EACH (own, link->own_watches) {
    if (server_id && own->server_id == server_id) return own->id;
  }
  return server_id;
}
