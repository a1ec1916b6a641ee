// What summary.py times, as a shared object.
#include "tensor/summary.h"

#include "base/cpu.h"

#pragma GCC visibility push(default)
double bench_summary(const char *dtype, const void *data, size_t count, bool avx2);
uint64_t bench_read(const uint64_t *words, size_t count);
#pragma GCC visibility pop

double bench_summary(const char *dtype, const void *data, size_t count, bool avx2) {
  gs_cpu_allow_avx2(avx2);
  return gs_summarise(gs_dtype_from_name(dtype), data, count, NULL).std;
}

// The plain read: as wide and as little work as can be, with the same prefetching as a summary.
__attribute__((target_clones("avx2", "default"))) static uint64_t read_all(const uint64_t *words,
                                                                           size_t count) {
  uint64_t lanes[8] = {0};
  for (size_t i = 0; i + 8 <= count; i += 8) {
    __builtin_prefetch(words + i + 256);
    for (size_t lane = 0; lane < 8; lane++) lanes[lane] |= words[i + lane];
  }
  return lanes[0] | lanes[1] | lanes[2] | lanes[3] | lanes[4] | lanes[5] | lanes[6] | lanes[7];
}

uint64_t bench_read(const uint64_t *words, size_t count) { return read_all(words, count); }
