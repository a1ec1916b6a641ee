#include "rpc/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rpc/address.h"
#include "rpc/call.h"
#include "rpc/core.h"
#include "rpc/tls.h"
#include "rpc/token.h"

struct gs_channel {
  grpc_channel *grpc;
  gs_address address;
  bool uses_tls;
  gs_token token;
  char authorization[sizeof "Bearer " + sizeof(gs_token){0}.text];
};

struct gs_stream {
  const gs_channel *channel;
  grpc_completion_queue *queue;
  grpc_call *call;
  gpr_timespec deadline;
  bool sent_metadata, received_metadata, timed_out;
  grpc_metadata_array metadata;
};

gs_status gs_channel_create(const char *server, const char *token, gs_channel **out_channel, gs_error *err) {
  gs_channel made = {.uses_tls = gs_without_tls_scheme(server) != server};
  GS_TRY(gs_address_parse(gs_without_tls_scheme(server), &made.address, err));
  GS_TRY(token ? gs_token_parse(token, "the token", &made.token, err)
               : gs_token_find(made.address.port, &made.token, err));
  snprintf(made.authorization, sizeof made.authorization, "Bearer %s", made.token.text);
  const grpc_channel_args *settings = gs_grpc_start(!gs_address_is_loopback(&made.address));
  grpc_channel_credentials *credentials;
  GS_TRY(gs_client_credentials(made.uses_tls, &credentials, err));
  if ((*out_channel = malloc(sizeof made)))
    made.grpc = grpc_channel_create(gs_address_format(&made.address).text, credentials, settings);
  grpc_channel_credentials_release(credentials);
  if (!*out_channel) return gs_out_of_memory(err);
  **out_channel = made;
  return GS_OK;
}

void gs_channel_destroy(gs_channel *channel) {
  if (channel) grpc_channel_destroy(channel->grpc);
  free(channel);
}

gs_status gs_stream_open(gs_channel *channel, const char *method, gs_stream **out_stream, gs_error *err) {
  gs_stream *stream = calloc(1, sizeof *stream);
  if (!stream) return gs_out_of_memory(err);
  stream->channel = channel;
  stream->queue = grpc_completion_queue_create_for_pluck(NULL);
  stream->deadline = gpr_inf_future(GPR_CLOCK_MONOTONIC);
  grpc_slice path = grpc_slice_from_copied_string(method);
  stream->call = grpc_channel_create_call(channel->grpc, NULL, GRPC_PROPAGATE_DEFAULTS, stream->queue, path,
                                          NULL, stream->deadline, NULL);
  grpc_slice_unref(path);
  *out_stream = stream;
  return GS_OK;
}

void gs_stream_cancel(gs_stream *stream) { grpc_call_cancel(stream->call, NULL); }

void gs_stream_limit(gs_stream *stream, int64_t timeout_ns) {
  stream->deadline =
      timeout_ns ? gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_nanos(timeout_ns, GPR_TIMESPAN))
                 : gpr_inf_future(GPR_CLOCK_MONOTONIC);
}

static bool perform(gs_stream *stream, grpc_op *ops, size_t count) {
  if (grpc_call_start_batch(stream->call, ops, count, ops, NULL) != GRPC_CALL_OK) return false;
  grpc_event event = grpc_completion_queue_pluck(stream->queue, ops, stream->deadline, NULL);
  if (event.type == GRPC_QUEUE_TIMEOUT) {
    stream->timed_out = true;
    gs_stream_cancel(stream);
    event = grpc_completion_queue_pluck(stream->queue, ops, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
  }
  return event.success;
}

bool gs_stream_send(gs_stream *stream, gs_payload *payload, bool last) {
  grpc_metadata authorization = {.key = grpc_slice_from_static_string("authorization"),
                                 .value = grpc_slice_from_copied_string(stream->channel->authorization)};
  grpc_op ops[3] = {{.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = payload}};
  size_t count = 1;
  if (!stream->sent_metadata)
    ops[count++] = (grpc_op){.op = GRPC_OP_SEND_INITIAL_METADATA,
                             .data.send_initial_metadata = {.count = 1, .metadata = &authorization}};
  if (last) ops[count++] = (grpc_op){.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT};
  stream->sent_metadata = true;
  bool sent = perform(stream, ops, count);
  grpc_slice_unref(authorization.value);
  gs_payload_free(payload);
  return sent;
}

gs_payload *gs_stream_receive(gs_stream *stream) {
  gs_payload *payload = NULL;
  grpc_op ops[] = {
      {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message.recv_message = &payload},
      {.op = GRPC_OP_RECV_INITIAL_METADATA,
       .data.recv_initial_metadata.recv_initial_metadata = &stream->metadata},
  };
  perform(stream, ops, stream->received_metadata ? 1 : 2);
  stream->received_metadata = true;
  return payload;
}

void gs_stream_subject(const gs_stream *stream, char *out, size_t size) {
  gs_metadata_text(&stream->metadata, GS_SUBJECT_KEY, out, size);
}

// gRPC gives the cause only as text.
static gs_status explain_no_connection(const gs_channel *channel, const char *details, gs_error *err) {
  gs_address_text server = gs_address_format(&channel->address);
  const char *handshake = strstr(details, "handshake failed");
  bool was_shut_out = strstr(details, "Socket closed") || strstr(details, "reset by peer");
  if (strstr(details, "is not in peer certificate"))
    gs_error_set(err, "the certificate of the server at %s is not for '%s'; use a name that it lists",
                 server.text, channel->address.host);
  else if (strstr(details, "certificate verify failed"))
    gs_error_set(err,
                 "the certificate of the server at %s has an unknown issuer, or is out of date; set "
                 "GRAPHSTEP_CA to the issuer's certificate",
                 server.text);
  else if (strstr(details, "wrong version number"))
    gs_error_set(err, "the server at %s has no TLS; leave out " GS_TLS_SCHEME, server.text);
  else if (handshake)
    gs_error_set(err, "no TLS connection to %s: %s", server.text, handshake);
  else if (was_shut_out && !channel->uses_tls)
    gs_error_set(err, "the server at %s hung up at once; if it has TLS, its address is " GS_TLS_SCHEME "%s",
                 server.text, server.text);
  else
    gs_error_set(err, "no server at %s; start one with 'graphstep serve'", server.text);
  return GS_UNAVAILABLE;
}

// Our server never uses UNAVAILABLE but to say that it is going, so that code is always about the connection.
static gs_status explain(const gs_stream *stream, gs_status status, const char *details, gs_error *err) {
  const gs_token *token = &stream->channel->token;
  gs_address_text server = gs_address_format(&stream->channel->address);
  if (stream->timed_out) return gs_fail(err, GS_UNAVAILABLE, "the server at %s does not answer", server.text);
  if (status == GS_UNAVAILABLE && strstr(details, "failed to connect"))
    return explain_no_connection(stream->channel, details, err);
  if (status == GS_UNAVAILABLE && strstr(details, "DNS resolution"))
    return gs_fail(err, status, "no server at %s: the host's name is unknown", server.text);
  if (status == GS_UNAVAILABLE) return gs_fail(err, status, "lost the server at %s", server.text);
  if (status == GS_UNAUTHENTICATED && !*token->text)
    return gs_fail(err, status, "the server at %s needs a token; set GRAPHSTEP_TOKEN", server.text);
  if (status == GS_UNAUTHENTICATED)
    return gs_fail(err, status, "the server at %s refused the token in %s (%s)", server.text,
                   *token->path ? token->path : "$GRAPHSTEP_TOKEN", details);
  return gs_fail(err, status, "%s", details);
}

gs_status gs_stream_close(gs_stream *stream, gs_error *err) {
  grpc_metadata_array trailers = {0};
  grpc_status_code code = GRPC_STATUS_UNAVAILABLE;
  grpc_slice details = grpc_empty_slice();
  grpc_op op = {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                .data.recv_status_on_client = {&trailers, &code, &details, NULL}};
  perform(stream, &op, 1);
  gs_error said;
  gs_slice_text(details, said.message, sizeof said.message);
  gs_status status = code == GRPC_STATUS_OK ? GS_OK : explain(stream, (gs_status)code, said.message, err);
  grpc_slice_unref(details);
  grpc_metadata_array_destroy(&trailers);
  grpc_metadata_array_destroy(&stream->metadata);
  grpc_call_unref(stream->call);
  grpc_completion_queue_shutdown(stream->queue);
  grpc_completion_queue_destroy(stream->queue);
  free(stream);
  return status;
}
