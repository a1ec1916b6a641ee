#include "hub/rules.h"

#include <inttypes.h>
#include <string.h>

#include "debug/match.h"
#include "hub/commands.h"
#include "hub/events.h"
#include "hub/persistence.h"
#include "hub/target.h"
#include "hub/unchecked.h"
#include "rpc/rule.h"

static void free_rule(gs_rule *rule) {
  if (!rule) return;
  gs_watch_destroy(rule->watch);
  gs_breakpoint_destroy(rule->breakpoint);
  free(rule->warning);
  free(rule);
}

static gs_status parse(const gs_pb_rule *given, gs_rule *rule, gs_error *err) {
  rule->wire = GS_PB(rule, .sort_case = given->sort_case);
  if (given->sort_case == GS_RULE(WATCH)) {
    GS_TRY(gs_watch_parse(given->watch->text, &rule->watch, NULL, err));
    rule->wire.watch = &rule->shown_watch;
    rule->shown_watch = GS_PB(watch, .text = (char *)rule->watch->text, .disabled = given->watch->disabled);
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

static bool is_disabled(const gs_rule *rule) {
  return rule->watch ? rule->shown_watch.disabled : rule->shown_breakpoint.disabled;
}

static const gs_pb_refusal *refusal_of(const gs_target *target, const gs_rule *rule) {
  const gs_pb_hello *hello = target->hello;
  return gs_rule_find_refusal(rule->watch, rule->breakpoint, hello->refusals, hello->n_refusals);
}

static void note_unchecked(gs_target *target, const gs_pb_rule *rule, const char *reason) {
  gs_unchecked_note(target, gs_rule_name_of(rule).text, reason);
}

// Names a target that refuses the rule, or has had to leave it unchecked.
static void warn_of_targets(const gs_hub *hub, const gs_rule *rule, gs_error *warning) {
  gs_rule_name name = {""};
  GS_EACH (place, hub->targets) {
    const gs_target *target = *place;
    if (!gs_target_answers(target)) continue;
    if (target->unchecked.count && !*name.text) name = gs_rule_name_of(&rule->wire);
    const gs_pb_unchecked *known = gs_unchecked_set_find(&target->unchecked, name.text);
    const gs_pb_refusal *refusal = refusal_of(target, rule);
    if (refusal)
      gs_error_set(warning, "target '%s' refuses '%s': %s", target->shown.name, refusal->what,
                   refusal->reason);
    else if (known && !*warning->message)
      gs_error_set(warning, "target '%s' has left it unchecked: %s", target->shown.name, known->reason);
  }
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

static void match(const gs_hub *hub, gs_rule *rule, const gs_graph *const *graphs, size_t graph_count) {
  gs_error warning = {""};
  size_t matches = count_matches(rule, graphs, graph_count, &warning);
  warn_of_targets(hub, rule, &warning);
  uint64_t *shown = rule->watch ? &rule->shown_watch.matches : &rule->shown_breakpoint.matches;
  if (*shown == matches && !strcmp(rule->warning ? rule->warning : "", warning.message)) return;
  *shown = matches;
  free(rule->warning);
  rule->warning = strdup(warning.message);
  *(rule->watch ? &rule->shown_watch.warning : &rule->shown_breakpoint.warning) = rule->warning;
  rule->changed = true;
}

size_t gs_rules_try_watch(gs_hub *hub, const gs_pb_watch *request, gs_watch *watch, gs_error *out_warning) {
  size_t graph_count;
  const gs_graph **graphs = gs_targets_graphs(hub, NULL, &graph_count);
  gs_rule trial = {.watch = watch,
                   .wire = GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = (gs_pb_watch *)request)};
  size_t matches = count_matches(&trial, graphs, graph_count, out_warning);
  warn_of_targets(hub, &trial, out_warning);
  return matches;
}

static void publish(gs_hub *hub, gs_rule *rule) {
  rule->changed = false;
  if (rule->watch)
    GS_PUBLISH(hub, WATCH, .watch = &rule->shown_watch);
  else
    GS_PUBLISH(hub, BREAKPOINT, .breakpoint = &rule->shown_breakpoint);
}

// With a confirmation, the live targets are asked to reply.
static void tell_targets(gs_hub *hub, const gs_rule *rule, bool removed, gs_confirmation *confirmation) {
  gs_pb_rule wire = rule->wire;
  wire.removed = removed;
  GS_EACH (place, hub->targets) {
    gs_target *target = *place;
    if (!target->link || (target->shown.end && !target->is_archive)) continue;
    const gs_pb_refusal *refusal = removed ? NULL : refusal_of(target, rule);
    if (refusal) note_unchecked(target, &wire, refusal->reason);
    bool replies = confirmation && !removed && !refusal && gs_target_is_live(target);
    if (replies) confirmation->replies_left++;
    gs_target_command(target, GS_PB(command, .id = replies ? confirmation->command : 0,
                                    .body_case = GS_COMMAND(RULE), .rule = &wire));
  }
}

static int compare_id(const void *id, const void *rule) {
  uint64_t a = *(const uint64_t *)id, b = (*(gs_rule *const *)rule)->id;
  return (a > b) - (a < b);
}

static gs_rule **find(const gs_rules *rules, uint64_t id) {
  return rules->count ? bsearch(&id, rules->items, rules->count, sizeof *rules->items, compare_id) : NULL;
}

gs_status gs_rules_find(const gs_hub *hub, const gs_rules *rules, uint64_t id, gs_rule ***out_place,
                        gs_error *err) {
  if ((*out_place = find(rules, id))) return GS_OK;
  return gs_fail(err, GS_NOT_FOUND, "there is no %s %" PRIu64,
                 rules == &hub->watches ? "watch" : "breakpoint", id);
}

static gs_record_kind record_kind_of(const gs_rule *rule) {
  return rule->watch ? GS_RECORD_WATCH : GS_RECORD_BREAKPOINT;
}

// A script that adds its watches whenever it starts a server must not get each of them twice.
static gs_rule **find_inherited(const gs_rules *rules, const gs_rule *wanted) {
  GS_EACH (rule, *rules) {
    if ((*rule)->is_inherited && gs_rule_equal(&(*rule)->wire, &wanted->wire)) return rule;
  }
  return NULL;
}

gs_status gs_rules_put(gs_hub *hub, const gs_pb_rule *given, gs_rule **place, gs_confirmation *confirmation,
                       gs_rule **out_rule, gs_error *err) {
  bool is_watch = given->sort_case == GS_RULE(WATCH);
  gs_rules *rules = is_watch ? &hub->watches : &hub->breakpoints;
  if (!place && rules->count >= GS_MAX_RULES)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the server holds at most %d %s", GS_MAX_RULES,
                   is_watch ? "watches" : "breakpoints");
  gs_rule *rule = calloc(1, sizeof *rule);
  gs_status status = rule ? parse(given, rule, err) : gs_out_of_memory(err);
  if (status == GS_OK && !place && hub->has_inherited_rules) place = find_inherited(rules, rule);
  gs_rule *old = place ? *place : NULL;
  if (status == GS_OK && !place && !gs_vector_push(rules, rule)) status = gs_out_of_memory(err);
  if (status != GS_OK) return free_rule(rule), status;
  rule->id = old ? old->id : is_watch ? ++hub->last_watch : ++hub->last_breakpoint;
  *(is_watch ? &rule->shown_watch.id : &rule->shown_breakpoint.id) = rule->id;
  if (old && is_watch && !strcmp(old->watch->text, rule->watch->text))
    rule->shown_watch.hits = old->shown_watch.hits;
  rule->has_record = old && old->has_record;
  bool is_same = old && gs_rule_equal(&old->wire, &rule->wire) && !is_disabled(old);
  rule->since = is_same ? old->since : hub->sequence + 1;
  if (place) *place = rule;
  free_rule(old);
  size_t graph_count;
  const gs_graph **graphs = gs_targets_graphs(hub, NULL, &graph_count);
  match(hub, rule, graphs, graph_count);
  tell_targets(hub, rule, is_disabled(rule), confirmation);
  publish(hub, rule);
  *out_rule = rule;
  return GS_OK;
}

void gs_rules_remove(gs_hub *hub, gs_rules *rules, gs_rule **place) {
  gs_rule *rule = *place;
  gs_vector_remove(rules, (size_t)(place - rules->items));
  tell_targets(hub, rule, true, NULL);
  if (rule->watch)
    GS_PUBLISH(hub, WATCH_REMOVED, .watch_removed = rule->id);
  else
    GS_PUBLISH(hub, BREAKPOINT_REMOVED, .breakpoint_removed = rule->id);
  if (rule->has_record) gs_persistence_erase(hub, NULL, record_kind_of(rule), rule->id, rule->id);
  free_rule(rule);
}

// Visits the watches, then the breakpoints.
static gs_rule *rule_at(const gs_hub *hub, size_t index) {
  if (index < hub->watches.count) return hub->watches.items[index];
  index -= hub->watches.count;
  return index < hub->breakpoints.count ? hub->breakpoints.items[index] : NULL;
}

void gs_rules_rematch(gs_hub *hub) {
  if (!hub->matches_are_stale) return;
  hub->matches_are_stale = false;
  size_t graph_count;
  const gs_graph **graphs = gs_targets_graphs(hub, NULL, &graph_count);
  gs_rule *rule;
  for (size_t i = 0; (rule = rule_at(hub, i)); i++) match(hub, rule, graphs, graph_count);
}

static void *describe(gs_hub *hub, const gs_rules *rules, size_t *out_count) {
  gs_rules_rematch(hub);
  void **list = GS_ARENA_NEW(&hub->scratch, void *, rules->count);
  *out_count = list ? rules->count : 0;
  for (size_t i = 0; i < *out_count; i++) list[i] = &rules->items[i]->shown_watch;  // or the breakpoint
  return list;
}

gs_pb_watch **gs_watches_describe(gs_hub *hub, size_t *out_count) {
  return describe(hub, &hub->watches, out_count);
}

gs_pb_breakpoint **gs_breakpoints_describe(gs_hub *hub, size_t *out_count) {
  return describe(hub, &hub->breakpoints, out_count);
}

void gs_rules_count_hit(gs_hub *hub, gs_pb_hit *hit) {
  gs_rule **place = find(&hub->watches, hit->watch_id);
  if (!place || strcmp((*place)->watch->text, hit->watch) != 0) return;  // it has been edited since
  (*place)->shown_watch.hits += hit->count;
  (*place)->changed = true;
  (*place)->is_saved = false;
}

// So that a server that has started afresh does not take a running target's watches from it.
void gs_rules_adopt(gs_target *target, const gs_pb_hello *hello) {
  gs_hub *hub = target->hub;
  for (size_t i = 0; i < hello->n_rules; i++) {
    const gs_pb_rule *offered = hello->rules[i];
    bool is_watch = offered->sort_case == GS_RULE(WATCH);
    bool known = !is_watch && offered->sort_case != GS_RULE(BREAKPOINT);
    const gs_rules *own = is_watch ? &hub->watches : &hub->breakpoints;
    for (size_t k = 0; !known && k < own->count; k++) known = gs_rule_equal(&own->items[k]->wire, offered);
    gs_rule *rule;
    gs_error why = {"the server is a new one, and takes no rules from a target with a token for targets"};
    if (!known && (target->is_confined || gs_rules_put(hub, offered, NULL, NULL, &rule, &why) != GS_OK))
      note_unchecked(target, offered, why.message);
  }
}

static bool holds(const gs_pb_hello *hello, const gs_rule *rule) {
  for (size_t i = 0; i < hello->n_rules; i++)
    if (gs_rule_equal(hello->rules[i], &rule->wire)) return true;
  return false;
}

void gs_rules_add_to_welcome(gs_target *target, const gs_pb_hello *hello, gs_pb_welcome *welcome) {
  bool ran_alone = target->shown.state == GS_STATE(LOST) && !(target->shown.stop && hello->waits);
  gs_rule *rule;
  for (size_t i = 0; (rule = rule_at(target->hub, i)); i++) {
    if (is_disabled(rule)) continue;
    *welcome->rules[welcome->n_rules++] = rule->wire;
    const gs_pb_refusal *refusal = refusal_of(target, rule);
    if (refusal) note_unchecked(target, &rule->wire, refusal->reason);
    if (ran_alone && rule->since > target->heard_at && !holds(hello, rule))
      note_unchecked(target, &rule->wire,
                     "it was added while the target was cut off, which ran on without it until it was back");
  }
}

// One that has matched in another target is taken to be meant for that one.
void gs_rules_note_idle(gs_target *target) {
  size_t all_count, own_count;
  const gs_graph **all = gs_targets_graphs(target->hub, NULL, &all_count);
  const gs_graph **own = gs_targets_graphs(target->hub, target, &own_count);
  gs_rule *rule;
  for (size_t i = 0; own_count && (rule = rule_at(target->hub, i)); i++) {
    gs_error why;
    if (target->unchecked.count == GS_UNCHECKED_SET_ROOM) return;
    if (!is_disabled(rule) && !rule->has_matched && !count_matches(rule, own, own_count, &why) &&
        !count_matches(rule, all, all_count, &(gs_error){0}))
      note_unchecked(target, &rule->wire, why.message);
  }
}

void gs_rules_tick(gs_hub *hub) {
  gs_rules_rematch(hub);
  gs_rule *rule;
  for (size_t i = 0; (rule = rule_at(hub, i)); i++)
    if (rule->changed) publish(hub, rule);
}

void gs_rules_collect(gs_hub *hub) {
  gs_rule *rule;
  for (size_t i = 0; (rule = rule_at(hub, i)); i++) {
    if (!rule->is_saved) gs_persistence_put(hub, NULL, record_kind_of(rule), rule->id, &rule->wire);
    rule->is_saved = rule->has_record = true;
  }
}

gs_status gs_rules_restore(gs_hub *hub, const gs_pb_rule *stored, gs_error *err) {
  bool is_watch = stored->sort_case == GS_RULE(WATCH);
  if (!is_watch && stored->sort_case != GS_RULE(BREAKPOINT))
    return gs_fail(err, GS_INVALID_ARGUMENT, "a rule is empty");
  gs_rule *rule = calloc(1, sizeof *rule);
  gs_status status = rule ? parse(stored, rule, err) : gs_out_of_memory(err);
  gs_rules *rules = is_watch ? &hub->watches : &hub->breakpoints;
  if (status == GS_OK && !gs_vector_push(rules, rule)) status = gs_out_of_memory(err);
  if (status != GS_OK) return free_rule(rule), status;
  *(is_watch ? &rule->shown_watch.id : &rule->shown_breakpoint.id) = rule->id = gs_rule_id(stored);
  if (is_watch) rule->shown_watch.hits = stored->watch->hits;
  rule->is_saved = rule->has_record = rule->is_inherited = hub->has_inherited_rules = true;
  return GS_OK;
}

gs_rule_counts gs_hub_count_rules(const gs_hub *hub) {
  gs_rule_counts counts = {0};
  gs_rule *rule;
  for (size_t i = 0; (rule = rule_at(hub, i)); i++)
    *(rule->watch ? &counts.watches : &counts.breakpoints) += !is_disabled(rule);
  return counts;
}

void gs_rules_free(gs_hub *hub) {
  gs_rule *rule;
  for (size_t i = 0; (rule = rule_at(hub, i)); i++) free_rule(rule);
  gs_vector_free(&hub->watches);
  gs_vector_free(&hub->breakpoints);
}
