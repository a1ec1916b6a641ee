// The target that a prompt stays with, so that a command never reaches whichever job came next.
//
// 1. The prompt binds to the first target that its commands would mean, and gives them its id from then on.
// 2. If that had already ended, a command that waits for a target to attach may still bind it to a new one.
// 3. If several were live, it binds to none until it is told which.
#ifndef GS_CMD_PROMPT_BINDING_H
#define GS_CMD_PROMPT_BINDING_H

#include "cmd/command.h"
#include "cmd/prompt/words.h"

typedef struct gs_binding {
  gs_invocation *call;  // the prompt's
  const char *asked;    // the name that it was started with, or ""
  enum { GS_UNBOUND, GS_BOUND_TO_ENDED, GS_BOUND, GS_AMBIGUOUS } state;
} gs_binding;

void gs_binding_init(gs_binding *binding, gs_invocation *call);

// Call it before each command. It may wait for a target, and gives GS_CANCELLED at Ctrl+C.
gs_status gs_binding_prepare(gs_binding *binding, const gs_command *command, const gs_words *words,
                             gs_error *err);

// For the prompt's `target NAME`.
gs_status gs_binding_move(gs_binding *binding, const char *name, gs_error *err);

#endif
