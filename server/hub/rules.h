// Watches and breakpoints. They belong to the server, and apply to every target, present or to come.
//
// 1. Every connected target is told of each change, and a Welcome has all that are enabled.
// 2. A rule that a target refuses, or has run without, is an unchecked of that target, and so has a warning.
// 3. Matches are counted again only when they are needed, since targets come and go by the hundred.
#ifndef GS_HUB_RULES_H
#define GS_HUB_RULES_H

#include "debug/breakpoint.h"
#include "hub/state.h"

// One of `watch` and `breakpoint` is set, as `wire` has it.
typedef struct gs_rule {
  uint64_t id;
  gs_pb_rule wire;  // it borrows the message below
  union {
    gs_pb_watch shown_watch;
    gs_pb_breakpoint shown_breakpoint;
  };
  gs_watch *watch;
  gs_breakpoint *breakpoint;
  char *warning;
  bool changed;               // since clients were last told
  bool is_saved, has_record;  // as it is now; in any form
  bool is_inherited;          // from an earlier server, and not added or changed since
  bool has_matched;           // in any target, under this server
  uint64_t since;             // the event that told of it in this form; 0 if it is an earlier server's
} gs_rule;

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

// Replaces the rule at `place`, or adds one if that is NULL. With a confirmation, the live targets are asked
// to reply, and counted in it.
gs_status gs_rules_put(gs_hub *hub, const gs_pb_rule *given, gs_rule **place, gs_confirmation *confirmation,
                       gs_rule **out_rule, gs_error *err);
void gs_rules_remove(gs_hub *hub, gs_rules *rules, gs_rule **place);

// The matches and the warning that the watch would have. `watch` is the request, parsed.
size_t gs_rules_try_watch(gs_hub *hub, const gs_pb_watch *request, gs_watch *watch, gs_error *out_warning);

// Brings the matches and warnings up to date.
void gs_rules_rematch(gs_hub *hub);
gs_pb_watch **gs_watches_describe(gs_hub *hub, size_t *out_count);
gs_pb_breakpoint **gs_breakpoints_describe(gs_hub *hub, size_t *out_count);

// What a target does: it dials, has a hit, or ends.
void gs_rules_adopt(gs_target *target, const gs_pb_hello *hello);
void gs_rules_add_to_welcome(gs_target *target, const gs_pb_hello *hello, gs_pb_welcome *welcome);
void gs_rules_count_hit(gs_hub *hub, gs_pb_hit *hit);
void gs_rules_note_idle(gs_target *target);

void gs_rules_collect(gs_hub *hub);
gs_status gs_rules_restore(gs_hub *hub, const gs_pb_rule *stored, gs_error *err);
void gs_rules_tick(gs_hub *hub);
void gs_rules_free(gs_hub *hub);

#endif
