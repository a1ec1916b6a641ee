// The watch language: CONDITION [for N steps] [on GLOB] [op A,B] [kind K] [root R].
// A parsed watch never changes, so any thread may use it.
#ifndef GS_DEBUG_WATCH_H
#define GS_DEBUG_WATCH_H

#include "debug/condition.h"
#include "graph/graph.h"

enum { GS_MAX_WATCH_BYTES = 4096 };

typedef struct gs_names {
  const char **items;
  size_t count;  // 0 is "any"
} gs_names;

typedef struct gs_watch {
  const char *text;
  gs_condition condition;
  int64_t for_steps;  // 1 when it is not given
  gs_names globs, ops, roots;
  unsigned kinds;  // a bit for each gs_kind
  gs_arena arena;
} gs_watch;

// Bytes of the text that an error points at.
typedef struct gs_span {
  size_t offset, length;
} gs_span;

// The message quotes the text and gives the column. `out_where` may be NULL.
gs_status gs_watch_parse(const char *text, gs_watch **out_watch, gs_span *out_where, gs_error *err);
void gs_watch_destroy(gs_watch *watch);

static inline bool gs_watch_asks(const gs_watch *watch, gs_quantity quantity) {
  return watch->condition.quantities >> quantity & 1;
}

static inline bool gs_watch_is_fault(const gs_watch *watch) {
  return gs_watch_asks(watch, GS_QUANTITY_FAULT);
}

// It is asked of no tensor: its hits are found by other means, and its clauses choose among them.
static inline bool gs_watch_is_verdict(const gs_watch *watch) {
  return gs_watch_is_fault(watch) || gs_watch_asks(watch, GS_QUANTITY_MISTAKE);
}

// It asks for spikes, and no clause says of what.
static inline bool gs_watch_is_on_losses(const gs_watch *watch) {
  return gs_watch_asks(watch, GS_QUANTITY_SPIKE) && !watch->globs.count && !watch->ops.count &&
         watch->kinds == (1u << GS_KIND_LIMIT) - 1;
}

static inline bool gs_watch_asks_change(const gs_watch *watch) {
  return gs_watch_asks(watch, GS_QUANTITY_CHANGE);
}

#endif
