// The parts of server.py's measurements that Python would slow down. Each prints times in seconds, one a
// line.
//
//   server steps HOST:PORT COUNT    steps the stopped target node by node
//   server tcp BYTES                sends that much over raw loopback TCP, from one thread to another
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "rpc/client.h"
#include "rpc/messages.h"

static void print_time_since(int64_t start_ns) {
  printf("%.9f\n", (double)(gs_monotonic_ns() - start_ns) / GS_NS_PER_S);
}

static gs_status step(gs_channel *channel, gs_error *error) {
  gs_stream *stream;
  GS_TRY(gs_stream_open(channel, GS_DEBUGGER_SERVICE "Resume", &stream, error));
  gs_stream_send(stream, gs_payload_pack(&GS_PB(resume_request, .mode = GS_MODE(OVER))), true);
  gs_payload *payload = gs_stream_receive(stream);
  gs_pb_outcome *outcome = payload ? gs_payload_unpack(payload, GS_PB_TYPE(outcome), NULL) : NULL;
  bool stepped = outcome && outcome->target->stop && !strcmp(outcome->target->stop->reason, "step");
  gs_message_free(outcome);
  gs_payload_free(payload);
  GS_TRY(gs_stream_close(stream, error));
  return stepped ? GS_OK : gs_fail(error, GS_INTERNAL, "the target did not stop after a step");
}

static void time_steps(const char *server, size_t count) {
  gs_channel *channel;
  gs_error error;
  if (gs_channel_create(server, NULL, &channel, &error) != GS_OK) errx(1, "%s", error.message);
  while (count--) {
    int64_t start_ns = gs_monotonic_ns();
    if (step(channel, &error) != GS_OK) errx(1, "%s", error.message);
    print_time_since(start_ns);
  }
  gs_channel_destroy(channel);
}

// Like the CLI, it reads into one chunk's worth of memory.
static void *drain(void *listener) {
  static char chunk[GS_CHUNK_BYTES];
  int fd = accept(*(int *)listener, NULL, NULL);
  while (read(fd, chunk, sizeof chunk) > 0) continue;
  close(fd);
  return NULL;
}

static void time_tcp(size_t size) {
  char *bytes = malloc(size);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct sockaddr *any = (struct sockaddr *)&address;
  int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
  pthread_t reader;
  if (!bytes || bind(listener, any, sizeof address) || listen(listener, 1) ||
      getsockname(listener, any, &(socklen_t){sizeof address}) || connect(fd, any, sizeof address) ||
      pthread_create(&reader, NULL, drain, &listener))
    err(1, "cannot connect over loopback");
  memset(bytes, 1, size);
  int64_t start_ns = gs_monotonic_ns();
  for (ssize_t done = 0, sent; (size_t)done < size; done += sent)
    if ((sent = write(fd, bytes + done, GS_MIN(size - (size_t)done, GS_CHUNK_BYTES))) < 0)
      err(1, "cannot send");
  close(fd);
  pthread_join(reader, NULL);
  print_time_since(start_ns);
  free(bytes);
}

int main(int count, char **arguments) {
  if (count == 4 && !strcmp(arguments[1], "steps"))
    time_steps(arguments[2], strtoull(arguments[3], NULL, 10));
  else if (count == 3 && !strcmp(arguments[1], "tcp"))
    time_tcp(strtoull(arguments[2], NULL, 10));
  else
    errx(2, "usage: server steps HOST:PORT COUNT | server tcp BYTES");
  return 0;
}
