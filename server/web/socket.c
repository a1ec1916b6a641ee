// Calls take turns to write one frame each, so a large tensor does not hold up a small answer.
#include "web/socket.h"

#include <stdio.h>
#include <string.h>

#include "base/vector.h"
#include "rpc/messages.h"

enum {
  MAX_CALLS = 256,
  MAX_FRAME_BYTES = GS_CHUNK_BYTES,
  MAX_FIRST_FRAME_BYTES = 1024,
  TOKEN_TIMEOUT_S = 10,
};

typedef struct socket_call {
  gs_rpc_call call;  // first, so that one pointer serves for both
  gs_socket *socket;
  uint32_t id;
} socket_call;

struct gs_socket {
  struct lws *connection;
  const gs_web_options *options;
  enum { AWAITING_TOKEN, ADMITTED, REFUSED } state;
  gs_caller caller;
  GS_VECTOR(uint8_t) incoming;
  GS_VECTOR(socket_call *) calls;  // whoever wrote last is last
};

gs_socket *gs_socket_create(struct lws *connection, const gs_web_options *options) {
  gs_socket *socket = malloc(sizeof *socket);
  if (socket) *socket = (gs_socket){.connection = connection, .options = options};
  lws_set_timeout(connection, PENDING_TIMEOUT_USER_OK, TOKEN_TIMEOUT_S);
  return socket;
}

static void close_call(gs_socket *socket, size_t index) {
  socket_call *call = socket->calls.items[index];
  gs_vector_remove(&socket->calls, index);
  gs_rpc_call_close(&call->call);
  free(call);
}

void gs_socket_destroy(gs_socket *socket) {
  if (!socket) return;
  socket->connection = NULL;
  while (socket->calls.count) close_call(socket, socket->calls.count - 1);
  gs_vector_free(&socket->calls);
  gs_vector_free(&socket->incoming);
  free(socket);
}

static void read_nothing(gs_rpc_call *call) { (void)call; }  // the one request comes with the call

static void ask_to_write(gs_rpc_call *call) {
  struct lws *connection = ((socket_call *)call)->socket->connection;
  if (connection) lws_callback_on_writable(connection);
}

static gs_rpc_call *open_call(gs_socket *socket, uint32_t id) {
  static const gs_rpc_call_transport transport = {read_nothing, ask_to_write};
  socket_call *call = malloc(sizeof *call);
  if (!call || !gs_vector_push(&socket->calls, call)) return free(call), NULL;
  *call =
      (socket_call){.call = {.caller = socket->caller, .transport = &transport}, .socket = socket, .id = id};
  return &call->call;
}

static bool admit(gs_socket *socket, const char *token) {
  gs_rpc_call *call = open_call(socket, 0);
  if (!call) return false;
  gs_error err = {""};
  gs_status status = gs_hub_identify(socket->options->hub, token, &socket->caller, &err);
  socket->state = status == GS_OK ? ADMITTED : REFUSED;
  if (socket->state == ADMITTED) lws_set_timeout(socket->connection, NO_PENDING_TIMEOUT, 0);
  gs_rpc_call_finish(call, status, err.message);
  return true;
}

static bool start_call(gs_socket *socket, const gs_pb_client_frame *frame) {
  gs_rpc_call *call = socket->calls.count < 2 * (size_t)MAX_CALLS ? open_call(socket, frame->call) : NULL;
  if (!call) return false;  // it has not even been reading the refusals
  if (socket->calls.count > MAX_CALLS) {
    gs_rpc_call_finish(call, GS_RESOURCE_EXHAUSTED, "too many calls are in progress on this socket");
    return true;
  }
  char method[128];
  snprintf(method, sizeof method, GS_DEBUGGER_SERVICE "%s", frame->method);
  gs_hub_accept(socket->options->hub, call, method);
  gs_payload *request = gs_payload_from(frame->request.data, frame->request.len);
  gs_rpc_call_deliver(call, request);
  gs_payload_free(request);
  return true;
}

static bool take_frame(gs_socket *socket, const gs_pb_client_frame *frame) {
  if (socket->state != ADMITTED) return socket->state == REFUSED || admit(socket, frame->token);
  for (size_t i = 0; i < socket->calls.count; i++) {
    if (socket->calls.items[i]->id != frame->call) continue;
    close_call(socket, i);
    return frame->cancel;  // or else the number was in use
  }
  return frame->cancel || start_call(socket, frame);
}

static bool hang_up(gs_socket *socket, enum lws_close_status status) {
  lws_close_reason(socket->connection, status, NULL, 0);
  return false;
}

bool gs_socket_receive(gs_socket *socket, const void *piece, size_t size) {
  if (socket->incoming.count + size > (socket->state == ADMITTED ? MAX_FRAME_BYTES : MAX_FIRST_FRAME_BYTES) ||
      !gs_vector_reserve(&socket->incoming, size))
    return hang_up(socket, LWS_CLOSE_STATUS_MESSAGE_TOO_LARGE);
  if (size) memcpy(socket->incoming.items + socket->incoming.count, piece, size);
  socket->incoming.count += size;
  if (!lws_is_final_fragment(socket->connection)) return true;
  gs_pb_client_frame *frame =
      gs_message_unpack(socket->incoming.items, socket->incoming.count, GS_PB_TYPE(client_frame), NULL);
  gs_vector_free(&socket->incoming);
  bool taken = frame && take_frame(socket, frame);
  gs_message_free(frame);
  return taken || hang_up(socket, LWS_CLOSE_STATUS_PROTOCOL_ERR);
}

// The response is appended as a field of its own, which spares it a copy.
static bool write_frame(gs_socket *socket, const gs_pb_server_frame *frame, gs_payload *response) {
  size_t response_size = response ? gs_payload_size(response) : 0;
  uint8_t *buffer = malloc(LWS_PRE + protobuf_c_message_get_packed_size(&frame->base) +
                           GS_FIELD_HEADER_BYTES + response_size);
  if (!buffer) return false;
  uint8_t *start = buffer + LWS_PRE, *end = start + protobuf_c_message_pack(&frame->base, start);
  if (response) {
    end += gs_field_header(GS_FRAME_RESPONSE_FIELD, response_size, end);
    gs_payload_read(response, end);
  }
  bool written =
      lws_write(socket->connection, start, (size_t)(end - start) + response_size, LWS_WRITE_BINARY) >= 0;
  free(buffer);
  return written;
}

bool gs_socket_write(gs_socket *socket) {
  size_t at = 0;
  while (at < socket->calls.count && !socket->calls.items[at]->call.oldest &&
         !socket->calls.items[at]->call.finished)
    at++;
  if (at == socket->calls.count)
    return socket->state != REFUSED || hang_up(socket, LWS_CLOSE_STATUS_POLICY_VIOLATION);
  socket_call *next = socket->calls.items[at];
  gs_rpc_call *call = &next->call;
  gs_payload *response = gs_rpc_call_take(call);
  gs_pb_server_frame frame = GS_PB(server_frame, .call = next->id);
  if (!response) frame.done = true, frame.code = call->status, frame.message = call->message;
  bool written = write_frame(socket, &frame, response);
  gs_payload_free(response);
  if (frame.done) {
    close_call(socket, at);
  } else {
    gs_vector_remove(&socket->calls, at);
    socket->calls.items[socket->calls.count++] = next;
    gs_rpc_call_notify_drained(call);
  }
  lws_callback_on_writable(socket->connection);
  return written;
}
