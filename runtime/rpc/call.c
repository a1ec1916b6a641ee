#include "rpc/call.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

// What a payload takes beyond its bytes, so that a queue of small ones is not thought to be light.
enum { PAYLOAD_OVERHEAD_BYTES = 384 };

struct gs_queued_payload {
  struct gs_queued_payload *next;
  gs_payload *payload;
};

void gs_rpc_call_send(gs_rpc_call *call, const void *message) {
  gs_rpc_call_send_payload(call, gs_payload_pack(message));
}

static void enqueue(gs_rpc_call *call, gs_payload *payload) {
  struct gs_queued_payload *queued = malloc(sizeof *queued);
  if (!queued) {
    call->status = GS_RESOURCE_EXHAUSTED;  // so that the peer does not take the rest for the whole
    gs_payload_free(payload);
    return;
  }
  *queued = (struct gs_queued_payload){.payload = payload};
  *(call->oldest ? &call->newest->next : &call->oldest) = queued;
  call->newest = queued;
  call->backlog_bytes += gs_payload_size(payload) + PAYLOAD_OVERHEAD_BYTES;
}

void gs_rpc_call_send_payload(gs_rpc_call *call, gs_payload *payload) {
  enqueue(call, payload);
  call->transport->flush(call);
}

void gs_rpc_call_send_later(gs_rpc_call *call, gs_payload *payload, gs_rpc_flush_queue *queue) {
  enqueue(call, payload);
  if (!call->flush_queue) TAILQ_INSERT_TAIL(queue, call, postponed);
  call->flush_queue = queue;
}

static void leave_flush_queue(gs_rpc_call *call) {
  if (call->flush_queue) TAILQ_REMOVE(call->flush_queue, call, postponed);
  call->flush_queue = NULL;
}

bool gs_rpc_flush_some(gs_rpc_flush_queue *queue, size_t most) {
  for (gs_rpc_call *call; most-- && (call = TAILQ_FIRST(queue));) {
    leave_flush_queue(call);
    call->transport->flush(call);
  }
  return !TAILQ_EMPTY(queue);
}

gs_payload *gs_rpc_call_take(gs_rpc_call *call) {
  struct gs_queued_payload *queued = call->oldest;
  if (!queued) return NULL;
  gs_payload *payload = queued->payload;
  call->oldest = queued->next;
  call->backlog_bytes -= gs_payload_size(payload) + PAYLOAD_OVERHEAD_BYTES;
  free(queued);
  return payload;
}

static void discard_queue(gs_rpc_call *call) {
  while (call->oldest) gs_payload_free(gs_rpc_call_take(call));
}

void gs_rpc_call_finish(gs_rpc_call *call, gs_status status, const char *message) {
  call->finished = true;
  if (status != GS_OK) {
    discard_queue(call);
    call->status = status;
    if ((call->message = strdup(message))) gs_utf8_sanitize(call->message, strlen(message));
  }
  call->transport->flush(call);
}

void gs_rpc_call_abort(gs_rpc_call *call, gs_status status, const char *message) {
  if (call->finished) return;
  gs_rpc_call_finish(call, status, message);
  if (call->handler->cancelled) call->handler->cancelled(call);
}

void gs_rpc_call_set_subject(gs_rpc_call *call, const char *subject) {
  free(call->subject);
  call->subject = subject ? strdup(subject) : NULL;
}

gs_status gs_rpc_call_reply(gs_rpc_call *call, const void *message) {
  call->finished = true;  // first, so that the transport can send both at once
  gs_rpc_call_send(call, message);
  call->transport->flush(call);
  return GS_OK;
}

void gs_rpc_call_deliver(gs_rpc_call *call, gs_payload *message) {
  if (!call->finished) call->handler->received(call, message);
}

void gs_rpc_call_notify_drained(gs_rpc_call *call) {
  if (!call->finished && !call->oldest && call->handler->drained) call->handler->drained(call);
}

void gs_rpc_call_close(gs_rpc_call *call) {
  bool was_open = !call->finished;
  call->finished = true;
  if (was_open && call->handler->cancelled) call->handler->cancelled(call);
  discard_queue(call);
  leave_flush_queue(call);
  if (call->tracked.le_prev) LIST_REMOVE(call, tracked);
  call->tracked.le_prev = NULL;
  free(call->message);
  free(call->subject);
  call->message = call->subject = NULL;
}
