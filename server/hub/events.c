// Subscriptions, and notices. A client that falls behind gets nothing more until it has caught up, and then a
// snapshot.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "hub/state.h"

enum { MAX_NOTICES = 8, SNAPSHOT_BYTES_PER_S = 2 << 20 };
#define CATCH_UP_NS (2 * GS_NS_PER_S)

typedef struct gs_subscriber {
  gs_hub *hub;
  gs_call *call;
  bool behind;
} gs_subscriber;

static void forget_snapshot(gs_hub *hub) {
  for (size_t i = 0; i < GS_COUNT(hub->snapshots); i++) {
    gs_payload_free(hub->snapshots[i]);
    hub->snapshots[i] = NULL;
  }
}

static void send_snapshot(gs_subscriber *subscriber) {
  gs_hub *hub = subscriber->hub;
  bool read_only = subscriber->call->caller.role == GS_ROLE_READ_ONLY;
  gs_payload **packed = &hub->snapshots[read_only];
  if (!*packed) {
    gs_pb_snapshot snapshot = GS_PB(snapshot, .grpc_address = hub->address.text, .read_only = read_only,
                                    .n_notices = hub->notices.count, .notices = hub->notices.items);
    snapshot.targets = gs_targets_describe(hub, &snapshot.n_targets);
    snapshot.watches = gs_watches_describe(hub, &snapshot.n_watches);
    snapshot.breakpoints = gs_breakpoints_describe(hub, &snapshot.n_breakpoints);
    snapshot.pins = gs_pins_describe(hub, NULL, &snapshot.n_pins);
    snapshot.hits = gs_hits_recent(hub, &snapshot.n_hits);
    *packed = gs_payload_pack(
        &GS_PB(event, .sequence = hub->sequence, .body_case = GS_EVENT(SNAPSHOT), .snapshot = &snapshot));
    hub->snapshot_bytes = gs_payload_size(*packed);
  }
  subscriber->behind = false;
  gs_call_send_payload(subscriber->call, gs_payload_copy(*packed));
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

void gs_hub_publish(gs_hub *hub, gs_pb_event event) {
  event.sequence = ++hub->sequence;
  forget_snapshot(hub);
  gs_payload *payload = NULL;
  GS_EACH (place, hub->subscribers) {
    gs_subscriber *subscriber = *place;
    subscriber->behind |= subscriber->call->backlog_bytes >
                          GS_MIN(GS_MAX_SUBSCRIBER_BYTES, GS_MAX_EVENT_BYTES / hub->subscribers.count);
    hub->skipped_events += subscriber->behind;
    if (subscriber->behind) continue;
    if (!payload) payload = gs_payload_pack(&event);
    gs_call_send_payload(subscriber->call, gs_payload_copy(payload));
  }
  gs_payload_free(payload);
}

void gs_hub_offer_hit(gs_hub *hub, gs_pb_hit *hit) {
  size_t clients = hub->subscribers.count;
  hub->hits_offered = GS_MIN(hub->hits_offered + clients, GS_MAX_SENT_HIT_BURST);
  if (!hub->throttle.is_on && !hub->catch_up_ns && hub->hits_offered < GS_MAX_SENT_HIT_BURST) {
    GS_PUBLISH(hub, HIT, .hit = hit);
    return;
  }
  forget_snapshot(hub);
  hub->skipped_events += clients;
  int64_t wait_ns = (int64_t)(clients * hub->snapshot_bytes / SNAPSHOT_BYTES_PER_S) * GS_NS_PER_S;
  if (!hub->catch_up_ns) hub->catch_up_ns = hub->now_ns + GS_MAX(wait_ns, CATCH_UP_NS);
}

void gs_events_tick(gs_hub *hub) {
  // While hits are withheld, the first after each snapshot should be too.
  if (!hub->catch_up_ns)
    hub->hits_offered -= GS_MIN(hub->hits_offered, GS_MAX_SENT_HITS_PER_S * GS_HUB_TICK_NS / GS_NS_PER_S);
  forget_snapshot(hub);
  if (!hub->catch_up_ns || hub->now_ns < hub->catch_up_ns) return;
  hub->catch_up_ns = 0;
  GS_EACH (subscriber, hub->subscribers) {
    if (!((*subscriber)->behind = (*subscriber)->call->backlog_bytes > 0)) send_snapshot(*subscriber);
  }
}

void gs_hub_remember_notice(gs_hub *hub, const gs_pb_notice *notice) {
  if (hub->notices.count >= MAX_NOTICES) {
    gs_message_free(hub->notices.items[0]);
    gs_vector_remove(&hub->notices, 0);
  }
  gs_pb_notice *copy = gs_message_clone(notice, NULL);
  if (copy && !gs_vector_push(&hub->notices, copy)) gs_message_free(copy);
  hub->notices_changed = true;
}

void gs_hub_notify(gs_hub *hub, const char *format, ...) {
  char text[sizeof(gs_error)];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  gs_utf8_mend(text, strlen(text));
  gs_pb_notice notice = GS_PB(notice, .time = gs_unix_time_s(), .text = text);
  gs_hub_remember_notice(hub, &notice);
  GS_PUBLISH(hub, NOTICE, .notice = &notice);
  if (hub->warn) hub->warn(text);
}

void gs_events_free(gs_hub *hub) {
  forget_snapshot(hub);
  GS_EACH (notice, hub->notices) gs_message_free(*notice);
  gs_vector_free(&hub->notices);
  gs_vector_free(&hub->subscribers);
}
