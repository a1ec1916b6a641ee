#include "cmd/progress.h"

#include <pthread.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/terminal.h"

#define POLL_NS (GS_NS_PER_S / 5)

typedef struct meter {
  gs_invocation call;  // a copy, with an arena of its own
  pthread_t thread;
  sem_t done;
  bool running;
} meter;

static void *poll_target(void *context) {
  meter *m = context;
  for (;;) {
    struct timespec until = gs_timespec(gs_monotonic_ns() + POLL_NS);
    if (!sem_clockwait(&m->done, CLOCK_MONOTONIC, &until)) return NULL;
    gs_pb_target *target;
    gs_pb_target_request request = GS_PB(target_request, .target = gs_target_flag(&m->call));
    if (gs_ask(&m->call, "GetTarget", &request, &target, &(gs_error){0}) == GS_OK && target->work)
      gs_show_progress(target->work->what, target->work->done, target->work->total);
    gs_arena_free(&m->call.arena);
  }
}

static void start(meter *m, const gs_invocation *call) {
  *m = (meter){.call = *call};
  m->call.arena = (gs_arena){0};
  m->running =
      gs_has_status_line() && !sem_init(&m->done, 0, 0) && !pthread_create(&m->thread, NULL, poll_target, m);
}

static void stop(meter *m) {
  if (!m->running) return;
  sem_post(&m->done);
  pthread_join(m->thread, NULL);
  gs_erase_progress();
}

gs_status gs_ask_patiently(gs_invocation *call, const char *method, const void *request, void *out_response,
                           gs_error *err) {
  GS_TRY(gs_connect(call, err));
  meter m;
  start(&m, call);
  gs_status status = gs_ask(call, method, request, out_response, err);
  stop(&m);
  return status;
}

const void *gs_reader_await(gs_invocation *call, gs_reader *reader) {
  meter m;
  start(&m, call);
  const void *response = gs_reader_next(reader);
  stop(&m);
  return response;
}
