// Subscriptions. A client that falls behind gets nothing more until it has caught up, and then a snapshot.
#include "hub/state.h"

enum { MAX_BACKLOG_BYTES = 4 * GS_CHUNK_BYTES };

typedef struct gs_subscriber {
  gs_hub *hub;
  gs_call *call;
  bool behind;
} gs_subscriber;

static void send_snapshot(gs_subscriber *subscriber) {
  gs_hub *hub = subscriber->hub;
  gs_pb_snapshot snapshot = GS_PB(snapshot, .grpc_address = hub->address.text);
  snapshot.targets = gs_targets_describe(hub, &snapshot.n_targets);
  snapshot.watches = gs_watches_describe(hub, &snapshot.n_watches);
  snapshot.breakpoints = gs_breakpoints_describe(hub, &snapshot.n_breakpoints);
  snapshot.pins = gs_pins_describe(hub, NULL, &snapshot.n_pins);
  snapshot.hits = gs_hits_recent(hub, &snapshot.n_hits);
  subscriber->behind = false;
  gs_call_send(subscriber->call, &GS_PB(event, .sequence = hub->sequence, .body_case = GS_EVENT(SNAPSHOT),
                                        .snapshot = &snapshot));
}

static void on_drained(gs_call *call) {
  gs_subscriber *subscriber = call->context;
  if (!subscriber->behind) return;
  send_snapshot(subscriber);
  gs_arena_free(&subscriber->hub->scratch);
}

static void on_cancelled(gs_call *call) {
  gs_subscriber *subscriber = call->context;
  GS_REMOVE_ITEM(&subscriber->hub->subscribers, subscriber);
  free(subscriber);
}

gs_status gs_subscribe(gs_hub *hub, gs_call *call, const void *message, gs_error *err) {
  (void)message;
  static const gs_call_handler handler = {.drained = on_drained, .cancelled = on_cancelled};
  gs_subscriber *subscriber = malloc(sizeof *subscriber);
  if (!subscriber || !gs_vector_push(&hub->subscribers, subscriber))
    return free(subscriber), gs_out_of_memory(err);
  *subscriber = (gs_subscriber){.hub = hub, .call = call};
  call->handler = &handler;
  call->context = subscriber;
  send_snapshot(subscriber);
  return GS_OK;
}

void gs_hub_publish(gs_hub *hub, gs_pb_event event) {
  event.sequence = ++hub->sequence;
  gs_payload *payload = NULL;
  GS_EACH (place, hub->subscribers) {
    gs_subscriber *subscriber = *place;
    if ((subscriber->behind |= subscriber->call->backlog_bytes > MAX_BACKLOG_BYTES)) continue;
    if (!payload) payload = gs_payload_pack(&event);
    gs_call_send_payload(subscriber->call, gs_payload_copy(payload));
  }
  gs_payload_free(payload);
}
