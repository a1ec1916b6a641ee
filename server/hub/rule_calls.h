// The clients' calls about watches and breakpoints. A change is answered when it is on disk and, if the
// request says `confirm`, when the live targets have replied or a second has passed. A rule may be
// changed by its owner, by the owner of the target that it names, and with the server's own token.
#ifndef GS_HUB_RULE_CALLS_H
#define GS_HUB_RULE_CALLS_H

#include "hub/state.h"

gs_handler gs_add_watch, gs_update_watch, gs_remove_watch, gs_list_watches, gs_check_watch, gs_list_presets;
gs_handler gs_add_breakpoint, gs_update_breakpoint, gs_remove_breakpoint, gs_list_breakpoints, gs_list_rules;

void gs_rule_calls_take_reply(gs_target *target, const gs_pb_reply *reply);
void gs_rule_calls_tick(gs_hub *hub);

#endif
