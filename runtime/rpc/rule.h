// A watch, breakpoint or pin as it travels to a target. Any thread may call these.
#ifndef GS_RPC_RULE_H
#define GS_RPC_RULE_H

#include <stdbool.h>

#include "rpc/messages.h"

uint64_t gs_rule_id(const gs_pb_rule *rule);

// Whether they ask the same of a target, whatever their ids.
bool gs_rule_equal(const gs_pb_rule *a, const gs_pb_rule *b);

#endif
