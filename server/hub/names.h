// What targets are called, and which one a request means. No two targets that answer have the same name.
#ifndef GS_HUB_NAMES_H
#define GS_HUB_NAMES_H

#include "hub/state.h"

// Gives the target, or its job, a name that no other has.
void gs_target_claim_name(gs_target *target);
void gs_target_restore_name(gs_target *target, const char *name);

// By the name or id of a target or job; with "", the only live one, else the last that ended. A job gives
// its leading rank. GS_NOT_FOUND if there is none.
gs_status gs_target_select(const gs_hub *hub, const char *name, gs_target **out_target, gs_error *err);

// The job of a selected target, unless `name` asked for that rank alone.
gs_job *gs_job_selected(const gs_target *target, const char *name);

#endif
