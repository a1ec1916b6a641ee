#include "hub/rules.h"

#include <inttypes.h>

#include "hub/commands.h"
#include "hub/events.h"
#include "hub/rule_matches.h"
#include "hub/target.h"
#include "rpc/rule.h"

enum { FEW_RULES = 256 };

static void publish(gs_hub *hub, gs_rule *rule) {
  rule->changed = false;
  if (rule->watch)
    GS_PUBLISH(hub, WATCH, .watch = &rule->shown_watch);
  else
    GS_PUBLISH(hub, BREAKPOINT, .breakpoint = &rule->shown_breakpoint);
}

static gs_pb_rule wire_for(const gs_rule *rule, const gs_target *target) {
  gs_pb_rule wire = rule->wire;
  wire.advisory = gs_rule_is_advisory(rule, target);
  return wire;
}

// A target keeps a watch of its own while that is disabled, and any other rule only while it is enabled.
static void tell_target(const gs_rule *rule, gs_target *target, bool is_removed, gs_rule_change change) {
  if (!target->link || (target->shown.end && !target->is_archive)) return;
  bool is_own = rule->scope.is_from_target, is_off = is_removed || GS_RULE_FIELD(rule, disabled);
  gs_pb_rule wire = wire_for(rule, target);
  wire.removed = is_own ? is_removed : is_off;
  bool is_refused = !is_off && gs_rule_note_refusal(rule, target);
  bool replies = change.confirmation && !wire.removed && !is_refused && gs_target_is_live(target);
  if (replies) change.confirmation->replies_left++;
  gs_target_command(target,
                    GS_PB(command, .id = replies ? change.confirmation->command : 0,
                          .user = is_own ? (char *)change.user : NULL,
                          .body_case = is_own ? GS_COMMAND(OWN_WATCH) : GS_COMMAND(RULE), .rule = &wire));
}

static void tell_targets(gs_hub *hub, const gs_rule *rule, bool is_removed, gs_rule_change change) {
  GS_EACH (target, hub->targets) {
    if (gs_rule_applies(rule, *target)) tell_target(rule, *target, is_removed, change);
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

// A script that adds its watches whenever it starts a server, or every day, must not get each of them twice.
// Rules age slowly, so once none is found to be left over, a burst of new ones need not each look.
static gs_rule **find_left_over_twin(gs_hub *hub, const gs_rules *rules, const gs_rule *wanted) {
  double *none_at_s = &hub->no_left_overs_at_s[rules == &hub->watches];
  if (!wanted->changed_s) *none_at_s = 0;
  if (rules->count > FEW_RULES && *none_at_s && wanted->changed_s < *none_at_s + 1) return NULL;
  *none_at_s = wanted->changed_s;
  GS_EACH (place, *rules) {
    const gs_rule *rule = *place;
    if (!gs_rule_predates(rule, wanted->server_start, wanted->changed_s)) continue;
    *none_at_s = 0;
    if (gs_rule_equal(&rule->wire, &wanted->wire) &&
        rule->scope.is_from_target == wanted->scope.is_from_target &&
        !strcmp(rule->scope.owner, wanted->scope.owner) && !strcmp(rule->scope.target, wanted->scope.target))
      return place;
  }
  return NULL;
}

static void forget_hits(gs_hub *hub, const gs_rule *rule) {
  for (size_t i = 0; rule->watch && rule->shown_watch.hits && i < hub->targets.count; i++)
    gs_target_forget_watch_hits(hub->targets.items[i], rule->id);
}

// Gives the rule the id, the counts and the record of the one that it replaces, and frees that.
static void succeed(gs_hub *hub, gs_rule *rule, gs_rule *old) {
  bool is_same = gs_rule_equal(&old->wire, &rule->wire);
  rule->id = old->id;
  rule->has_record = old->has_record;
  if (is_same && !GS_RULE_FIELD(old, disabled)) rule->since = old->since;
  if (is_same && rule->watch) rule->shown_watch.hits = old->shown_watch.hits;
  if (!is_same) forget_hits(hub, old);
  gs_rule_destroy(old);
}

// A rule that was advisory where it comes from stays so, as if it were from long ago.
gs_status gs_rules_put(gs_hub *hub, const gs_pb_rule *given, const gs_rule_scope *scope, gs_rule **place,
                       gs_rule_change change, gs_rule **out_rule, gs_error *err) {
  bool is_watch = given->sort_case == GS_RULE(WATCH);
  gs_rules *rules = is_watch ? &hub->watches : &hub->breakpoints;
  if (!place && rules->count >= GS_MAX_RULES)
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "the server holds at most %d %s", GS_MAX_RULES,
                   is_watch ? "watches" : "breakpoints");
  if (!place && !gs_vector_reserve(rules, 1)) return gs_out_of_memory(err);
  gs_rule *rule;
  GS_TRY(gs_rule_create(given, scope, &rule, err));
  rule->server_start = hub->persistence.starts;
  rule->changed_s = given->advisory ? 0 : gs_unix_time_s();
  rule->since = hub->sequence + 1;
  if (!place) place = find_left_over_twin(hub, rules, rule);
  if (place) {
    succeed(hub, rule, *place);
    *place = rule;
  } else {
    rules->items[rules->count++] = rule;
    rule->id = is_watch ? ++hub->last_watch : ++hub->last_breakpoint;
  }
  GS_RULE_FIELD(rule, id) = rule->id;
  *out_rule = rule;
  gs_rule_match(hub, rule);
  tell_targets(hub, rule, false, change);
  publish(hub, rule);
  return GS_OK;
}

void gs_rules_remove(gs_hub *hub, gs_rules *rules, gs_rule **place, const char *user) {
  gs_rule *rule = *place;
  gs_vector_remove(rules, (size_t)(place - rules->items));
  tell_targets(hub, rule, true, (gs_rule_change){.user = user});
  forget_hits(hub, rule);
  if (rule->watch)
    GS_PUBLISH(hub, WATCH_REMOVED, .watch_removed = rule->id);
  else
    GS_PUBLISH(hub, BREAKPOINT_REMOVED, .breakpoint_removed = rule->id);
  if (rule->has_record) gs_persistence_erase(hub, NULL, record_kind_of(rule), rule->id, rule->id);
  gs_rule_destroy(rule);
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

// ---- What targets do

static gs_rule_scope scope_of_job(const gs_target *target, bool is_from_target) {
  return (gs_rule_scope){target->shown.owner, gs_target_job_id(target),
                         target->job ? target->job->name : target->shown.name, is_from_target};
}

// A flood of hits asks this for each, so the answer is kept.
static gs_rule *find_own_watch(gs_target *target, const char *text) {
  const gs_rules *watches = &target->hub->watches;
  gs_rule **last = find(watches, target->last_own_watch);
  if (last && !strcmp((*last)->watch->text, text)) return *last;
  for (size_t i = watches->count; i--;) {
    gs_rule *rule = watches->items[i];
    if (rule->scope.is_from_target && gs_rule_applies(rule, target) && !strcmp(rule->watch->text, text))
      return target->last_own_watch = rule->id, rule;
  }
  return NULL;
}

// One that cannot be listed is checked all the same.
void gs_rules_take_own_watch(gs_target *target, gs_pb_watch *watch) {
  gs_rule *rule = find_own_watch(target, watch->text);
  gs_rule_scope scope = scope_of_job(target, true);
  if (rule)
    tell_target(rule, target, false, (gs_rule_change){0});
  else if (target->own_watch_count++ < GS_MAX_OWN_WATCHES)
    gs_rules_put(target->hub, &GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = watch), &scope, NULL,
                 (gs_rule_change){0}, &rule, &(gs_error){0});
}

void gs_rules_count_hit(gs_target *target, const gs_pb_hit *hit) {
  gs_rule **place = find(&target->hub->watches, hit->watch_id);
  gs_rule *rule = place ? *place : hit->watch_id ? NULL : find_own_watch(target, hit->watch);
  if (!rule || strcmp(rule->watch->text, hit->watch) != 0 || !gs_rule_applies(rule, target))
    return;  // it has been removed or edited since
  gs_target_count_watch_hits(target, rule->id, hit->count);
  rule->shown_watch.hits += hit->count;
  rule->changed = true;
  rule->is_saved = false;
}

static bool has_twin(const gs_target *target, const gs_pb_rule *offered) {
  const gs_rules *rules =
      offered->sort_case == GS_RULE(WATCH) ? &target->hub->watches : &target->hub->breakpoints;
  GS_EACH (rule, *rules) {
    if (!(*rule)->scope.is_from_target && gs_rule_equal(&(*rule)->wire, offered) &&
        gs_rule_applies(*rule, target))
      return true;
  }
  return false;
}

// So that a server that has started afresh does not take a running target's watches from it.
void gs_rules_adopt(gs_target *target, const gs_pb_hello *hello, bool may_bring_rules) {
  for (size_t i = 0; i < hello->n_rules; i++) {
    const gs_pb_rule *offered = hello->rules[i];
    bool is_watch = offered->sort_case == GS_RULE(WATCH);
    if ((!is_watch && offered->sort_case != GS_RULE(BREAKPOINT)) || has_twin(target, offered)) continue;
    gs_rule_scope scope = scope_of_job(target, false);
    if (!*(is_watch ? offered->watch->target : offered->breakpoint->target))
      scope.target = scope.target_name = "";
    gs_rule *rule;
    gs_error why = {"the server is a new one, and takes no rules from a target with a token for targets"};
    if (!may_bring_rules ||
        gs_rules_put(target->hub, offered, &scope, NULL, (gs_rule_change){0}, &rule, &why) != GS_OK)
      gs_rule_note_unchecked(offered, target, why.message);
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
  for (size_t i = 0; (rule = gs_rule_at(target->hub, i)); i++) {
    if (GS_RULE_FIELD(rule, disabled) || rule->scope.is_from_target || !gs_rule_applies(rule, target))
      continue;
    *welcome->rules[welcome->n_rules++] = wire_for(rule, target);
    gs_rule_note_refusal(rule, target);
    if (ran_alone && rule->since > target->heard_at && !holds(hello, rule))
      gs_rule_note_unchecked(
          &rule->wire, target,
          "it was added while the target was cut off, which ran on without it until it was back");
  }
}

// ---- Keeping them

static void tick(gs_hub *hub, gs_rules *rules) {
  for (size_t i = rules->count; i--;) {
    gs_rule *rule = rules->items[i];
    if (rule->is_orphan)
      gs_rules_remove(hub, rules, &rules->items[i], NULL);
    else if (rule->changed)
      publish(hub, rule);
  }
}

void gs_rules_tick(gs_hub *hub) {
  gs_rules_rematch(hub);
  tick(hub, &hub->watches);
  tick(hub, &hub->breakpoints);
}

void gs_rules_collect(gs_hub *hub) {
  gs_rule *rule;
  for (size_t i = 0; (rule = gs_rule_at(hub, i)); i++) {
    if (!rule->is_saved)
      gs_persistence_put(hub, NULL, record_kind_of(rule), rule->id,
                         &GS_PB(stored_rule, .watch = rule->watch ? &rule->shown_watch : NULL,
                                .breakpoint = rule->watch ? NULL : &rule->shown_breakpoint,
                                .server_start = rule->server_start, .changed = rule->changed_s,
                                .owner = (char *)rule->scope.owner));
    rule->is_saved = rule->has_record = true;
  }
}

gs_status gs_rules_restore(gs_hub *hub, const gs_pb_stored_rule *stored, gs_error *err) {
  gs_pb_watch *watch = stored->watch;
  gs_pb_breakpoint *breakpoint = stored->breakpoint;
  if (!watch && !breakpoint) return gs_fail(err, GS_INVALID_ARGUMENT, "a rule is empty");
  gs_pb_rule given = watch ? GS_PB(rule, .sort_case = GS_RULE(WATCH), .watch = watch)
                           : GS_PB(rule, .sort_case = GS_RULE(BREAKPOINT), .breakpoint = breakpoint);
  gs_rule_scope scope =
      watch ? (gs_rule_scope){stored->owner, watch->target, watch->target_name, watch->from_target}
            : (gs_rule_scope){stored->owner, breakpoint->target, breakpoint->target_name, false};
  gs_rules *rules = watch ? &hub->watches : &hub->breakpoints;
  gs_rule *rule;
  if (!gs_vector_reserve(rules, 1)) return gs_out_of_memory(err);
  GS_TRY(gs_rule_create(&given, &scope, &rule, err));
  rules->items[rules->count++] = rule;
  GS_RULE_FIELD(rule, id) = rule->id = gs_rule_id(&given);
  if (watch) rule->shown_watch.hits = watch->hits;
  rule->server_start = stored->server_start;
  rule->changed_s = stored->changed;
  rule->is_saved = rule->has_record = hub->matches_are_stale = true;
  return GS_OK;
}

gs_rule_counts gs_hub_count_rules(const gs_hub *hub) {
  gs_rule_counts counts = {0};
  gs_rule *rule;
  for (size_t i = 0; (rule = gs_rule_at(hub, i)); i++)
    *(rule->watch ? &counts.watches : &counts.breakpoints) +=
        !GS_RULE_FIELD(rule, disabled) && !*rule->scope.target && !strcmp(rule->scope.owner, GS_ADMIN);
  return counts;
}

void gs_rules_free(gs_hub *hub) {
  gs_rule *rule;
  for (size_t i = 0; (rule = gs_rule_at(hub, i)); i++) gs_rule_destroy(rule);
  gs_vector_free(&hub->watches);
  gs_vector_free(&hub->breakpoints);
}
