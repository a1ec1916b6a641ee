// Time. Any thread may call these.
#ifndef GS_BASE_CLOCK_H
#define GS_BASE_CLOCK_H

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

// A time from gs_monotonic_ns, for pthread_cond_clockwait with CLOCK_MONOTONIC.
static inline struct timespec gs_timespec(int64_t ns) {
  return (struct timespec){.tv_sec = ns / GS_NS_PER_S, .tv_nsec = ns % GS_NS_PER_S};
}

#endif
