// Who holds the debugger, and how others reach one who holds it for long.
//
// It is a ticket lock, so that neither the executor nor a busy controller can starve the other. `attention`
// is set whenever someone waits or the target has been killed, so the executor reads one flag before each
// node.

#include "base/clock.h"
#include "debug/state.h"

static void wait_for_turn(gs_debugger *d) {
  uint64_t ticket = d->next_ticket++;
  atomic_store(&d->attention, true);
  while (d->serving != ticket) pthread_cond_wait(&d->changed, &d->mutex);
  atomic_store(&d->cancelled, false);  // that was meant for the last holder
  d->progress_due_ns = 0;
  atomic_store(&d->attention, d->next_ticket != ticket + 1 || atomic_load(&d->killed));
}

static void end_turn(gs_debugger *d) {
  d->serving++;
  pthread_cond_broadcast(&d->changed);
}

void gs_debugger_acquire(gs_debugger *d) {
  pthread_mutex_lock(&d->mutex);
  wait_for_turn(d);
  pthread_mutex_unlock(&d->mutex);
}

void gs_debugger_release(gs_debugger *d) {
  pthread_mutex_lock(&d->mutex);
  end_turn(d);
  pthread_mutex_unlock(&d->mutex);
}

void gs_debugger_yield(gs_debugger *d) {
  pthread_mutex_lock(&d->mutex);
  end_turn(d);
  wait_for_turn(d);
  pthread_mutex_unlock(&d->mutex);
}

void gs_debugger_kill(gs_debugger *d) {
  pthread_mutex_lock(&d->mutex);
  atomic_store(&d->killed, true);
  atomic_store(&d->attention, true);
  pthread_cond_broadcast(&d->changed);
  pthread_mutex_unlock(&d->mutex);
}

bool gs_debugger_await_resume(gs_debugger *d, int64_t deadline_ns) {
  bool in_time = true;
  pthread_mutex_lock(&d->mutex);
  end_turn(d);
  for (uint64_t resumes = d->resumes; in_time && resumes == d->resumes && !atomic_load(&d->killed);)
    in_time = deadline_ns ? gs_cond_wait_until(&d->changed, &d->mutex, deadline_ns)
                          : !pthread_cond_wait(&d->changed, &d->mutex);
  wait_for_turn(d);
  pthread_mutex_unlock(&d->mutex);
  return in_time;
}

void gs_debugger_signal_resume(gs_debugger *d) {
  pthread_mutex_lock(&d->mutex);
  d->resumes++;  // the executor is woken when the caller lets go
  pthread_mutex_unlock(&d->mutex);
}

// ---- Long work

gs_status gs_debugger_check_cancelled(const gs_debugger *d, gs_error *err) {
  return atomic_load(&d->cancelled) || atomic_load(&d->killed) ? gs_fail(err, GS_CANCELLED, "cancelled")
                                                               : GS_OK;
}

gs_status gs_debugger_progress(gs_debugger *d, const char *what, int64_t done, int64_t total, gs_error *err) {
  int64_t now_ns = gs_monotonic_ns();
  if (!d->progress_due_ns || now_ns >= d->progress_due_ns) {
    if (d->progress_due_ns) GS_TELL(d, progressed, what, done, total);  // work that ends quickly says nothing
    d->progress_due_ns = now_ns + GS_NS_PER_S / 10;
  }
  return gs_debugger_check_cancelled(d, err);
}

void gs_debugger_cancel(gs_debugger *d) { atomic_store(&d->cancelled, true); }
