#include "debug/match.h"

#include <stdio.h>
#include <string.h>

#include "base/glob.h"
#include "base/text.h"
#include "graph/traits.h"

static const char *unrooted(const char *path) { return path + (*path == '/'); }

static bool matches_path(const char *glob, const char *path) {
  return gs_glob_match(unrooted(glob), unrooted(path)) || (*path == '/' && gs_glob_match(glob, path));
}

bool gs_glob_matches_node(const char *glob, const gs_node *node) {
  if (matches_path(glob, node->name)) return true;
  if (!*node->scope) return false;
  if (matches_path(glob, node->scope)) return true;
  char folder[1100];
  size_t length = strlen(node->scope);
  if (length + 2 > sizeof folder || !(gs_ends_with(glob, "/*") || gs_ends_with(glob, "/**"))) return false;
  memcpy(mempcpy(folder, node->scope, length), "/", 2);
  return matches_path(glob, folder);
}

static bool admits(const gs_names *globs, const char *name) {
  GS_EACH (glob, *globs)
    if (gs_glob_match(*glob, name)) return true;
  return !globs->count;
}

// PyTorch's and MindSpore's operators also answer to ONNX's spelling, so that a watch serves for all.
bool gs_glob_matches_op(const char *glob, const char *op) {
  return gs_glob_match(glob, op) || gs_op_is_alias(op, glob);
}

static bool admits_op(const gs_names *globs, const gs_node *node) {
  GS_EACH (glob, *globs)
    if (node && gs_glob_matches_op(*glob, node->op)) return true;
  return !globs->count;
}

bool gs_value_is_loss(const gs_node *maker, const gs_value *value) {
  if (!maker || value->kind != GS_ACTIVATION) return false;
  return strcmp(maker->domain, "torch") ? strcasestr(value->name, "loss") && !strchr(value->name, '/')
                                        : !strcmp(maker->op, "Loss");
}

static bool admits_place(const gs_watch *watch, const gs_node *node, const gs_value *value) {
  if (gs_watch_is_on_losses(watch)) return gs_value_is_loss(node, value);
  GS_EACH (glob, watch->globs) {
    if (matches_path(*glob, value->name) || (node && gs_glob_matches_node(*glob, node))) return true;
  }
  return !watch->globs.count;
}

bool gs_watch_applies(const gs_watch *watch, const gs_graph *graph, const gs_node *node,
                      const gs_value *value) {
  bool is_of_kind =
      value->is_temporary ? watch->kinds == (1u << GS_KIND_LIMIT) - 1 : watch->kinds >> value->kind & 1;
  return is_of_kind && admits(&watch->roots, graph->name) && admits_op(&watch->ops, node) &&
         admits_place(watch, node, value);
}

// Whether the condition can hold with `change` unknown.
static bool can_be(const gs_expression *e, bool wanted) {
  if (e->form == GS_TEST) return e->test->quantity != GS_QUANTITY_CHANGE;
  if (e->form == GS_NOT) return can_be(e->left, !wanted);
  bool left = can_be(e->left, wanted), right = can_be(e->right, wanted);
  return (e->form == GS_AND) == wanted ? left && right : left || right;
}

static bool needs_an_update(const gs_watch *watch) { return !can_be(watch->condition.root, true); }

typedef struct search {
  const gs_watch *watch;
  const gs_graph *graph;
  gs_id first_node;
  bool (*visit)(void *context, gs_id node, gs_id value);
  void *context;
} search;

static bool offer(const search *s, gs_id node, gs_id value, bool as_source) {
  if (value == GS_NONE || node == GS_NONE || node < s->first_node) return true;
  const gs_value *v = &s->graph->values.items[value];
  return gs_value_is_source(v) != as_source ||
         !gs_watch_applies(s->watch, s->graph, &s->graph->nodes.items[node], v) ||
         s->visit(s->context, node, value);
}

static bool offer_node(const search *s, gs_id id) {
  const gs_node *node = &s->graph->nodes.items[id];
  GS_EACH (input, node->inputs)
    if (!offer(s, id, *input, true)) return false;
  GS_EACH (output, node->outputs)
    if (!offer(s, id, *output, false)) return false;
  return true;
}

bool gs_watch_applies_to_update(const gs_watch *watch, const gs_graph *graph, gs_id parameter) {
  const gs_value *value = &graph->values.items[parameter];
  gs_id maker = graph->values.items[value->update].producer;
  GS_EACH (user, value->consumers)
    if (gs_watch_applies(watch, graph, &graph->nodes.items[*user], value)) return true;
  return gs_watch_applies(watch, graph, maker == GS_NONE ? NULL : &graph->nodes.items[maker], value);
}

// A plain name, with or without its leading '/', can be looked up in place of a search.
typedef struct spellings {
  gs_id nodes[2], values[2];
} spellings;

static bool look_up(const gs_graph *graph, const char *glob, spellings *out) {
  char rooted[GS_MAX_WATCH_BYTES + 2];
  if (graph->grows || !gs_glob_is_literal(glob) || gs_graph_has_scope(graph, unrooted(glob))) return false;
  snprintf(rooted, sizeof rooted, "/%s", unrooted(glob));
  for (size_t i = 0; i < 2; i++) {
    out->nodes[i] = gs_graph_find_node(graph, rooted + i);
    out->values[i] = gs_graph_find_value(graph, rooted + i);
  }
  return true;
}

static bool offer_named(const search *s, const spellings *named) {
  for (size_t i = 0; i < 2; i++) {
    if (named->nodes[i] != GS_NONE && !offer_node(s, named->nodes[i])) return false;
    if (named->values[i] == GS_NONE) continue;
    const gs_value *value = &s->graph->values.items[named->values[i]];
    if (!offer(s, value->producer, named->values[i], false)) return false;
    GS_EACH (user, value->consumers)
      if (!offer(s, *user, named->values[i], true)) return false;
  }
  return true;
}

bool gs_watch_each_site(const gs_watch *watch, const gs_graph *graph, gs_id first_node,
                        bool (*visit)(void *context, gs_id node, gs_id value), void *context) {
  if (!admits(&watch->roots, graph->name)) return true;
  search s = {watch, graph, first_node, visit, context};
  bool at_nodes = !needs_an_update(watch),
       at_updates = (!first_node || first_node == graph->nodes.count) && watch->kinds >> GS_PARAMETER & 1;
  spellings named;
  if (at_nodes && !first_node && watch->globs.count == 1 && look_up(graph, watch->globs.items[0], &named)) {
    if (!offer_named(&s, &named)) return false;
  } else {
    for (gs_id node = first_node; at_nodes && node < graph->nodes.count; node++)
      if (!offer_node(&s, node)) return false;
  }
  if (at_updates)
    GS_EACH (value, graph->updated)
      if (gs_watch_applies_to_update(watch, graph, *value) && !visit(context, GS_NONE, *value)) return false;
  return true;
}

bool gs_breakpoint_each_node(const gs_breakpoint *breakpoint, const gs_graph *graph, gs_id first_node,
                             bool (*visit)(void *context, gs_id node, gs_id none), void *context) {
  if (*breakpoint->root && !gs_glob_match(breakpoint->root, graph->name)) return true;
  spellings named;
  if (look_up(graph, breakpoint->glob, &named)) {
    for (size_t i = 0; i < 2; i++)
      if (named.nodes[i] != GS_NONE && named.nodes[i] >= first_node &&
          !visit(context, named.nodes[i], GS_NONE))
        return false;
    return true;
  }
  for (gs_id id = first_node; id < graph->nodes.count; id++) {
    const gs_node *node = &graph->nodes.items[id];
    // A name such as "Add[0]*" can be given as it is.
    if ((gs_glob_matches_node(breakpoint->glob, node) || !strcmp(breakpoint->glob, node->name)) &&
        !visit(context, id, GS_NONE))
      return false;
  }
  return true;
}
