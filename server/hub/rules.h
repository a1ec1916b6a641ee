// The server's lists of watches and breakpoints.
//
// 1. Every connected target is told of each change to a rule that applies to it, and a Welcome has all of
//    those that are enabled.
// 2. A target's own watches are in the list too, once for a whole job. The target holds them, so they are
//    in no Welcome: it reports them on each connection, and is told how they are to stand.
// 3. A rule that names a target goes when that is deleted.
#ifndef GS_HUB_RULES_H
#define GS_HUB_RULES_H

#include "hub/persistence.h"
#include "hub/rule.h"

// A call that has put a rule, and waits until the live targets have said whether they could install it.
typedef struct gs_confirmation {
  gs_hub *hub;
  gs_rpc_call *call;
  const gs_rules *rules;
  uint64_t rule, command;
  size_t replies_left;
  int64_t deadline_ns;
} gs_confirmation;

// `rules` is the hub's watches or its breakpoints. A place in them lasts until one is added or removed.
gs_status gs_rules_find(const gs_hub *hub, const gs_rules *rules, uint64_t id, gs_rule ***out_place,
                        gs_error *err);

// Who changes a rule, and how they hear back. With a confirmation, the live targets are asked to reply, and
// counted in it.
typedef struct gs_rule_change {
  const char *user;
  gs_confirmation *confirmation;  // may be NULL
} gs_rule_change;

// Replaces the rule at `place`, or adds one if that is NULL.
gs_status gs_rules_put(gs_hub *hub, const gs_pb_rule *given, const gs_rule_scope *scope, gs_rule **place,
                       gs_rule_change change, gs_rule **out_rule, gs_error *err);
void gs_rules_remove(gs_hub *hub, gs_rules *rules, gs_rule **place, const char *user);

gs_pb_watch **gs_watches_describe(gs_hub *hub, size_t *out_count);
gs_pb_breakpoint **gs_breakpoints_describe(gs_hub *hub, size_t *out_count);

// What a target does: it dials, tells of a watch of its own, or has a hit.
void gs_rules_adopt(gs_target *target, const gs_pb_hello *hello, bool may_bring_rules);
void gs_rules_add_to_welcome(gs_target *target, const gs_pb_hello *hello, gs_pb_welcome *welcome);
void gs_rules_take_own_watch(gs_target *target, gs_pb_watch *watch);
void gs_rules_count_hit(gs_target *target, const gs_pb_hit *hit);

void gs_rules_collect(gs_hub *hub);
gs_status gs_rules_restore(gs_hub *hub, const gs_pb_stored_rule *stored, gs_error *err);
void gs_rules_tick(gs_hub *hub);
void gs_rules_free(gs_hub *hub);

#endif
