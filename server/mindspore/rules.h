// The watches, breakpoints and pins of a job or a dump, and the places in its graphs that they apply to.
// One thread uses them.
#ifndef GS_MINDSPORE_RULES_H
#define GS_MINDSPORE_RULES_H

#include "debug/taints.h"
#include "mindspore/coverage.h"
#include "rpc/rule.h"

typedef struct gs_ms_site {
  struct gs_ms_rule *rule;
  gs_id node, value;
  enum { GS_MS_USE, GS_MS_OUTPUT, GS_MS_UPDATE } stage;  // in the order in which a node's are checked
  bool overflowed;  // the hardware has said so, and the elements need not show it
} gs_ms_site;

typedef GS_VECTOR(gs_ms_site) gs_ms_sites;

typedef struct gs_ms_rule {
  gs_pb_rule *message;
  uint64_t serial;  // no other rule of these has had it
  gs_watch *watch;  // a pin has neither of these two
  gs_breakpoint *breakpoint;
  bool is_new;      // set when it is added; the owner clears it
  bool is_removed;  // while sites may still name it

  gs_map sites;  // by root and value, for gs_ms_rule_site
  gs_arena site_arena;
  uint64_t site_epoch;

  // What check.c remembers.
  gs_map tracks;
  gs_taints taints;
  gs_arena arena;
  uint64_t passes;
  bool has_explained;
} gs_ms_rule;

// Zero it to start.
typedef struct gs_ms_rules {
  GS_VECTOR(gs_ms_rule *) list;
  bool are_in_use;  // so those that are removed wait in `removed`
  GS_VECTOR(gs_ms_rule *) removed;
  gs_pb_refusal **refusals;  // borrowed
  size_t refusal_count;
  gs_ms_coverage *coverage;  // borrowed; NULL if nobody is told what these leave unchecked
  uint64_t changes;          // rises with each
} gs_ms_rules;

// Takes the rule's watch or breakpoint, even if it fails.
gs_status gs_ms_rules_add(gs_ms_rules *rules, gs_parsed_rule rule, gs_error *err);

// For a rule that is not the server's.
gs_status gs_ms_rules_add_local(gs_ms_rules *rules, const gs_pb_rule *message, gs_error *err);

// An unknown one is ignored.
void gs_ms_rules_remove(gs_ms_rules *rules, const gs_pb_rule *message);
void gs_ms_rules_end_use(gs_ms_rules *rules);
void gs_ms_rules_free(gs_ms_rules *rules);

// Adds the rule's sites in a root: for each value at most one of each stage. Constants have none, and a
// breakpoint's are its nodes' outputs. False when memory runs out.
bool gs_ms_rule_sites(gs_ms_rule *rule, const gs_ms_root *root, gs_ms_sites *sites);

// A value's one site, or that of its update; NULL if it has none. `epoch` changes whenever any root does.
const gs_ms_site *gs_ms_rule_site(gs_ms_rule *rule, const gs_ms_root *root, uint64_t epoch, gs_id value);

// Into the order of execution.
void gs_ms_sites_sort(gs_ms_sites *sites);

#endif
