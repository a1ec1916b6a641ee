#include "hub/subscriptions.h"

#include "hub/events.h"
#include "hub/hits.h"
#include "hub/pins.h"
#include "hub/rules.h"
#include "hub/target.h"

// A client with a longer backlog than this gets a snapshot of its own later, not the shared one.
enum { PROMPT_BACKLOG_BYTES = 64 << 10 };

// Hits are most of a snapshot, and are kept packed, so they are appended as they are. NULL without memory.
static gs_payload *pack_event(gs_hub *hub, const gs_pb_snapshot *rest) {
  gs_pb_event event = GS_PB(event, .sequence = hub->sequence);
  size_t hit_count, size = protobuf_c_message_get_packed_size(&rest->base);
  const gs_logged_hit **hits = gs_hits_recent(hub, &hit_count);
  for (size_t i = 0; i < hit_count; i++)
    size += gs_field_header(GS_SNAPSHOT_HITS_FIELD, hits[i]->size, (uint8_t[GS_FIELD_HEADER_BYTES]){0}) +
            hits[i]->size;
  uint8_t *start = malloc(protobuf_c_message_get_packed_size(&event.base) +
                          2 * (size_t)GS_FIELD_HEADER_BYTES + size),
          *end = start;
  if (!start) return NULL;
  end += protobuf_c_message_pack(&event.base, end);
  end += gs_field_header(GS_EVENT_SNAPSHOT_FIELD, size, end);
  end += protobuf_c_message_pack(&rest->base, end);
  for (size_t i = 0; i < hit_count; i++) {
    end += gs_field_header(GS_SNAPSHOT_HITS_FIELD, hits[i]->size, end);
    end = mempcpy(end, hits[i]->bytes, hits[i]->size);
  }
  gs_payload *payload = gs_payload_from(start, (size_t)(end - start));
  free(start);
  return payload;
}

static void send_snapshot(gs_subscriber *subscriber) {
  gs_hub *hub = subscriber->hub;
  bool read_only = subscriber->call->caller.role == GS_ROLE_READ_ONLY;
  gs_payload **packed = &hub->snapshots[read_only];
  if (!*packed) {
    gs_pb_snapshot snapshot = GS_PB(snapshot, .grpc_address = hub->address.text, .read_only = read_only,
                                    .expects_target = hub->expects_target, .n_notices = hub->notices.count,
                                    .notices = hub->notices.items);
    snapshot.targets = gs_targets_describe(hub, &snapshot.n_targets);
    snapshot.watches = gs_watches_describe(hub, &snapshot.n_watches);
    snapshot.breakpoints = gs_breakpoints_describe(hub, &snapshot.n_breakpoints);
    snapshot.pins = gs_pins_describe(hub, NULL, &snapshot.n_pins);
    if (!(*packed = pack_event(hub, &snapshot))) {
      subscriber->behind = true;
      hub->catch_up_ns = hub->now_ns + GS_HUB_TICK_NS;
      return;
    }
    hub->snapshot_bytes = gs_payload_size(*packed);
  }
  subscriber->behind = false;
  gs_rpc_call_send_later(subscriber->call, gs_payload_copy(*packed), &hub->unflushed);
}

static void on_drained(gs_rpc_call *call) {
  gs_subscriber *subscriber = call->context;
  if (!subscriber->behind) return;
  send_snapshot(subscriber);
  gs_arena_free(&subscriber->hub->scratch);
}

static void on_cancelled(gs_rpc_call *call) {
  gs_subscriber *subscriber = call->context;
  GS_REMOVE_ITEM(&subscriber->hub->subscribers, subscriber);
  free(subscriber);
}

gs_status gs_subscribe(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  static const gs_rpc_call_handler handler = {.drained = on_drained, .cancelled = on_cancelled};
  if (hub->subscribers.count >= (size_t)gs_limit_for(call, GS_MAX_SUBSCRIBERS))
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the server has %zu subscribed clients, and takes no more",
                   hub->subscribers.count);
  gs_subscriber *subscriber = malloc(sizeof *subscriber);
  if (!subscriber || !gs_vector_push(&hub->subscribers, subscriber))
    return free(subscriber), gs_out_of_memory(err);
  *subscriber = (gs_subscriber){.hub = hub, .call = call};
  call->handler = &handler;
  call->context = subscriber;
  send_snapshot(subscriber);
  return GS_OK;
}

void gs_subscriptions_tick(gs_hub *hub) {
  // While hits are withheld, the first after each snapshot should be too.
  if (!hub->catch_up_ns)
    hub->hits_offered -= GS_MIN(hub->hits_offered, GS_MAX_SENT_HITS_PER_S * GS_HUB_TICK_NS / GS_NS_PER_S);
  gs_events_forget_snapshot(hub);
  if (!hub->catch_up_ns || hub->now_ns < hub->catch_up_ns) return;
  hub->catch_up_ns = 0;
  GS_EACH (subscriber, hub->subscribers) {
    if (!((*subscriber)->behind = (*subscriber)->call->backlog_bytes > PROMPT_BACKLOG_BYTES))
      send_snapshot(*subscriber);
  }
}
