#include "hub/persistence.h"

// A response that waits for a save.
typedef struct gs_deferred_reply {
  gs_rpc_call *call;  // NULL once it has been cancelled
  ProtobufCMessage *response;
  uint64_t save;
} gs_deferred_reply;

// Targets are restored in the order of these numbers, so those that came earlier get theirs first.
int64_t gs_persistence_owner(gs_target *target) {
  gs_hub *hub = target->hub;
  for (gs_target **each = hub->targets.items; !target->records.owner; each++)
    if (!(*each)->records.owner) (*each)->records.owner = ++hub->persistence.last_owner;
  return target->records.owner;
}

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

static void answer(gs_hub *hub, gs_rpc_call *call, const ProtobufCMessage *response) {
  static char unsaved[] =
      "this is done, but the server cannot save it, and a restart undoes it unless the disk "
      "takes writes again first";
  if (!hub->persistence.has_given_up) {
    gs_rpc_call_reply(call, response);
    return;
  }
  const ProtobufCFieldDescriptor *field =
      protobuf_c_message_descriptor_get_field_by_name(response->descriptor, "warning");
  char *copy = field ? gs_message_clone(response, &hub->scratch) : NULL;
  if (!copy) {
    gs_rpc_call_finish(call, GS_RESOURCE_EXHAUSTED, unsaved);
    return;
  }
  char **warning = (char **)(copy + field->offset);
  char *both = **warning ? gs_arena_format(&hub->scratch, "%s; %s", *warning, unsaved) : NULL;
  *warning = both ? both : unsaved;
  gs_rpc_call_reply(call, copy);
}

static void on_cancelled(gs_rpc_call *call) { ((gs_deferred_reply *)call->context)->call = NULL; }

gs_status gs_persistence_reply(gs_hub *hub, gs_rpc_call *call, const void *response, gs_error *err) {
  static const gs_rpc_call_handler handler = {.cancelled = on_cancelled};
  gs_persistence *persistence = &hub->persistence;
  if (!is_reliable(persistence)) return answer(hub, call, response), GS_OK;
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

void gs_persistence_release_replies(gs_hub *hub, uint64_t last_save) {
  gs_persistence *persistence = &hub->persistence;
  size_t left = 0;
  GS_EACH (place, persistence->deferred_replies) {
    gs_deferred_reply *deferred = *place;
    if (deferred->save > last_save) {
      persistence->deferred_replies.items[left++] = deferred;
      continue;
    }
    if (deferred->call) answer(hub, deferred->call, deferred->response);
    gs_message_free(deferred->response);
    free(deferred);
  }
  persistence->deferred_replies.count = left;
}
