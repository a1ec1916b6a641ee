// `run` and `debug` of a Python script, which they hand to `python -m graphstep`. For the main thread.
#ifndef GS_CMD_LAUNCHER_H
#define GS_CMD_LAUNCHER_H

#include "cmd/command.h"

// If there is a script or `-m` among the arguments, moves it to `call->script`, with all that follows it and
// with the flags before it that the command does not keep for itself.
gs_status gs_launcher_take_script(gs_invocation *call, int *count, char **arguments, gs_error *err);

// The launcher takes this process's place.
gs_status gs_launcher_become(gs_invocation *call, gs_error *err);

// Runs it attached to that server, and sets the invocation's exit status to its own. Interrupts must have
// been started.
gs_status gs_launcher_run(gs_invocation *call, const char *server, const char *token, gs_error *err);

#endif
