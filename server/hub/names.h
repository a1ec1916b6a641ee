// What targets are called, which one a request means, and whether the caller may change it.
//
// 1. No two targets that answer have the same name.
// 2. An id, or USER:NAME, means just that. Any other name means the caller's own target if one goes by it,
//    and no name at all never means another user's.
// 3. Only its owner changes a target. The server's own token may too, but only by an id or USER:NAME.
#ifndef GS_HUB_NAMES_H
#define GS_HUB_NAMES_H

#include "hub/state.h"

// Gives the target, or its job, a name that no other has, and tells whoever gets a new one.
void gs_target_claim_name(gs_target *target);
void gs_target_restore_name(gs_target *target, const char *name);

typedef struct gs_selection {
  gs_target *target;  // of a job, its leading rank
  gs_job *job;        // NULL unless the whole job was meant
  bool is_explicit;   // it was asked for by an id, or as USER:NAME
} gs_selection;

// Of several that go by the name, the only live one, else the last that ended. GS_NOT_FOUND if there is none.
// The call's responses will name it.
gs_status gs_target_select(const gs_hub *hub, gs_rpc_call *call, const char *name,
                           gs_selection *out_selection, gs_error *err);

// GS_PERMISSION_DENIED unless the caller may change what it has selected.
gs_status gs_selection_require_control(const gs_selection *selection, const gs_caller *caller, gs_error *err);

// The two together.
gs_status gs_target_select_to_change(const gs_hub *hub, gs_rpc_call *call, const char *name,
                                     gs_selection *out_selection, gs_error *err);

static inline gs_target_span gs_selection_targets(const gs_selection *selection) {
  return gs_ranks_of(selection->job, &selection->target);
}

static inline char *gs_selection_id(const gs_selection *selection) {
  return selection->job ? selection->job->id : selection->target->shown.id;
}

static inline char *gs_selection_name(const gs_selection *selection) {
  return selection->job ? selection->job->name : selection->target->shown.name;
}

#endif
