// Which backend computes which node. One thread sets it up; after that any thread may ask.
#ifndef GS_BACKENDS_PLACEMENT_H
#define GS_BACKENDS_PLACEMENT_H

#include "backends/backend.h"

// Zero it to start. Backends are borrowed.
typedef struct gs_placement {
  GS_VECTOR(const gs_backend *) backends;  // the last added is asked first
  GS_VECTOR(struct gs_placement_rule {
    const gs_backend *backend;
    const char *glob;
    bool on_op;
  })
  rules;
  gs_arena arena;
} gs_placement;

gs_status gs_placement_add_backend(gs_placement *placement, const gs_backend *backend, gs_error *err);

// "BACKEND=GLOB", on a node's name or scope, or "BACKEND=op:A,B". The last rule that matches a node counts.
gs_status gs_placement_add_rule(gs_placement *placement, const char *rule, gs_error *err);
void gs_placement_free(gs_placement *placement);

// The backend that a rule gives this node, or NULL.
const gs_backend *gs_placement_ruled(const gs_placement *placement, const gs_node *node);

// `ruled` if it accepts the call, and the portable backend if it does not. With NULL, the first that does.
const gs_backend *gs_placement_choose(const gs_placement *placement, const gs_backend *ruled,
                                      const gs_call *call);

#endif
