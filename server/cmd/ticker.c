#include "cmd/ticker.h"

#include "base/clock.h"
#include "base/terminal.h"

#define PERIOD_NS (GS_NS_PER_S / 5)

static void *keep_ticking(void *context) {
  gs_ticker *ticker = context;
  for (;;) {
    struct timespec until = gs_timespec((int64_t)(gs_unix_time_s() * GS_NS_PER_S) + PERIOD_NS);
    if (!sem_timedwait(&ticker->done, &until)) return NULL;
    ticker->tick(ticker->context);
  }
}

void gs_ticker_start(gs_ticker *ticker, void (*tick)(void *context), void *context) {
  *ticker = (gs_ticker){.tick = tick, .context = context};
  ticker->running = gs_has_status_line() && !sem_init(&ticker->done, 0, 0) &&
                    !pthread_create(&ticker->thread, NULL, keep_ticking, ticker);
}

void gs_ticker_stop(gs_ticker *ticker) {
  if (!ticker->running) return;
  sem_post(&ticker->done);
  pthread_join(ticker->thread, NULL);
  gs_erase_progress();
}
