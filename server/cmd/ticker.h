// Calls a function five times a second, from a thread of its own, to keep the status line fresh. It does
// nothing where there is no such line. It must not move while it runs.
#ifndef GS_CMD_TICKER_H
#define GS_CMD_TICKER_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

typedef struct gs_ticker {
  void (*tick)(void *context);
  void *context;
  pthread_t thread;
  sem_t done;
  bool running;
} gs_ticker;

void gs_ticker_start(gs_ticker *ticker, void (*tick)(void *context), void *context);

// Waits for a call in progress, and erases the line.
void gs_ticker_stop(gs_ticker *ticker);

#endif
