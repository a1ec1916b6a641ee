// Ctrl+C and SIGTERM, taken by a thread of their own. With no handler set, either ends the process at once.
#ifndef GS_CMD_INTERRUPT_H
#define GS_CMD_INTERRUPT_H

#include <stdbool.h>

#include "base/status.h"

// Both are called from that thread, and may be NULL.
typedef struct gs_interrupt_handler {
  void (*ask_to_stop)(void *context);
  void (*last_words)(void *context);  // if the handler is still set a second later; the process then exits
  void *context;
} gs_interrupt_handler;

// Does nothing but note the signal, for gs_interrupts_await.
extern const gs_interrupt_handler gs_interrupts_noted;

// Before any other thread is started, so that they all inherit the blocked signals.
gs_status gs_interrupts_start(gs_error *err);

// Borrows the handler until it is replaced. Accepts NULL.
void gs_interrupts_handle(const gs_interrupt_handler *handler);

// Returns when there has been a signal.
void gs_interrupts_await(void);

// 128 plus the signal's number, as a shell would give, or 0 if there has been none.
int gs_interrupts_exit_status(void);

#endif
