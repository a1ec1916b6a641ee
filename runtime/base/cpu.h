// Which instructions may be used, decided at run time.
#ifndef GS_BASE_CPU_H
#define GS_BASE_CPU_H

#include <stdbool.h>

// GS_AVX2 marks a function that may be called only if gs_cpu_has_avx2().
#ifdef __x86_64__
#define GS_AVX2 __attribute__((target("avx2,fma,f16c")))
#endif

bool gs_cpu_has_avx2(void);

// Lets tests and benchmarks reach the portable paths. Call it while no other thread runs.
void gs_cpu_allow_avx2(bool allowed);

#endif
