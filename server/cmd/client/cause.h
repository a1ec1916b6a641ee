// Asking for a cause on the command line.
#ifndef GS_CMD_CLIENT_CAUSE_H
#define GS_CMD_CLIENT_CAUSE_H

#include "cmd/command.h"
#include "rpc/messages.h"

extern const gs_flag gs_why_flags[];

// From those flags and the first operand, if any. The request's parts lie in the invocation's arena.
gs_status gs_read_why_request(gs_invocation *call, gs_pb_why_request *out_request, gs_error *err);

#endif
