// A call has at most one batch of each sort in flight, and is freed when the last one is back.
#include "rpc/server.h"

#include <assert.h>
#include <grpc/support/alloc.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "rpc/core.h"

// With only one, each new call would wait for a whole round of the owner's.
enum { AWAITED_CALLS = 64 };

typedef struct server_call server_call;

// The tag of a batch.
typedef struct batch {
  void (*done)(server_call *call, bool success);
  server_call *call;
  atomic_bool in_flight;  // atomic so that ThreadSanitizer, blind to gRPC, sees the tag pass to the pump
  bool success;
  struct batch *next;  // among the completed
} batch;

struct server_call {
  gs_rpc_call call;  // first, so that one pointer serves for both
  gs_rpc_server *server;
  grpc_call *grpc;
  grpc_call_details details;
  grpc_metadata_array metadata;
  grpc_metadata subject;
  batch arrival, reading, writing, closing;
  gs_payload *incoming, *outgoing;
  bool sent_metadata, silent;  // silent: it has sent its status, or can send nothing more
  int cancelled;
};

struct gs_rpc_server {
  gs_rpc_server_options options;
  grpc_server *grpc;
  grpc_completion_queue *queue;
  size_t call_count, awaited_count;
  bool stopping;
  batch shutdown;

  pthread_t pump;
  pthread_mutex_t lock;  // guards the rest
  pthread_cond_t arrived;
  batch *completed, **completed_end;
};

static void start(batch *tag, const grpc_op *ops, size_t count) {
  tag->in_flight = true;
  if (grpc_call_start_batch(tag->call->grpc, ops, count, tag, NULL) != GRPC_CALL_OK) tag->in_flight = false;
}

static void read_message(gs_rpc_call *base) {
  server_call *call = (server_call *)base;
  grpc_op op = {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &call->incoming};
  if (!call->reading.in_flight) start(&call->reading, &op, 1);
}

static void on_read(server_call *call, bool success) {
  gs_payload *message = call->incoming;
  call->incoming = NULL;
  gs_rpc_call_deliver(&call->call, success ? message : NULL);
  gs_payload_free(message);
}

static grpc_op send_metadata(server_call *call) {
  const char *subject = call->call.subject;
  if (subject)
    call->subject = (grpc_metadata){.key = grpc_slice_from_static_string(GS_SUBJECT_KEY),
                                    .value = grpc_slice_from_copied_string(subject)};
  return (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA,
                   .data.send_initial_metadata = {.count = subject != NULL, .metadata = &call->subject}};
}

static void flush(gs_rpc_call *base) {
  server_call *call = (server_call *)base;
  if (call->writing.in_flight || call->silent || (!base->oldest && !base->finished)) return;
  grpc_op ops[3];
  size_t count = 0;
  if (!call->sent_metadata) ops[count++] = send_metadata(call);
  call->sent_metadata = true;
  if ((call->outgoing = gs_rpc_call_take(base)))
    ops[count++] = (grpc_op){.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = call->outgoing};
  grpc_slice details = grpc_slice_from_copied_string(base->message ? base->message : "");
  if ((call->silent = base->finished && !base->oldest))
    ops[count++] = (grpc_op){.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                             .data.send_status_from_server = {.status = (grpc_status_code)base->status,
                                                              .status_details = &details}};
  start(&call->writing, ops, count);
  grpc_slice_unref(details);
}

static void on_closed(server_call *call, bool success) {
  (void)success;
  call->silent = true;
  gs_rpc_call_close(&call->call);
}

static void on_written(server_call *call, bool success) {
  gs_payload_free(call->outgoing);
  call->outgoing = NULL;
  if (!success) call->silent = true;  // on_closed follows
  flush(&call->call);
  if (!call->silent) gs_rpc_call_notify_drained(&call->call);
}

static void find_bearer(const grpc_metadata_array *metadata, char *out, size_t size) {
  static const char scheme[] = "Bearer ";
  gs_metadata_text(metadata, "authorization", out, size);
  const char *token = strncasecmp(out, scheme, strlen(scheme)) ? "" : out + strlen(scheme);
  memmove(out, token, strlen(token) + 1);
}

static void on_arrival(server_call *call, bool success) {
  gs_rpc_server *server = call->server;
  server->awaited_count--;
  if (!success) return;
  grpc_op op = {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server.cancelled = &call->cancelled};
  start(&call->closing, &op, 1);
  char method[256], bearer[512];
  gs_slice_text(call->details.method, method, sizeof method);
  find_bearer(&call->metadata, bearer, sizeof bearer);
  call->call.peer = grpc_call_get_peer(call->grpc);
  server->options.accept(server->options.accept_context, &call->call, method, bearer);
}

static bool await_call(gs_rpc_server *server) {
  static const gs_rpc_call_transport transport = {read_message, flush};
  server_call *call = malloc(sizeof *call);
  if (!call) return false;
  *call = (server_call){.call.transport = &transport,
                        .server = server,
                        .arrival = {.done = on_arrival, .call = call},
                        .reading = {.done = on_read, .call = call},
                        .writing = {.done = on_written, .call = call},
                        .closing = {.done = on_closed, .call = call}};
  grpc_call_details_init(&call->details);
  call->arrival.in_flight = true;
  grpc_server_request_call(server->grpc, &call->grpc, &call->details, &call->metadata, server->queue,
                           server->queue, &call->arrival);
  server->awaited_count++;
  server->call_count++;
  return true;
}

// If memory runs out, the next dispatch tries again.
static void await_calls(gs_rpc_server *server) {
  while (!server->stopping && server->awaited_count < AWAITED_CALLS && await_call(server)) continue;
}

static void free_if_idle(server_call *call) {
  if (call->reading.in_flight || call->writing.in_flight || call->closing.in_flight) return;
  grpc_call_details_destroy(&call->details);
  grpc_metadata_array_destroy(&call->metadata);
  grpc_slice_unref(call->subject.value);
  gpr_free((char *)call->call.peer);
  if (call->grpc) grpc_call_unref(call->grpc);
  call->server->call_count--;
  free(call);
}

void gs_rpc_server_dispatch(gs_rpc_server *server) {
  pthread_mutex_lock(&server->lock);
  batch *next = server->completed;
  server->completed = NULL;
  server->completed_end = &server->completed;
  pthread_mutex_unlock(&server->lock);
  for (batch *tag; (tag = next);) {
    next = tag->next;
    tag->in_flight = false;
    if (!tag->call) continue;
    tag->done(tag->call, tag->success);
    free_if_idle(tag->call);
  }
  await_calls(server);
}

static void *pump(void *context) {
  gs_rpc_server *server = context;
  for (;;) {
    grpc_event event = grpc_completion_queue_next(server->queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    if (event.type == GRPC_QUEUE_SHUTDOWN) return NULL;
    batch *tag = event.tag;
    assert(tag->in_flight);
    pthread_mutex_lock(&server->lock);
    bool first = !server->completed;
    tag->success = event.success;
    tag->next = NULL;
    *server->completed_end = tag;
    server->completed_end = &tag->next;
    pthread_cond_signal(&server->arrived);
    pthread_mutex_unlock(&server->lock);
    if (first) server->options.wake(server->options.wake_context);
  }
}

static void free_server(gs_rpc_server *server) {
  grpc_server_destroy(server->grpc);
  grpc_completion_queue_destroy(server->queue);
  free(server);
}

static bool add_port(gs_rpc_server *server, gs_address *address, const gs_certificate *certificate) {
  grpc_server_credentials *credentials = gs_server_credentials(certificate);
  address->port = grpc_server_add_http2_port(server->grpc, gs_address_format(address).text, credentials);
  grpc_server_credentials_release(credentials);
  return address->port;
}

gs_status gs_rpc_server_create(gs_address *address, const gs_rpc_server_options *options,
                               gs_rpc_server **out_server, gs_error *err) {
  GS_TRY(gs_address_prepare_to_listen(address, err));
  gs_rpc_server *server = malloc(sizeof *server);
  if (!server) return gs_out_of_memory(err);
  *server = (gs_rpc_server){.options = *options,
                            .grpc = grpc_server_create(gs_grpc_start(false), NULL),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .arrived = PTHREAD_COND_INITIALIZER,
                            .completed_end = &server->completed};
  server->queue = grpc_completion_queue_create_for_next(NULL);
  grpc_server_register_completion_queue(server->grpc, server->queue, NULL);
  gs_address_text wanted = gs_address_format(address);
  if (!add_port(server, address, options->certificate) ||
      (options->side_door && !add_port(server, options->side_door, NULL)) ||
      pthread_create(&server->pump, NULL, pump, server)) {
    free_server(server);
    return gs_fail(err, GS_UNAVAILABLE, "cannot listen on %s", wanted.text);
  }
  grpc_server_start(server->grpc);
  await_calls(server);
  *out_server = server;
  return GS_OK;
}

void gs_rpc_server_destroy(gs_rpc_server *server) {
  if (!server) return;
  server->stopping = true;
  server->shutdown.in_flight = true;
  grpc_server_shutdown_and_notify(server->grpc, server->queue, &server->shutdown);
  grpc_server_cancel_all_calls(server->grpc);
  while (server->shutdown.in_flight || server->call_count) {
    pthread_mutex_lock(&server->lock);
    while (!server->completed) pthread_cond_wait(&server->arrived, &server->lock);
    pthread_mutex_unlock(&server->lock);
    gs_rpc_server_dispatch(server);
  }
  grpc_completion_queue_shutdown(server->queue);
  pthread_join(server->pump, NULL);
  free_server(server);
}
