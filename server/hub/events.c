#include "hub/events.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { MAX_NOTICES = 8, SNAPSHOT_BYTES_PER_S = 2 << 20 };
#define CATCH_UP_NS (2 * GS_NS_PER_S)

void gs_events_forget_snapshot(gs_hub *hub) {
  for (size_t i = 0; i < GS_COUNT(hub->snapshots); i++) {
    gs_payload_free(hub->snapshots[i]);
    hub->snapshots[i] = NULL;
  }
}

void gs_hub_publish(gs_hub *hub, gs_pb_event event) {
  event.sequence = ++hub->sequence;
  gs_events_forget_snapshot(hub);
  gs_payload *payload = NULL;
  GS_EACH (place, hub->subscribers) {
    gs_subscriber *subscriber = *place;
    subscriber->behind |= subscriber->call->backlog_bytes >
                          GS_MIN(GS_MAX_SUBSCRIBER_BYTES, GS_MAX_EVENT_BYTES / hub->subscribers.count);
    hub->skipped_events += subscriber->behind;
    if (subscriber->behind) continue;
    if (!payload) payload = gs_payload_pack(&event);
    gs_rpc_call_send_later(subscriber->call, gs_payload_copy(payload), &hub->unflushed);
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
  gs_events_forget_snapshot(hub);
  hub->skipped_events += clients;
  int64_t wait_ns = (int64_t)(clients * hub->snapshot_bytes / SNAPSHOT_BYTES_PER_S) * GS_NS_PER_S;
  if (!hub->catch_up_ns) hub->catch_up_ns = hub->now_ns + GS_MAX(wait_ns, CATCH_UP_NS);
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
  gs_utf8_sanitize(text, strlen(text));
  gs_pb_notice notice = GS_PB(notice, .time = gs_unix_time_s(), .text = text);
  gs_hub_remember_notice(hub, &notice);
  GS_PUBLISH(hub, NOTICE, .notice = &notice);
  if (hub->warn) hub->warn(text);
}

void gs_events_free(gs_hub *hub) {
  gs_events_forget_snapshot(hub);
  GS_EACH (notice, hub->notices) gs_message_free(*notice);
  gs_vector_free(&hub->notices);
  gs_vector_free(&hub->subscribers);
}
