#include "rpc/rule.h"

#include <string.h>

#include "base/text.h"

uint64_t gs_rule_id(const gs_pb_rule *rule) {
  switch (rule->sort_case) {
  case GS_RULE(WATCH): return rule->watch->id;
  case GS_RULE(BREAKPOINT): return rule->breakpoint->id;
  case GS_RULE(PIN): return rule->pin->id;
  default: return 0;
  }
}

bool gs_rule_equal(const gs_pb_rule *a, const gs_pb_rule *b) {
  if (a->sort_case != b->sort_case) return false;
  switch (a->sort_case) {
  case GS_RULE(WATCH): return !strcmp(a->watch->text, b->watch->text);
  case GS_RULE(BREAKPOINT): {
    const gs_pb_breakpoint *x = a->breakpoint, *y = b->breakpoint;
    return !strcmp(x->text, y->text) && !strcmp(x->condition, y->condition) && !strcmp(x->root, y->root) &&
           x->ignore == y->ignore;
  }
  case GS_RULE(PIN): return !strcmp(a->pin->root, b->pin->root) && !strcmp(a->pin->tensor, b->pin->tensor);
  default: return false;
  }
}

gs_rule_name gs_rule_name_of(const gs_pb_rule *rule) {
  gs_rule_name name = {""};
  char *text = name.text;
  switch (rule->sort_case) {
  case GS_RULE(WATCH): gs_append(text, sizeof name, "the watch '%s'", rule->watch->text); break;
  case GS_RULE(BREAKPOINT):
    gs_append(text, sizeof name, "the breakpoint '%s'", rule->breakpoint->text);
    if (*rule->breakpoint->root) gs_append(text, sizeof name, " in root %s", rule->breakpoint->root);
    if (*rule->breakpoint->condition) gs_append(text, sizeof name, " if %s", rule->breakpoint->condition);
    break;
  case GS_RULE(PIN): gs_append(text, sizeof name, "the pin on '%s'", rule->pin->tensor); break;
  default: gs_append(text, sizeof name, "a rule from a newer server");
  }
  gs_utf8_sanitize(text, strlen(text));
  return name;
}

const gs_pb_refusal *gs_rule_find_refusal(const gs_watch *watch, const gs_breakpoint *breakpoint,
                                          gs_pb_refusal *const *refusals, size_t count) {
  if (breakpoint) watch = breakpoint->condition;
  for (size_t i = 0; i < count; i++) {
    const char *what = refusals[i]->what;
    bool asks = breakpoint && !strcmp(what, "breakpoint");
    for (size_t k = 0; watch && k < watch->condition.test_count; k++)
      asks |= !strcmp(gs_quantity_names[watch->condition.tests[k].quantity], what);
    if (asks) return refusals[i];
  }
  return NULL;
}

static gs_probe_kind kind_of(const gs_pb_rule *rule) {
  switch (rule->sort_case) {
  case GS_RULE(WATCH): return GS_WATCH;
  case GS_RULE(BREAKPOINT): return GS_BREAKPOINT;
  case GS_RULE(PIN): return GS_PIN;
  default: return GS_PROBE_KINDS;
  }
}

gs_status gs_rule_install(const gs_pb_rule *rule, gs_pb_refusal *const *refusals, size_t count,
                          gs_probes *probes, gs_error *err) {
  gs_probe probe = {kind_of(rule), gs_rule_id(rule), .is_advisory = rule->advisory};
  if (probe.kind == GS_PROBE_KINDS) return gs_fail(err, GS_UNIMPLEMENTED, "unknown sort of rule");
  if (probe.kind == GS_WATCH) GS_TRY(gs_watch_parse(rule->watch->text, &probe.watch, NULL, err));
  if (probe.kind == GS_BREAKPOINT) {
    const gs_pb_breakpoint *given = rule->breakpoint;
    GS_TRY(gs_breakpoint_parse(given->text, given->condition, given->root, given->ignore, &probe.breakpoint,
                               err));
  }
  const gs_pb_refusal *refusal = gs_rule_find_refusal(probe.watch, probe.breakpoint, refusals, count);
  if (refusal) {
    gs_watch_destroy(probe.watch);
    gs_breakpoint_destroy(probe.breakpoint);
    return gs_fail(err, GS_UNIMPLEMENTED, "'%s' cannot be checked: %s", refusal->what, refusal->reason);
  }
  if (probe.kind == GS_PIN) {
    probe.pin_root = gs_arena_string(&probe.arena, rule->pin->root);
    probe.pin_tensor = gs_arena_string(&probe.arena, rule->pin->tensor);
  }
  probe.name = gs_arena_string(&probe.arena, gs_rule_name_of(rule).text);
  return gs_probes_set(probes, probe, err);
}

gs_probe *gs_rule_find(const gs_pb_rule *rule, const gs_probes *probes) {
  return kind_of(rule) == GS_PROBE_KINDS ? NULL : gs_probes_find(probes, kind_of(rule), gs_rule_id(rule));
}

void gs_rule_uninstall(const gs_pb_rule *rule, gs_probes *probes) {
  const gs_probe *probe = gs_rule_find(rule, probes);
  if (probe) gs_probes_remove(probes, probe->kind, probe->id);
}
