// Blocking gRPC calls.
#ifndef GS_RPC_CLIENT_H
#define GS_RPC_CLIENT_H

#include "rpc/payload.h"

// One connection, made at the first call. Any thread may open streams on it. It outlives them.
typedef struct gs_channel gs_channel;

// `server` is HOST:PORT, or tls://HOST:PORT. A NULL token is found as rpc/token.h describes.
gs_status gs_channel_create(const char *server, const char *token, gs_channel **out_channel, gs_error *err);
void gs_channel_destroy(gs_channel *channel);

// One call. One thread may send while another receives, and any may cancel. It opens with a send.
typedef struct gs_stream gs_stream;

// `method` is a path such as "/graphstep.v1.Debugger/AddWatch".
gs_status gs_stream_open(gs_channel *channel, const char *method, gs_stream **out_stream, gs_error *err);

// Takes the payload, and waits for room. False once the call is over.
bool gs_stream_send(gs_stream *stream, gs_payload *payload, bool last);

// The caller frees the payload. NULL once the call is over.
gs_payload *gs_stream_receive(gs_stream *stream);

// What the server says that the responses are about, once one has come; else "".
void gs_stream_subject(const gs_stream *stream, char *out, size_t size);

// Makes every wait return, now and later.
void gs_stream_cancel(gs_stream *stream);

// Cancels the call if a send or receive is still waiting `timeout_ns` from now. 0 lifts the limit.
void gs_stream_limit(gs_stream *stream, int64_t timeout_ns);

// Waits for the call's status, so the stream has been cancelled or read to its end. Frees the stream.
gs_status gs_stream_close(gs_stream *stream, gs_error *err);

#endif
