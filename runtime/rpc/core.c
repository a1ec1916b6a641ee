#include "rpc/core.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "rpc/payload.h"

#define SETTING(name, number) \
  { .type = GRPC_ARG_INTEGER, .key = (name), .value.integer = (number) }

// The first is for those that do not ping, and the last for those that do.
static grpc_arg settings[] = {
    SETTING(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX),  // or a server would ping after two hours
    SETTING(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20000),
    SETTING(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),  // no limit, as a wait for a stop may take days
    SETTING(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),        // likewise
    SETTING(GRPC_ARG_ALLOW_REUSEPORT, 0),               // or a second server would share the port
    SETTING(GRPC_ARG_ENABLE_HTTP_PROXY, 0),             // or even loopback would go through $http_proxy
    SETTING(GRPC_ARG_ENABLE_RETRIES, 0),
    SETTING(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, 64 * GS_CHUNK_BYTES),  // room for the largest tile
    SETTING(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),                     // a connection for each channel
    SETTING(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000),  // in truth, the time allowed for connecting
    // A fixed window bounds what a stream that nobody reads can hold.
    SETTING(GRPC_ARG_HTTP2_BDP_PROBE, 0),
    SETTING(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 * GS_CHUNK_BYTES),
    SETTING(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 * GS_CHUNK_BYTES),
    SETTING(GRPC_ARG_KEEPALIVE_TIME_MS, 10000),
};

static void start(void) {
  // Signals are for the host's threads, and gRPC's inherit this mask.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  // We report failures ourselves. Newer releases have no other way to silence their log from C.
  bool silences = !getenv("GRPC_VERBOSITY") && !setenv("GRPC_VERBOSITY", "NONE", 0);
  grpc_init();
  if (silences) unsetenv("GRPC_VERBOSITY");
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

const grpc_channel_args *gs_grpc_start(bool pings) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static const grpc_channel_args args[] = {{GS_COUNT(settings) - 1, settings},
                                           {GS_COUNT(settings) - 1, settings + 1}};
  pthread_once(&once, start);
  return &args[pings];
}

void gs_slice_text(grpc_slice slice, char *out, size_t size) {
  snprintf(out, size, "%.*s", (int)GRPC_SLICE_LENGTH(slice), (const char *)GRPC_SLICE_START_PTR(slice));
}

void gs_metadata_text(const grpc_metadata_array *metadata, const char *key, char *out, size_t size) {
  *out = '\0';
  for (size_t i = 0; i < metadata->count; i++)
    if (!grpc_slice_str_cmp(metadata->metadata[i].key, key))
      gs_slice_text(metadata->metadata[i].value, out, size);
}
