#include "link/outbox.h"

#include <string.h>

#include "rpc/payload.h"

void gs_outbox_free(gs_outbox *outbox) {
  GS_EACH (event, outbox->events) gs_message_free(*event);
  gs_vector_free(&outbox->events);
  gs_map_free(&outbox->unnumbered_by_key);
}

static size_t tensor_bytes_of(const gs_pb_target_event *event) {
  return event->body_case == GS_TARGET_EVENT(KEPT) ? event->kept->data.len : 0;
}

static size_t health_bytes_of(const gs_pb_target_event *event) {
  return event->body_case == GS_TARGET_EVENT(HEALTH) ? event->health.len : 0;
}

bool gs_outbox_add(gs_outbox *outbox, const gs_pb_target_event *event, uint64_t key) {
  if (key && outbox->events.count >= GS_OUTBOX_FULL) return false;
  gs_pb_target_event *copy = gs_message_clone(event, NULL);
  if (!copy || !gs_vector_push(&outbox->events, copy)) {
    gs_message_free(copy);
    return false;
  }
  outbox->hits += copy->body_case == GS_TARGET_EVENT(HIT);
  outbox->tensor_bytes += tensor_bytes_of(copy);
  outbox->health_bytes += health_bytes_of(copy);
  // An event keeps its key in place of the number that it has yet to get.
  copy->number = key && gs_map_put_id(&outbox->unnumbered_by_key, key, copy) ? key : 0;
  return true;
}

gs_pb_target_event *gs_outbox_find_repeat(const gs_outbox *outbox, uint64_t key) {
  bool folds = outbox->always_folds || outbox->events.count >= GS_OUTBOX_CROWDED;
  return folds ? gs_map_get_id(&outbox->unnumbered_by_key, key) : NULL;
}

bool gs_outbox_retract_stop(gs_outbox *outbox) {
  size_t count = outbox->events.count;
  if (count < GS_OUTBOX_FULL || count == outbox->numbered) return false;
  if (outbox->events.items[count - 1]->body_case != GS_TARGET_EVENT(STOP)) return false;
  gs_message_free(outbox->events.items[--outbox->events.count]);
  return true;
}

size_t gs_outbox_take(gs_outbox *outbox, gs_pb_target_event **out_events, size_t limit) {
  size_t count = GS_MIN(gs_outbox_unsent(outbox), limit);
  for (size_t i = 0; i < count; i++) out_events[i] = outbox->events.items[outbox->sent++];
  for (; outbox->numbered < outbox->sent; outbox->numbered++) {
    gs_pb_target_event *event = outbox->events.items[outbox->numbered];
    if (gs_map_get_id(&outbox->unnumbered_by_key, event->number) == event)
      gs_map_remove_id(&outbox->unnumbered_by_key, event->number);
    event->number = ++outbox->last_number;
  }
  return count;
}

void gs_outbox_acknowledge(gs_outbox *outbox, uint64_t number) {
  gs_pb_target_event **events = outbox->events.items;
  size_t done = 0;
  for (; done < outbox->numbered && events[done]->number <= number; done++) {
    if (events[done]->body_case == GS_TARGET_EVENT(HIT))
      outbox->hits--, outbox->acknowledged_hits += events[done]->hit->count;
    outbox->tensor_bytes -= tensor_bytes_of(events[done]);
    outbox->health_bytes -= health_bytes_of(events[done]);
    gs_message_free(events[done]);
  }
  if (!done) return;
  outbox->events.count -= done;
  memmove(events, events + done, outbox->events.count * sizeof *events);
  outbox->numbered -= done;
  outbox->sent -= GS_MIN(outbox->sent, done);
}
