// How the runtime runs. Zero gives the defaults. The strings are copied.
#ifndef GS_EXEC_OPTIONS_H
#define GS_EXEC_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct gs_engine_options {
  size_t threads;  // 0 is one for each CPU
  uint64_t seed;
  size_t history_bytes;   // for checkpoints and past runs; 0 is 256 MiB, and 1 keeps none
  bool kernel_by_kernel;  // no node runs ahead of its turn
  bool records_health;    // for a server or a file; without those, nobody could read it

  // Rules such as "portable=encoder/**" or "onednn=op:Conv,MatMul". The last that matches a node counts.
  const char *const *placements;
  size_t placement_count;

  bool (*may_stop)(void *context, bool is_stopped);  // as in gs_abilities
  void *context;
} gs_engine_options;

#endif
