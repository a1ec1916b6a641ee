#include "hub/rule_matches.h"

#include "debug/match.h"
#include "hub/target.h"
#include "hub/unchecked.h"
#include "rpc/rule.h"

typedef GS_VECTOR(const gs_graph *) graph_list;

static const gs_pb_refusal *refusal_of(const gs_rule *rule, const gs_target *target) {
  const gs_pb_hello *hello = target->hello;
  return gs_rule_find_refusal(rule->watch, rule->breakpoint, hello->refusals, hello->n_refusals);
}

void gs_rule_note_unchecked(const gs_pb_rule *rule, gs_target *target, const char *reason) {
  gs_unchecked_note(target, gs_rule_name_of(rule).text, reason);
}

bool gs_rule_note_refusal(const gs_rule *rule, gs_target *target) {
  const gs_pb_refusal *refusal = refusal_of(rule, target);
  if (refusal) gs_rule_note_unchecked(&rule->wire, target, refusal->reason);
  return refusal != NULL;
}

// Names the target if it refuses the rule, or has had to leave it unchecked.
static void warn_of_target(const gs_rule *rule, const gs_target *target, gs_error *warning) {
  const gs_pb_refusal *refusal = refusal_of(rule, target);
  const gs_pb_unchecked *known =
      target->unchecked.count ? gs_unchecked_set_find(&target->unchecked, gs_rule_name_of(&rule->wire).text)
                              : NULL;
  if (refusal)
    gs_error_set(warning, "target '%s' refuses '%s': %s", target->shown.name, refusal->what, refusal->reason);
  else if (known && !*warning->message)
    gs_error_set(warning, "target '%s' has left it unchecked: %s", target->shown.name, known->reason);
}

static size_t count_matches(gs_rule *rule, const gs_graph *const *graphs, size_t graph_count,
                            gs_error *warning) {
  size_t matches = !graph_count ? 0
                   : rule->watch
                       ? gs_watch_count_matches(rule->watch, graphs, graph_count, warning)
                       : gs_breakpoint_count_matches(rule->breakpoint, graphs, graph_count, warning);
  rule->has_matched |= matches > 0;
  return matches;
}

void gs_rule_match(gs_hub *hub, gs_rule *rule) {
  graph_list graphs = {0};
  rule->is_spent = rule->is_orphan = *rule->scope.target;
  GS_EACH (place, hub->targets) {
    const gs_target *target = *place;
    if (!gs_rule_applies(rule, target)) continue;
    rule->is_orphan = false;
    rule->is_spent &= target->shown.end && !target->is_archive;
    if (gs_target_answers(target))
      GS_EACH (root, target->roots) hub->scratch.failed |= !gs_vector_push(&graphs, root->graph);
  }
  gs_error warning = {""};
  size_t matches = count_matches(rule, graphs.items, graphs.count, &warning);
  gs_vector_free(&graphs);
  for (size_t i = 0; !rule->is_spent && i < hub->targets.count; i++) {
    const gs_target *target = hub->targets.items[i];
    if (gs_target_answers(target) && gs_rule_applies(rule, target)) warn_of_target(rule, target, &warning);
  }
  if (GS_RULE_FIELD(rule, matches) == matches && !strcmp(rule->warning ? rule->warning : "", warning.message))
    return;
  GS_RULE_FIELD(rule, matches) = matches;
  free(rule->warning);
  GS_RULE_FIELD(rule, warning) = rule->warning = strdup(warning.message);
  rule->changed = true;
}

void gs_rules_rematch(gs_hub *hub) {
  if (!hub->matches_are_stale) return;
  hub->matches_are_stale = false;
  gs_rule *rule;
  for (size_t i = 0; (rule = gs_rule_at(hub, i)); i++) gs_rule_match(hub, rule);
}

// One that has matched in another target is taken to be meant for that one. A target tells of its own itself.
void gs_rules_note_idle(gs_target *target) {
  size_t graph_count;
  const gs_graph **graphs = gs_target_graphs(target, &graph_count);
  gs_rule *rule;
  for (size_t i = 0; graph_count && (rule = gs_rule_at(target->hub, i)); i++) {
    if (target->unchecked.count == GS_UNCHECKED_SET_ROOM) return;
    gs_error why;
    if (GS_RULE_FIELD(rule, disabled) || rule->has_matched || rule->scope.is_from_target ||
        !gs_rule_applies(rule, target) || count_matches(rule, graphs, graph_count, &why))
      continue;
    gs_rule_match(target->hub, rule);
    if (!rule->has_matched) gs_rule_note_unchecked(&rule->wire, target, why.message);
  }
}
