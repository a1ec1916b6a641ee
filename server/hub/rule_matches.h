// What rules match in the targets that they apply to, and what to warn of.
//
// 1. A rule that a target refuses, or has run without, is an unchecked of that target, and so has a warning.
// 2. Matches are counted again only when they are needed, since targets come and go by the hundred.
#ifndef GS_HUB_RULE_MATCHES_H
#define GS_HUB_RULE_MATCHES_H

#include "hub/rule.h"

// Brings a rule's matches and warning up to date, and whether it is spent; or those of all that need it.
void gs_rule_match(gs_hub *hub, gs_rule *rule);
void gs_rules_rematch(gs_hub *hub);

// True if the target cannot check the rule, which is then noted as unchecked.
bool gs_rule_note_refusal(const gs_rule *rule, gs_target *target);
void gs_rule_note_unchecked(const gs_pb_rule *rule, gs_target *target, const char *reason);

// The target is ending, so a rule that has never matched anything has checked nothing.
void gs_rules_note_idle(gs_target *target);

#endif
