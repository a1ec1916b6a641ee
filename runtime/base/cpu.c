#include "base/cpu.h"

static bool avx2_allowed = true;

void gs_cpu_allow_avx2(bool allowed) { avx2_allowed = allowed; }

bool gs_cpu_has_avx2(void) {
#ifdef __x86_64__
  // Every processor with these two also has F16C, which older compilers cannot ask about.
  return avx2_allowed && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}
