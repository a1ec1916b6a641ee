// Counter-based random numbers: each is a pure function of a key and a counter, so any thread can
// compute any of them, and a replay gets the same ones. Not for secrets.
#ifndef GS_BASE_RANDOM_H
#define GS_BASE_RANDOM_H

#include <math.h>
#include <stdint.h>

// SplitMix64's finaliser. It is one-to-one.
static inline uint64_t gs_mix(uint64_t x) {
  x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
  return x ^ (x >> 31);
}

// The result can serve as a key in turn.
static inline uint64_t gs_random_bits(uint64_t key, uint64_t counter) {
  return gs_mix(gs_mix(key) + (counter + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

// In [0, 1).
static inline double gs_random_uniform(uint64_t key, uint64_t counter) {
  return (double)(gs_random_bits(key, counter) >> 11) * 0x1p-53;
}

// Mean 0 and deviation 1, by the Box-Muller transform.
static inline double gs_random_normal(uint64_t key, uint64_t counter) {
  double radius = sqrt(-2 * log(1 - gs_random_uniform(key, 2 * counter)));
  return radius * cos(2 * M_PI * gs_random_uniform(key, 2 * counter + 1));
}

#endif
