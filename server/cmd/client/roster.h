// Prints a list of targets, with their ranks and their counts of hits.
#ifndef GS_CMD_CLIENT_ROSTER_H
#define GS_CMD_CLIENT_ROSTER_H

#include "cmd/command.h"
#include "rpc/messages.h"

// The ranks of a job are put together, in their order.
void gs_report_roster(const gs_invocation *call, gs_pb_target **targets, size_t count);

bool gs_share_a_job(const gs_pb_target *a, const gs_pb_target *b);

#endif
