// Decides when to save, and confirms what has been saved.
#include "hub/state.h"

#define IDLE_SAVE_NS GS_NS_PER_S  // for changes that nobody waits on, such as a target's position
#define GIVE_UP_AFTER_NS (4 * GS_NS_PER_S)

// A response that waits for a save.
typedef struct gs_promise {
  gs_call *call;  // NULL once it has been cancelled
  ProtobufCMessage *response;
  uint64_t save;
} gs_promise;

static gs_record_key key_of(const gs_target *target, gs_record_sort sort, uint64_t number) {
  return (gs_record_key){target ? target->ledger.owner : 0, (int)sort, (int64_t)number};
}

void gs_keeper_put(gs_hub *hub, const gs_target *target, gs_record_sort sort, uint64_t number,
                   const void *message) {
  gs_batch_put(&hub->keeper.batch, key_of(target, sort, number), gs_payload_pack(message), false);
}

void gs_keeper_erase(gs_hub *hub, const gs_target *target, gs_record_sort sort, uint64_t first,
                     uint64_t last) {
  gs_batch_erase(&hub->keeper.batch, key_of(target, sort, first), key_of(target, sort, last));
}

static bool is_reliable(const gs_keeper *keeper) { return keeper->store && !keeper->has_given_up; }

uint64_t gs_keeper_safe_event(const gs_target *target) {
  return is_reliable(&target->hub->keeper) ? target->ledger.durable_event : target->last_event;
}

// ---- Promises

static void answer(const gs_keeper *keeper, gs_call *call, const ProtobufCMessage *response) {
  static char unsaved[] = "it applies, but the server cannot save it, and will forget it if it is restarted";
  if (keeper->has_given_up && response->descriptor == GS_PB_TYPE(watch)) {
    gs_pb_watch watch = *(const gs_pb_watch *)response;
    if (!watch.warning || !*watch.warning) watch.warning = unsaved;
    gs_call_reply(call, &watch);
  } else if (keeper->has_given_up && response->descriptor == GS_PB_TYPE(breakpoint)) {
    gs_pb_breakpoint breakpoint = *(const gs_pb_breakpoint *)response;
    if (!breakpoint.warning || !*breakpoint.warning) breakpoint.warning = unsaved;
    gs_call_reply(call, &breakpoint);
  } else {
    gs_call_reply(call, response);
  }
}

static void on_cancelled(gs_call *call) { ((gs_promise *)call->context)->call = NULL; }

gs_status gs_keeper_reply(gs_hub *hub, gs_call *call, const void *response, gs_error *err) {
  static const gs_call_handler handler = {.cancelled = on_cancelled};
  gs_keeper *keeper = &hub->keeper;
  if (!is_reliable(keeper)) return answer(keeper, call, response), GS_OK;
  gs_promise *promise = malloc(sizeof *promise);
  ProtobufCMessage *copy = gs_message_clone(response, NULL);
  if (!promise || !copy || !gs_vector_push(&keeper->promises, promise)) {
    gs_message_free(copy);
    free(promise);
    return gs_out_of_memory(err);
  }
  *promise = (gs_promise){call, copy, keeper->saves_begun + 1};
  call->handler = &handler;
  call->context = promise;
  keeper->is_wanted = true;
  return GS_OK;
}

static void confirm(gs_hub *hub, uint64_t last_save) {
  gs_keeper *keeper = &hub->keeper;
  size_t left = 0;
  GS_EACH (place, keeper->promises) {
    gs_promise *promise = *place;
    if (promise->save > last_save) {
      keeper->promises.items[left++] = promise;
      continue;
    }
    if (promise->call) answer(keeper, promise->call, promise->response);
    gs_message_free(promise->response);
    free(promise);
  }
  keeper->promises.count = left;
  GS_EACH (target, hub->targets) gs_target_acknowledge(*target);
}

// ---- Saving

static void give_up(gs_hub *hub, const char *why) {
  if (hub->keeper.has_given_up) return;
  hub->keeper.has_given_up = true;
  gs_hub_notify(hub, "%s; debugging goes on, but nothing is being saved", why);
  confirm(hub, UINT64_MAX);
}

static void begin_save(gs_hub *hub) {
  gs_keeper *keeper = &hub->keeper;
  gs_records_collect(hub);
  keeper->is_wanted = false;
  keeper->began_ns = hub->now_ns;
  if (keeper->batch.failed) {  // a part of it would leave the file inconsistent, so it is never written
    give_up(hub, "the server ran out of memory");
  } else if (keeper->batch.changes.count) {
    keeper->saves_begun++;
    keeper->is_saving = true;
    gs_store_commit(keeper->store, &keeper->batch);
  }
}

static void end_save(gs_hub *hub, const gs_store_state *state) {
  gs_keeper *keeper = &hub->keeper;
  keeper->is_saving = false;
  size_t tensors = 0;
  GS_EACH (target, hub->targets) {
    (*target)->ledger.durable_event = (*target)->ledger.saving_event;
    tensors += gs_kept_end_save(*target, state->shed);
  }
  if (state->shed && !keeper->has_warned_of_shedding)
    gs_hub_notify(hub, "%s; the tensors of hits are not being kept", state->error.message);
  if (tensors) keeper->has_warned_of_shedding = state->shed;
  if (keeper->has_given_up) gs_hub_notify(hub, "the state is being saved again");
  keeper->is_wanted |= keeper->has_given_up;  // for what was missed meanwhile
  keeper->has_given_up = false;
  confirm(hub, keeper->saves_begun);
  gs_forget_for_budget(hub, state->size_bytes);
}

static void follow_save(gs_hub *hub) {
  gs_store_state state;
  gs_store_poll(hub->keeper.store, &state);
  if (!state.busy)
    end_save(hub, &state);
  else if (state.failing)
    give_up(hub, state.error.message);
  else if (hub->now_ns - hub->keeper.began_ns > GIVE_UP_AFTER_NS)
    give_up(hub, "the disk does not answer");
}

void gs_keeper_dispatch(gs_hub *hub) {
  gs_keeper *keeper = &hub->keeper;
  if (!keeper->store) return;
  for (gs_store_task *task; (task = gs_store_collect(keeper->store));) gs_kept_deliver(task);
  if (keeper->is_saving) follow_save(hub);
  if (!keeper->is_saving && keeper->is_wanted && !keeper->batch.failed) begin_save(hub);
  gs_arena_free(&hub->scratch);
}

void gs_keeper_tick(gs_hub *hub) {
  gs_keeper *keeper = &hub->keeper;
  if (!keeper->store) return;
  keeper->is_wanted |= hub->now_ns - keeper->began_ns >= IDLE_SAVE_NS;
  GS_EACH (target, hub->targets) keeper->is_wanted |= (*target)->last_event > (*target)->ledger.saving_event;
  gs_keeper_dispatch(hub);
}

gs_status gs_hub_keep(gs_hub *hub, gs_database *database, const gs_keeping *options, gs_error *err) {
  gs_keeper *keeper = &hub->keeper;
  keeper->options = *options;
  gs_status status = gs_records_restore(hub, database, err);
  gs_arena_free(&hub->scratch);
  if (status != GS_OK) return gs_database_close(database), status;
  // A target may still hold replies to an earlier server's commands.
  hub->last_command = ++keeper->starts << 40;
  hub->notices_changed = keeper->is_wanted = true;
  return gs_store_create(database, options->wake, options->wake_context, &keeper->store, err);
}

void gs_hub_hush(gs_hub *hub) {
  if (hub && hub->keeper.store) gs_store_hush(hub->keeper.store);
}

void gs_keeper_close(gs_hub *hub) {
  gs_keeper *keeper = &hub->keeper;
  for (int round = 0; keeper->store && round < 2; round++) {  // the save under way, and then the last
    gs_store_finish(keeper->store);
    keeper->is_wanted = round == 0;
    gs_keeper_dispatch(hub);
  }
  confirm(hub, UINT64_MAX);
  gs_store_destroy(keeper->store);
  keeper->store = NULL;
  gs_vector_free(&keeper->promises);
}
