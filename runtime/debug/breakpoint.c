#include "debug/breakpoint.h"

#include <string.h>

static gs_status parse(gs_breakpoint *b, const char *glob, const char *condition, const char *root,
                       gs_error *err) {
  if (!*glob || strlen(glob) > GS_MAX_WATCH_BYTES)
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "a breakpoint needs a node's name or a glob, of at most %d bytes", GS_MAX_WATCH_BYTES);
  b->glob = gs_arena_string(&b->arena, glob);
  b->root = gs_arena_string(&b->arena, root);
  if (b->arena.failed) return gs_out_of_memory(err);
  if (!*condition) return GS_OK;
  GS_TRY(gs_watch_parse(condition, &b->condition, NULL, err));
  if (b->condition->for_steps > 1 ||
      b->condition->condition.quantities &
          (1u << GS_QUANTITY_CHANGE | 1u << GS_QUANTITY_OVERFLOW | 1u << GS_QUANTITY_SPIKE |
           1u << GS_QUANTITY_FAULT | 1u << GS_QUANTITY_MISTAKE))
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "a breakpoint's condition is asked before the node runs, so it cannot use 'fault', "
                   "'mistake', 'spike', "
                   "'change', 'overflow' or "
                   "'for'; use a watch");
  return GS_OK;
}

gs_status gs_breakpoint_parse(const char *glob, const char *condition, const char *root, uint64_t ignore,
                              gs_breakpoint **out_breakpoint, gs_error *err) {
  gs_breakpoint *breakpoint = calloc(1, sizeof *breakpoint);
  gs_status status = breakpoint ? parse(breakpoint, glob, condition, root, err) : gs_out_of_memory(err);
  if (status != GS_OK) {
    gs_breakpoint_destroy(breakpoint);
    return status;
  }
  breakpoint->ignore = ignore;
  *out_breakpoint = breakpoint;
  return GS_OK;
}

void gs_breakpoint_destroy(gs_breakpoint *breakpoint) {
  if (!breakpoint) return;
  gs_watch_destroy(breakpoint->condition);
  gs_arena_free(&breakpoint->arena);
  free(breakpoint);
}
