// A stop before the nodes that match a glob. A parsed breakpoint never changes, so any thread may use it.
#ifndef GS_DEBUG_BREAKPOINT_H
#define GS_DEBUG_BREAKPOINT_H

#include "debug/watch.h"

typedef struct gs_breakpoint {
  const char *glob;
  const char *root;     // "" for all
  gs_watch *condition;  // NULL for none. It holds if it holds of any of the node's inputs.
  uint64_t ignore;      // times that it is passed, with its condition holding, before it stops
  gs_arena arena;
} gs_breakpoint;

// `condition` and `root` may be "".
gs_status gs_breakpoint_parse(const char *glob, const char *condition, const char *root, uint64_t ignore,
                              gs_breakpoint **out_breakpoint, gs_error *err);
void gs_breakpoint_destroy(gs_breakpoint *breakpoint);

#endif
