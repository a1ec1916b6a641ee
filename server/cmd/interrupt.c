#include "cmd/interrupt.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;  // guards the rest
static pthread_cond_t signalled = PTHREAD_COND_INITIALIZER;
static const gs_interrupt_handler *handler;
static _Atomic int exit_status;

static sigset_t interrupts(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGTERM);
  return set;
}

static void *take_signals(void *unused) {
  (void)unused;
  sigset_t set = interrupts();
  for (int number; !sigwait(&set, &number);) {
    pthread_mutex_lock(&lock);
    exit_status = 128 + number;
    if (!handler) _exit(exit_status);
    if (handler->ask_to_stop) handler->ask_to_stop(handler->context);
    pthread_cond_broadcast(&signalled);
    pthread_mutex_unlock(&lock);
    bool again = sigtimedwait(&set, NULL, &(struct timespec){.tv_sec = 1}) > 0;
    pthread_mutex_lock(&lock);
    bool stuck = handler && handler->last_words;
    if (stuck) handler->last_words(handler->context);
    if (stuck || again) _exit(exit_status);
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

gs_status gs_interrupts_start(gs_error *err) {
  sigset_t set = interrupts();
  pthread_sigmask(SIG_BLOCK, &set, NULL);
  pthread_t thread;
  if (pthread_create(&thread, NULL, take_signals, NULL))
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
  pthread_detach(thread);
  return GS_OK;
}

void gs_interrupts_handle(const gs_interrupt_handler *replacement) {
  pthread_mutex_lock(&lock);
  handler = replacement;
  pthread_mutex_unlock(&lock);
}

const gs_interrupt_handler gs_interrupts_noted = {0};

void gs_interrupts_await(void) {
  pthread_mutex_lock(&lock);
  handler = &gs_interrupts_noted;
  while (!exit_status) pthread_cond_wait(&signalled, &lock);
  pthread_mutex_unlock(&lock);
}

int gs_interrupts_exit_status(void) { return exit_status; }
