// A watch, breakpoint or pin as it travels to a target. Any thread may call these.
#ifndef GS_RPC_RULE_H
#define GS_RPC_RULE_H

#include <stdbool.h>

#include "debug/probe.h"
#include "rpc/unchecked_set.h"

uint64_t gs_rule_id(const gs_pb_rule *rule);

// Whether they ask the same of a target, whatever their ids.
bool gs_rule_equal(const gs_pb_rule *a, const gs_pb_rule *b);

// Such as "the watch 'nan'": the `what` of a rule that goes unchecked.
typedef struct gs_rule_name {
  char text[GS_UNCHECKED_WHAT_BYTES];
} gs_rule_name;
gs_rule_name gs_rule_name_of(const gs_pb_rule *rule);

// The refusal of something that the watch or the breakpoint asks for, or NULL. Either may be NULL.
const gs_pb_refusal *gs_rule_find_refusal(const gs_watch *watch, const gs_breakpoint *breakpoint,
                                          gs_pb_refusal *const *refusals, size_t count);

// Puts it in place of whichever has its sort and id. Fails too if it asks for what is refused.
gs_status gs_rule_install(const gs_pb_rule *rule, gs_pb_refusal *const *refusals, size_t count,
                          gs_probes *probes, gs_error *err);

// NULL if they lack it.
gs_probe *gs_rule_find(const gs_pb_rule *rule, const gs_probes *probes);
void gs_rule_uninstall(const gs_pb_rule *rule, gs_probes *probes);

#endif
