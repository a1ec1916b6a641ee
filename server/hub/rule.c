#include "hub/rule.h"

#define LEFT_OVER_AFTER_S 86400.0

void gs_rule_destroy(gs_rule *rule) {
  if (!rule) return;
  gs_watch_destroy(rule->watch);
  gs_breakpoint_destroy(rule->breakpoint);
  free((char *)rule->scope.owner);
  free((char *)rule->scope.target);
  free((char *)rule->scope.target_name);
  free(rule->warning);
  free(rule);
}

static gs_status parse(const gs_pb_rule *given, gs_rule *rule, gs_error *err) {
  rule->wire = GS_PB(rule, .sort_case = given->sort_case);
  if (given->sort_case == GS_RULE(WATCH)) {
    GS_TRY(gs_watch_parse(given->watch->text, &rule->watch, NULL, err));
    rule->wire.watch = &rule->shown_watch;
    rule->shown_watch = GS_PB(watch, .text = (char *)rule->watch->text, .disabled = given->watch->disabled,
                              .from_target = rule->scope.is_from_target);
    return GS_OK;
  }
  const gs_pb_breakpoint *b = given->breakpoint;
  GS_TRY(gs_breakpoint_parse(b->text, b->condition, b->root, b->ignore, &rule->breakpoint, err));
  const gs_breakpoint *parsed = rule->breakpoint;
  rule->wire.breakpoint = &rule->shown_breakpoint;
  rule->shown_breakpoint = GS_PB(breakpoint, .text = (char *)parsed->glob, .root = (char *)parsed->root,
                                 .condition = parsed->condition ? (char *)parsed->condition->text : "",
                                 .ignore = b->ignore, .disabled = b->disabled);
  return GS_OK;
}

gs_status gs_rule_create(const gs_pb_rule *given, const gs_rule_scope *scope, gs_rule **out_rule,
                         gs_error *err) {
  gs_rule *rule = calloc(1, sizeof *rule);
  if (!rule) return gs_out_of_memory(err);
  char *owner = strdup(scope->owner), *target = strdup(scope->target), *name = strdup(scope->target_name);
  rule->scope = (gs_rule_scope){owner, target, name, scope->is_from_target};
  gs_status status = owner && target && name ? parse(given, rule, err) : gs_out_of_memory(err);
  if (status != GS_OK) return gs_rule_destroy(rule), status;
  GS_RULE_FIELD(rule, owner) = owner;
  GS_RULE_FIELD(rule, target) = target;
  GS_RULE_FIELD(rule, target_name) = name;
  *out_rule = rule;
  return GS_OK;
}

bool gs_rule_applies(const gs_rule *rule, const gs_target *target) {
  const char *named = rule->scope.target;
  if (!*named) return gs_target_belongs_to(target, rule->scope.owner);
  return !strcmp(named, target->shown.id) || (target->job && !strcmp(named, target->job->id));
}

bool gs_rule_predates(const gs_rule *rule, uint64_t server_start, double time_s) {
  return rule->server_start < server_start || time_s - rule->changed_s > LEFT_OVER_AFTER_S;
}

bool gs_rule_is_advisory(const gs_rule *rule, const gs_target *target) {
  if (*rule->scope.target) return !gs_target_belongs_to(target, rule->scope.owner);
  return gs_rule_predates(rule, target->server_start, target->first_dialled_s);
}
