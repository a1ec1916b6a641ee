// Shows on a terminal how far the target's long work has got, while a command waits for it. The command needs
// no handler for Ctrl+C: its end cancels the call, and that the work.
#ifndef GS_CMD_CLIENT_PROGRESS_H
#define GS_CMD_CLIENT_PROGRESS_H

#include "cmd/client/remote.h"

// As gs_ask.
gs_status gs_ask_patiently(gs_invocation *call, const char *method, const void *request, void *out_response,
                           gs_error *err);

// As gs_reader_next.
const void *gs_reader_await(gs_invocation *call, gs_reader *reader);

#endif
