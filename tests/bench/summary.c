// What summary.py times, as a shared object.
#include "tensor/summary.h"

#include "base/cpu.h"

#pragma GCC visibility push(default)
double bench_summary(const char *dtype, const void *data, size_t count, bool avx2);
uint64_t bench_read(const uint64_t *words, size_t count, bool prefetches);
#pragma GCC visibility pop

double bench_summary(const char *dtype, const void *data, size_t count, bool avx2) {
  gs_cpu_allow_avx2(avx2);
  return gs_summarise(gs_dtype_from_name(dtype), data, count, NULL).std;
}

// The plain read: as wide and as little work as can be. Prefetching helps some processors, and slows others.
__attribute__((target_clones("avx2", "default"))) static uint64_t read_all(const uint64_t *words,
                                                                           size_t count, bool prefetches) {
  typedef uint64_t vector __attribute__((vector_size(32), aligned(8)));
  vector low = {0}, high = {0};
  for (size_t i = 0; i + 8 <= count; i += 8) {
    if (prefetches) __builtin_prefetch(words + i + 256);
    low |= *(const vector *)(words + i);
    high |= *(const vector *)(words + i + 4);
  }
  low |= high;
  return low[0] | low[1] | low[2] | low[3];
}

uint64_t bench_read(const uint64_t *words, size_t count, bool prefetches) {
  return read_all(words, count, prefetches);
}
