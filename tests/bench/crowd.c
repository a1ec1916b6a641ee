// The clients of load.py. Each has a connection, reads every event, and makes two control calls a second
// about the stopped target `probe`. The first changes the watches instead, and one more never reads.
//
//   crowd HOST:PORT CLIENTS    prints "METHOD SECONDS" for each call, until its input ends
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "rpc/client.h"
#include "rpc/messages.h"

enum { MAX_CLIENTS = 255, MEAN_PAUSE_US = 490000 };

typedef struct client {
  size_t number;
  gs_channel *channel;
  gs_stream *events;
  pthread_t reader, caller;
} client;

static atomic_bool finished;

static gs_stream *start(const client *c, const char *method, const void *request) {
  char path[128];
  snprintf(path, sizeof path, GS_DEBUGGER_SERVICE "%s", method);
  gs_stream *stream;
  gs_error error;
  if (gs_stream_open(c->channel, path, &stream, &error) != GS_OK) errx(1, "%s", error.message);
  gs_stream_send(stream, gs_payload_pack(request), true);
  return stream;
}

// The caller frees the response.
static gs_payload *call(const client *c, const char *method, const void *request) {
  int64_t start_ns = gs_monotonic_ns();
  gs_stream *stream = start(c, method, request);
  gs_payload *response = gs_stream_receive(stream);
  gs_error error;
  if (gs_stream_close(stream, &error) != GS_OK) errx(1, "%s: %s", method, error.message);
  printf("%s %.9f\n", method, (double)(gs_monotonic_ns() - start_ns) / GS_NS_PER_S);
  return response;
}

static void change_watches(const client *c) {
  gs_payload *response = call(c, "AddWatch", &GS_PB(watch, .text = "absmax > 1e30"));
  gs_pb_watch *added = gs_payload_unpack(response, GS_PB_TYPE(watch), NULL);
  if (!added) errx(1, "cannot read the watch");
  gs_payload_free(call(c, "RemoveWatch", &GS_PB(id_request, .id = added->id)));
  gs_message_free(added);
  gs_payload_free(response);
}

static void *make_calls(void *context) {
  const client *c = context;
  for (uint64_t round = 0; !finished; round++) {
    usleep((useconds_t)(gs_random_bits(c->number, round) % (2 * (uint64_t)MEAN_PAUSE_US)));
    if (!c->number)
      change_watches(c);
    else if (round % 3 == 0)
      gs_payload_free(call(c, "Resume", &GS_PB(resume_request, .target = "probe", .mode = GS_MODE(OVER))));
    else
      gs_payload_free(
          call(c, round % 3 == 1 ? "Pause" : "GetTarget", &GS_PB(target_request, .target = "probe")));
  }
  return NULL;
}

static void *read_events(void *context) {
  const client *c = context;
  for (gs_payload *event; (event = gs_stream_receive(c->events));) gs_payload_free(event);
  gs_error error = {""};
  if (!finished) gs_stream_close(c->events, &error), errx(1, "a subscription has ended: %s", error.message);
  return NULL;
}

int main(int argument_count, char **arguments) {
  size_t count = argument_count == 3 ? strtoull(arguments[2], NULL, 10) : 0;
  if (!count || count > MAX_CLIENTS) errx(2, "usage: crowd HOST:PORT CLIENTS");
  static client clients[MAX_CLIENTS + 1];
  gs_error error;
  for (client *c = clients; c <= clients + count; c++) {
    c->number = (size_t)(c - clients);
    if (gs_channel_create(arguments[1], NULL, &c->channel, &error) != GS_OK) errx(1, "%s", error.message);
    c->events = start(c, "Subscribe", &GS_PB(empty, ));
    gs_payload_free(gs_stream_receive(c->events));
    if (c->number < count && pthread_create(&c->reader, NULL, read_events, c))
      errx(1, "cannot start a thread");
  }
  for (client *c = clients; c < clients + count; c++)
    if (pthread_create(&c->caller, NULL, make_calls, c)) errx(1, "cannot start a thread");
  while (getchar() != EOF) continue;
  finished = true;
  for (client *c = clients; c < clients + count; c++) pthread_join(c->caller, NULL);
  for (client *c = clients; c <= clients + count; c++) {
    gs_stream_cancel(c->events);
    if (c->number < count) pthread_join(c->reader, NULL);
    gs_stream_close(c->events, &error);
    gs_channel_destroy(c->channel);
  }
  return 0;
}
