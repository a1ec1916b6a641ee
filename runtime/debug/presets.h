// Ready-made watches. The table is constant.
#ifndef GS_DEBUG_PRESETS_H
#define GS_DEBUG_PRESETS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct gs_preset {
  const char *name, *title;
  const char *text;    // the watch
  const char *advice;  // what a hit usually means, and what to try
  bool recommended;    // quiet on a healthy model
} gs_preset;

extern const gs_preset gs_presets[];
extern const size_t gs_preset_count;

#endif
