// One watch or breakpoint: whose it is, which targets it applies to, and how far its hits count.
//
// 1. A rule applies to the one target or job that it names, or else to all of its owner's targets.
// 2. A watch ends a job, or changes its exit status, only if the job's owner meant it for that job: they
//    named the job, or set the watch under the same server and within a day of the job's start. Any other
//    is advisory.
#ifndef GS_HUB_RULE_H
#define GS_HUB_RULE_H

#include "debug/breakpoint.h"
#include "hub/state.h"

typedef struct gs_rule_scope {
  const char *owner;
  const char *target, *target_name;  // "" for all of the owner's
  bool is_from_target;               // as in Watch
} gs_rule_scope;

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
  gs_rule_scope scope;    // it owns the strings
  uint64_t server_start;  // as in gs_persistence, when it was last added or changed
  double changed_s;       // since 1970, likewise
  char *warning;
  bool changed;               // since clients were last told
  bool is_saved, has_record;  // as it is now; in any form
  bool has_matched;           // in any target, under this server
  bool is_spent, is_orphan;   // all the targets that it names have ended; or have been deleted
  uint64_t since;             // the event that told of it in this form; 0 if it is an earlier server's
} gs_rule;

// A field that a Watch and a Breakpoint both have.
#define GS_RULE_FIELD(rule, name) \
  (*((rule)->watch ? &(rule)->shown_watch.name : &(rule)->shown_breakpoint.name))

// Parses what `given` asks of a target, and copies the scope. The rule has no id yet.
gs_status gs_rule_create(const gs_pb_rule *given, const gs_rule_scope *scope, gs_rule **out_rule,
                         gs_error *err);
void gs_rule_destroy(gs_rule *rule);  // accepts NULL

bool gs_rule_applies(const gs_rule *rule, const gs_target *target);
bool gs_rule_is_advisory(const gs_rule *rule, const gs_target *target);

// Whether it is left over by then: it was last changed under an earlier server, or over a day before.
bool gs_rule_predates(const gs_rule *rule, uint64_t server_start, double time_s);

// Visits the hub's watches, then its breakpoints. NULL past the last.
static inline gs_rule *gs_rule_at(const gs_hub *hub, size_t index) {
  if (index < hub->watches.count) return hub->watches.items[index];
  index -= hub->watches.count;
  return index < hub->breakpoints.count ? hub->breakpoints.items[index] : NULL;
}

#endif
