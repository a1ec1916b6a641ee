// A watch, breakpoint or pin as it travels to a target. Any thread may call these.
#ifndef GS_RPC_RULE_H
#define GS_RPC_RULE_H

#include <stdbool.h>

#include "debug/breakpoint.h"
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

// A pin has neither a watch nor a breakpoint.
typedef struct gs_parsed_rule {
  const gs_pb_rule *message;  // borrowed
  gs_watch *watch;
  gs_breakpoint *breakpoint;
} gs_parsed_rule;

// Fails too if the rule asks for what is refused. The caller owns the watch or the breakpoint.
gs_status gs_rule_parse(const gs_pb_rule *rule, gs_pb_refusal *const *refusals, size_t count,
                        gs_parsed_rule *out_parsed, gs_error *err);

#endif
