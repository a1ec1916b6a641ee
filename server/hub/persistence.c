// Decides when to save, and confirms what has been saved.
#include "hub/state.h"

#define IDLE_SAVE_NS GS_NS_PER_S  // for changes that nobody waits on, such as a target's position
#define GIVE_UP_AFTER_NS (4 * GS_NS_PER_S)

// A response that waits for a save.
typedef struct gs_deferred_reply {
  gs_call *call;  // NULL once it has been cancelled
  ProtobufCMessage *response;
  uint64_t save;
} gs_deferred_reply;

static gs_record_key key_of(const gs_target *target, gs_record_kind kind, uint64_t number) {
  return (gs_record_key){target ? target->records.owner : 0, (int)kind, (int64_t)number};
}

void gs_persistence_put(gs_hub *hub, const gs_target *target, gs_record_kind kind, uint64_t number,
                        const void *message) {
  gs_batch_put(&hub->persistence.batch, key_of(target, kind, number), gs_payload_pack(message), false);
}

void gs_persistence_erase(gs_hub *hub, const gs_target *target, gs_record_kind kind, uint64_t first,
                          uint64_t last) {
  gs_batch_erase(&hub->persistence.batch, key_of(target, kind, first), key_of(target, kind, last));
}

static bool is_reliable(const gs_persistence *persistence) {
  return persistence->store && !persistence->has_given_up;
}

uint64_t gs_persistence_safe_event(const gs_target *target) {
  return is_reliable(&target->hub->persistence) ? target->records.durable_event : target->last_event;
}

// ---- Deferred replies

static void answer(const gs_persistence *persistence, gs_call *call, const ProtobufCMessage *response) {
  static char unsaved[] = "it applies, but the server cannot save it, and will forget it if it is restarted";
  if (persistence->has_given_up && response->descriptor == GS_PB_TYPE(watch)) {
    gs_pb_watch watch = *(const gs_pb_watch *)response;
    if (!watch.warning || !*watch.warning) watch.warning = unsaved;
    gs_call_reply(call, &watch);
  } else if (persistence->has_given_up && response->descriptor == GS_PB_TYPE(breakpoint)) {
    gs_pb_breakpoint breakpoint = *(const gs_pb_breakpoint *)response;
    if (!breakpoint.warning || !*breakpoint.warning) breakpoint.warning = unsaved;
    gs_call_reply(call, &breakpoint);
  } else {
    gs_call_reply(call, response);
  }
}

static void on_cancelled(gs_call *call) { ((gs_deferred_reply *)call->context)->call = NULL; }

gs_status gs_persistence_reply(gs_hub *hub, gs_call *call, const void *response, gs_error *err) {
  static const gs_call_handler handler = {.cancelled = on_cancelled};
  gs_persistence *persistence = &hub->persistence;
  if (!is_reliable(persistence)) return answer(persistence, call, response), GS_OK;
  gs_deferred_reply *deferred = malloc(sizeof *deferred);
  ProtobufCMessage *copy = gs_message_clone(response, NULL);
  if (!deferred || !copy || !gs_vector_push(&persistence->deferred_replies, deferred)) {
    gs_message_free(copy);
    free(deferred);
    return gs_out_of_memory(err);
  }
  *deferred = (gs_deferred_reply){call, copy, persistence->saves_begun + 1};
  call->handler = &handler;
  call->context = deferred;
  persistence->is_wanted = true;
  return GS_OK;
}

static void confirm(gs_hub *hub, uint64_t last_save) {
  gs_persistence *persistence = &hub->persistence;
  size_t left = 0;
  GS_EACH (place, persistence->deferred_replies) {
    gs_deferred_reply *deferred = *place;
    if (deferred->save > last_save) {
      persistence->deferred_replies.items[left++] = deferred;
      continue;
    }
    if (deferred->call) answer(persistence, deferred->call, deferred->response);
    gs_message_free(deferred->response);
    free(deferred);
  }
  persistence->deferred_replies.count = left;
  GS_EACH (target, hub->targets) gs_target_acknowledge(*target);
}

// ---- Saving

static void give_up(gs_hub *hub, const char *why) {
  if (hub->persistence.has_given_up) return;
  hub->persistence.has_given_up = true;
  gs_hub_notify(hub, "%s; debugging goes on, but nothing is being saved", why);
  confirm(hub, UINT64_MAX);
}

static void begin_save(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  gs_records_collect(hub);
  persistence->is_wanted = false;
  persistence->began_ns = hub->now_ns;
  if (persistence->batch.failed) {  // a part of it would leave the file inconsistent, so it is never written
    give_up(hub, "the server ran out of memory");
  } else if (persistence->batch.changes.count) {
    persistence->saves_begun++;
    persistence->is_saving = true;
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
    gs_hub_notify(hub, "%s; the tensors of hits are not being kept", state->error.message);
  if (tensors) persistence->has_warned_of_dropping = state->dropped_optional;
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

void gs_persistence_dispatch(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  if (!persistence->store) return;
  for (gs_store_task *task; (task = gs_store_collect(persistence->store));) gs_kept_query_finish(task);
  if (persistence->is_saving) follow_save(hub);
  if (!persistence->is_saving && persistence->is_wanted && !persistence->batch.failed) begin_save(hub);
  gs_arena_free(&hub->scratch);
}

void gs_persistence_tick(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  if (!persistence->store) return;
  persistence->is_wanted |= hub->now_ns - persistence->began_ns >= IDLE_SAVE_NS;
  GS_EACH (target, hub->targets)
    persistence->is_wanted |= (*target)->last_event > (*target)->records.saving_event;
  gs_persistence_dispatch(hub);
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

void gs_persistence_close(gs_hub *hub) {
  gs_persistence *persistence = &hub->persistence;
  for (int round = 0; persistence->store && round < 2; round++) {  // the save under way, and then the last
    gs_store_finish(persistence->store);
    persistence->is_wanted = round == 0;
    gs_persistence_dispatch(hub);
  }
  confirm(hub, UINT64_MAX);
  gs_store_destroy(persistence->store);
  persistence->store = NULL;
  gs_vector_free(&persistence->deferred_replies);
}
