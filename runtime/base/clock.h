// Time. Any thread may call these.
#ifndef GS_BASE_CLOCK_H
#define GS_BASE_CLOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define GS_NS_PER_S INT64_C(1000000000)

static inline int64_t gs_monotonic_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * GS_NS_PER_S + now.tv_nsec;
}

static inline double gs_unix_time_s(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / GS_NS_PER_S;
}

static inline struct timespec gs_timespec(int64_t ns) {
  return (struct timespec){.tv_sec = ns / GS_NS_PER_S, .tv_nsec = ns % GS_NS_PER_S};
}

// For gs_cond_wait_until. pthread_cond_clockwait would do without it, but needs glibc 2.30.
static inline void gs_cond_init(pthread_cond_t *condition) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(condition, &attributes);
  pthread_condattr_destroy(&attributes);
}

// False if gs_monotonic_ns reached `until_ns` first.
static inline bool gs_cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t until_ns) {
  struct timespec until = gs_timespec(until_ns);
  return !pthread_cond_timedwait(condition, mutex, &until);
}

#endif
