#include "mindspore/rules.h"

#include <string.h>

#include "debug/match.h"

static void destroy(gs_ms_rule *rule) {
  gs_message_free(rule->message);
  gs_watch_destroy(rule->watch);
  gs_breakpoint_destroy(rule->breakpoint);
  gs_map_free(&rule->sites);
  gs_arena_free(&rule->site_arena);
  gs_map_free(&rule->tracks);
  gs_vector_free(&rule->taints);
  gs_arena_free(&rule->arena);
  free(rule);
}

gs_status gs_ms_rules_add(gs_ms_rules *rules, gs_parsed_rule parsed, gs_error *err) {
  gs_ms_rule *rule = malloc(sizeof *rule);
  if (!rule)
    return gs_watch_destroy(parsed.watch), gs_breakpoint_destroy(parsed.breakpoint), gs_out_of_memory(err);
  *rule = (gs_ms_rule){gs_message_clone(parsed.message, NULL), ++rules->changes, parsed.watch,
                       parsed.breakpoint, .is_new = true};
  if (!rule->message || !gs_vector_reserve(&rules->removed, rules->list.count + 1) ||
      !gs_vector_push(&rules->list, rule))
    return destroy(rule), gs_out_of_memory(err);
  if (rules->coverage) rules->coverage->watches += rule->watch != NULL;
  return GS_OK;
}

gs_status gs_ms_rules_add_local(gs_ms_rules *rules, const gs_pb_rule *message, gs_error *err) {
  gs_parsed_rule parsed;
  GS_TRY(gs_rule_parse(message, rules->refusals, rules->refusal_count, &parsed, err));
  return gs_ms_rules_add(rules, parsed, err);
}

void gs_ms_rules_remove(gs_ms_rules *rules, const gs_pb_rule *message) {
  for (size_t i = rules->list.count; i--;) {
    gs_ms_rule *rule = rules->list.items[i];
    if (rule->message->sort_case != message->sort_case || gs_rule_id(rule->message) != gs_rule_id(message))
      continue;
    rule->is_removed = true;
    rules->removed.items[rules->removed.count++] = rule;
    gs_vector_remove(&rules->list, i);
    rules->changes++;
  }
  if (!rules->are_in_use) gs_ms_rules_end_use(rules);
}

void gs_ms_rules_end_use(gs_ms_rules *rules) {
  rules->are_in_use = false;
  while (rules->removed.count) destroy(rules->removed.items[--rules->removed.count]);
}

void gs_ms_rules_free(gs_ms_rules *rules) {
  rules->changes += rules->list.count;
  GS_EACH (rule, rules->list) destroy(*rule);
  gs_vector_free(&rules->list);
  gs_vector_free(&rules->removed);
}

// ---- Sites

typedef struct gathering {
  gs_ms_rule *rule;
  const gs_ms_root *root;
  gs_ms_sites *sites;
  gs_map seen;  // a site's place in the list, plus 1
} gathering;

static bool add_site(void *context, gs_id node, gs_id value) {
  gathering *g = context;
  const gs_graph *graph = g->root->graph;
  if (g->root->addresses.items[value].is_constant) return true;
  gs_ms_site site = {g->rule, node, value,
                     .stage = gs_value_is_source(&graph->values.items[value]) ? GS_MS_USE : GS_MS_OUTPUT};
  if (node == GS_NONE) site.node = gs_ms_updater(graph, value), site.stage = GS_MS_UPDATE;
  uint64_t key = (uint64_t)value << 2 | site.stage;
  uintptr_t known = (uintptr_t)gs_map_get_id(&g->seen, key);
  if (!known) return gs_vector_push(g->sites, site) && gs_map_put_id(&g->seen, key, (void *)g->sites->count);
  g->sites->items[known - 1].node = GS_MIN(g->sites->items[known - 1].node, site.node);
  return true;
}

static bool add_outputs(void *context, gs_id node, gs_id none) {
  (void)none;
  GS_EACH (output, ((gathering *)context)->root->graph->nodes.items[node].outputs) {
    if (!add_site(context, node, *output)) return false;
  }
  return true;
}

static bool add_pinned(gathering *g, const gs_pb_pin *pin) {
  const gs_graph *graph = g->root->graph;
  gs_id id =
      *pin->root && strcmp(pin->root, graph->name) != 0 ? GS_NONE : gs_graph_find_value(graph, pin->tensor);
  if (id == GS_NONE) return true;
  const gs_value *value = &graph->values.items[id];
  if (value->update != GS_NONE) return add_site(g, GS_NONE, id);
  return add_site(g,
                  value->producer != GS_NONE ? value->producer
                  : value->consumers.count   ? value->consumers.items[0]
                                             : 0,
                  id);
}

// With no edges, nothing uses the inputs and parameters.
static bool add_unused(gathering *g) {
  const gs_graph *graph = g->root->graph;
  for (gs_id id = 0; !g->root->has_edges && graph->nodes.count && id < graph->values.count; id++) {
    const gs_value *value = &graph->values.items[id];
    if (gs_value_is_source(value) && gs_watch_applies(g->rule->watch, graph, NULL, value) &&
        !add_site(g, (gs_id)graph->nodes.count - 1, id))
      return false;
  }
  return true;
}

bool gs_ms_rule_sites(gs_ms_rule *rule, const gs_ms_root *root, gs_ms_sites *sites) {
  gathering g = {rule, root, sites, {0}};
  bool added = rule->watch ? gs_watch_each_site(rule->watch, root->graph, 0, add_site, &g) && add_unused(&g)
               : rule->breakpoint ? gs_breakpoint_each_node(rule->breakpoint, root->graph, 0, add_outputs, &g)
                                  : add_pinned(&g, rule->message->pin);
  gs_map_free(&g.seen);
  return added;
}

const gs_ms_site *gs_ms_rule_site(gs_ms_rule *rule, const gs_ms_root *root, uint64_t epoch, gs_id value) {
  if (rule->site_epoch != epoch) gs_map_free(&rule->sites), gs_arena_free(&rule->site_arena);
  rule->site_epoch = epoch;
  uint64_t base = (uint64_t)root->id << 32;
  gs_ms_sites sites = {0};
  if (!gs_map_get_id(&rule->sites, base | GS_NONE) && gs_map_put_id(&rule->sites, base | GS_NONE, rule))
    gs_ms_rule_sites(rule, root, &sites);
  GS_EACH (site, sites) {
    bool is_initial = site->stage == GS_MS_USE && root->graph->values.items[site->value].update != GS_NONE;
    gs_ms_site *copy = is_initial ? NULL : gs_arena_copy(&rule->site_arena, site, 1, sizeof *site);
    if (copy) gs_map_put_id(&rule->sites, base | site->value, copy);
  }
  gs_vector_free(&sites);
  return gs_map_get_id(&rule->sites, base | value);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_sites(const void *a, const void *b) {
  const gs_ms_site *x = a, *y = b;
  return 8 * ORDER(x->node, y->node) + 4 * ORDER(x->stage, y->stage) + 2 * ORDER(x->value, y->value) +
         ORDER(x->rule->serial, y->rule->serial);
}

void gs_ms_sites_sort(gs_ms_sites *sites) {
  if (sites->count) qsort(sites->items, sites->count, sizeof *sites->items, compare_sites);
}
