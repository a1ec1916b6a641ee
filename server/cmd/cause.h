// Causes on the command line: asking for one, and printing it.
#ifndef GS_CMD_CAUSE_H
#define GS_CMD_CAUSE_H

#include "cmd/command.h"
#include "rpc/messages.h"

extern const gs_flag gs_why_flags[];

// From those flags and the first operand, if any. The request's parts lie in the invocation's arena.
gs_status gs_read_why_request(gs_invocation *call, gs_pb_why_request *out_request, gs_error *err);

void gs_report_cause(const gs_invocation *call, const gs_pb_cause *cause);

#endif
