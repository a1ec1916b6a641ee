#include "hub/saver.h"

#include "hub/commands.h"
#include "hub/eviction.h"
#include "hub/health.h"
#include "hub/health_query.h"
#include "hub/kept.h"
#include "hub/persistence.h"
#include "hub/records.h"

#define IDLE_SAVE_NS \
  GS_NS_PER_S  // for changes that nobody waits on, such as a target's position and its steps
#define GIVE_UP_AFTER_NS (4 * GS_NS_PER_S)

static void confirm(gs_hub *hub, uint64_t last_save) {
  gs_persistence_release_replies(hub, last_save);
  GS_EACH (target, hub->targets) gs_target_acknowledge(*target);
}

static void give_up(gs_hub *hub, const char *why) {
  if (hub->persistence.has_given_up) return;
  hub->persistence.has_given_up = true;
  gs_hub_notify(hub, "%s; debugging goes on, but nothing is being saved", why);
  confirm(hub, UINT64_MAX);
}

static void begin_save(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  if (hub->unsaved_health_bytes) gs_health_fit_budget(hub);
  gs_records_collect(hub);
  persistence->is_wanted = false;
  persistence->began_ns = hub->now_ns;
  if (persistence->batch.failed) {  // a part of it would leave the file inconsistent, so it is never written
    give_up(hub, "the server ran out of memory");
  } else if (persistence->batch.changes.count) {
    persistence->saves_begun++;
    persistence->is_saving = true;
    hub->saving_health_bytes = hub->unsaved_health_bytes;
    hub->unsaved_health_bytes = 0;
    gs_store_commit(persistence->store, &persistence->batch);
  }
}

static void end_save(gs_hub *hub, const gs_store_state *state) {
  gs_persistence *persistence = &hub->persistence;
  persistence->is_saving = false;
  size_t tensors = 0;
  GS_EACH (target, hub->targets) {
    (*target)->records.durable_event = (*target)->records.saving_event;
    tensors += gs_kept_end_save(*target, state->dropped_optional);
  }
  if (state->dropped_optional && !persistence->has_warned_of_dropping)
    gs_hub_notify(hub, "%s; the tensors of hits are not being kept, nor are health records",
                  state->error.message);
  if (tensors || hub->saving_health_bytes) persistence->has_warned_of_dropping = state->dropped_optional;
  if (persistence->has_given_up) gs_hub_notify(hub, "the state is being saved again");
  persistence->is_wanted |= persistence->has_given_up;  // for what was missed meanwhile
  persistence->has_given_up = false;
  confirm(hub, persistence->saves_begun);
  gs_eviction_fit_budget(hub, state->size_bytes);
}

static void follow_save(gs_hub *hub) {
  gs_store_state state;
  gs_store_poll(hub->persistence.store, &state);
  if (!state.busy)
    end_save(hub, &state);
  else if (state.failing)
    give_up(hub, state.error.message);
  else if (hub->now_ns - hub->persistence.began_ns > GIVE_UP_AFTER_NS)
    give_up(hub, "the disk does not answer");
}

void gs_saver_dispatch(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  if (!persistence->store) return;
  for (gs_store_task *task; (task = gs_store_collect(persistence->store));) task->finish(task);
  if (persistence->is_saving) follow_save(hub);
  if (!persistence->is_saving && persistence->is_wanted && !persistence->batch.failed) begin_save(hub);
  if (!persistence->batch.changes.count || persistence->has_given_up) gs_health_queries_start(hub);
  gs_arena_free(&hub->scratch);
}

void gs_saver_tick(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  if (!persistence->store) return;
  persistence->is_wanted |= hub->now_ns - persistence->began_ns >= IDLE_SAVE_NS;
  GS_EACH (target, hub->targets)
    persistence->is_wanted |= (*target)->records.lasting_event > (*target)->records.saving_event;
  gs_saver_dispatch(hub);
}

gs_status gs_hub_persist(gs_hub *hub, gs_database *database, const gs_persistence_options *options,
                         gs_error *err) {
  gs_persistence *persistence = &hub->persistence;
  persistence->options = *options;
  gs_status status = gs_records_restore(hub, database, err);
  gs_arena_free(&hub->scratch);
  if (status != GS_OK) return gs_database_close(database), status;
  // A target may still hold replies to an earlier server's commands.
  hub->last_command = ++persistence->starts << 40;
  hub->notices_changed = persistence->is_wanted = true;
  return gs_store_create(database, options->wake, options->wake_context, &persistence->store, err);
}

void gs_hub_clear_wake_callback(gs_hub *hub) {
  if (hub && hub->persistence.store) gs_store_clear_wake_callback(hub->persistence.store);
}

void gs_saver_close(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  if (persistence->store) gs_health_queries_start(hub);
  for (int round = 0; persistence->store && round < 2; round++) {  // the save under way, and then the last
    gs_store_finish(persistence->store);
    persistence->is_wanted = round == 0;
    gs_saver_dispatch(hub);
  }
  confirm(hub, UINT64_MAX);
  gs_store_destroy(persistence->store);
  persistence->store = NULL;
  gs_vector_free(&persistence->deferred_replies);
}
