// The part of debug/match.h that answers people: what their names match, and what they may have meant.
#include <string.h>

#include "base/glob.h"
#include "base/text.h"
#include "debug/match.h"

typedef struct graphs {
  const gs_graph *const *items;
  size_t count;
} graphs;

typedef struct census {
  const gs_graph *graph;
  gs_map values, shared;  // a shared parameter counts once
  size_t count;
} census;

static bool count_tensor(void *context, gs_id node, gs_id id) {
  (void)node;
  census *c = context;
  const gs_value *value = &c->graph->values.items[id];
  bool kept =
      value->shared ? gs_map_put(&c->shared, value->name, c) : gs_map_put_id(&c->values, (uintptr_t)value, c);
  c->count += !kept;  // without memory it may count twice, but never seems to match nothing
  return true;
}

static bool count_node(void *context, gs_id node, gs_id none) {
  (void)node, (void)none;
  return ++((census *)context)->count;
}

static bool explain_root(graphs all, const char *glob, gs_error *warning) {
  char known[256] = "";
  GS_EACH (graph, all) {
    if (gs_glob_match(glob, (*graph)->name)) return false;
    gs_append_item(known, sizeof known, (*graph)->name);
  }
  gs_error_set(warning, "no root is named '%s'; the roots are %s", glob, known);
  return true;
}

static bool explain_op(graphs all, const char *glob, gs_error *warning) {
  gs_nearest nearest = {.wanted = glob};
  GS_EACH (graph, all)
    GS_EACH (node, (*graph)->nodes) {
      if (gs_glob_matches_op(glob, node->op)) return false;
      gs_nearest_offer(&nearest, node->op);
    }
  gs_error_set(warning, "no node has the operator '%s'%s", glob, gs_nearest_hint(&nearest));
  return true;
}

static bool explain_place(graphs all, const char *glob, bool tensors_too, gs_error *warning) {
  // What comes before the wildcards is what was most likely misspelt.
  char stem[256] = "", deeper[256] = "", anywhere[256] = "";
  size_t length = strcspn(glob, "*?");
  while (length && glob[length - 1] == '/') length--;
  gs_append(stem, sizeof stem, "%.*s", (int)length, glob);
  gs_append(deeper, sizeof deeper, "%s/**", stem);
  gs_append(anywhere, sizeof anywhere, "**%s**", glob + strspn(glob, "*"));
  if (gs_ends_with(anywhere, "***")) anywhere[strlen(anywhere) - 1] = '\0';
  gs_nearest nearest = {.wanted = stem};
  const char *wider = NULL;
  GS_EACH (graph, all) {
    GS_EACH (node, (*graph)->nodes) {
      if (gs_glob_matches_node(glob, node)) return false;
      if (gs_glob_matches_node(deeper, node)) wider = deeper;
      if (!wider && !gs_glob_is_literal(glob) && gs_glob_matches_node(anywhere, node)) wider = anywhere;
      gs_nearest_offer(&nearest, node->name);
      gs_nearest_offer(&nearest, node->scope);
    }
    for (size_t i = 0; tensors_too && i < (*graph)->values.count; i++) {
      if (gs_glob_match(glob, (*graph)->values.items[i].name)) return false;
      gs_nearest_offer(&nearest, (*graph)->values.items[i].name);
    }
  }
  if (wider) nearest.best = wider;
  gs_error_set(warning, "no node%s is named '%s'%s", tensors_too ? ", scope or tensor" : " or scope", glob,
               gs_nearest_hint(&nearest));
  return true;
}

static void explain_watch(const gs_watch *watch, graphs all, gs_error *warning) {
  GS_EACH (root, watch->roots)
    if (explain_root(all, *root, warning)) return;
  GS_EACH (op, watch->ops)
    if (explain_op(all, *op, warning)) return;
  GS_EACH (glob, watch->globs)
    if (explain_place(all, *glob, true, warning)) return;
  bool change = gs_watch_asks_change(watch);
  gs_error_set(warning, change ? "'change' needs a parameter that is updated, and none fits"
                               : "no tensor fits all its clauses");
}

size_t gs_watch_count_matches(const gs_watch *watch, const gs_graph *const *items, size_t graph_count,
                              gs_error *out_warning) {
  graphs all = {items, graph_count};
  census c = {0};
  GS_EACH (graph, all) gs_watch_each_site(watch, c.graph = *graph, 0, count_tensor, &c);
  c.count += c.values.count + c.shared.count;
  gs_map_free(&c.values);
  gs_map_free(&c.shared);
  out_warning->message[0] = '\0';
  if (c.count || !graph_count) return c.count;
  explain_watch(watch, all, out_warning);
  gs_error_prefix(out_warning, "the watch '%s' matches nothing", watch->text);
  return 0;
}

size_t gs_breakpoint_count_matches(const gs_breakpoint *breakpoint, const gs_graph *const *items,
                                   size_t graph_count, gs_error *out_warning) {
  graphs all = {items, graph_count};
  census c = {0};
  GS_EACH (graph, all) gs_breakpoint_each_node(breakpoint, *graph, 0, count_node, &c);
  out_warning->message[0] = '\0';
  if (c.count || !graph_count) return c.count;
  if (!(*breakpoint->root && explain_root(all, breakpoint->root, out_warning)) &&
      !explain_place(all, breakpoint->glob, false, out_warning))
    gs_error_set(out_warning, "root '%s' has no such node", breakpoint->root);
  gs_error_prefix(out_warning, "the breakpoint '%s' matches nothing", breakpoint->glob);
  return 0;
}

// A root's name and a tensor's may both hold colons, so each root is tried as the prefix.
static const char *unqualified(const gs_graph *graph, const char *name) {
  size_t length = strlen(graph->name);
  return !strncmp(name, graph->name, length) && name[length] == ':' ? name + length + 1 : name;
}

static gs_status no_such_tensor(graphs all, const char *root, const char *name, gs_error *err) {
  if (!all.count) return gs_fail(err, GS_NOT_FOUND, "there is no root yet, and so no tensor '%s'", name);
  if (*root && explain_root(all, root, err)) return GS_NOT_FOUND;
  GS_EACH (graph, all) {
    const char *bare = unqualified(*graph, name);
    if (bare != name && !*root) return no_such_tensor(all, (*graph)->name, bare, err);
  }
  gs_nearest nearest = {.wanted = name};
  GS_EACH (graph, all) {
    if (*root && strcmp(root, (*graph)->name) != 0) continue;
    gs_id id = gs_graph_find_node(*graph, name);
    GS_EACH (node, (*graph)->nodes)
      if (*name && !strcmp(node->scope, name)) id = (gs_id)(node - (*graph)->nodes.items);
    gs_ids outputs = id == GS_NONE ? (gs_ids){0} : (*graph)->nodes.items[id].outputs;
    if (outputs.count && outputs.items[0] != GS_NONE)
      return gs_fail(err, GS_NOT_FOUND, "'%s' is a %s, not a tensor; its output is '%s'", name,
                     gs_graph_has_scope(*graph, name) ? "scope" : "node",
                     (*graph)->values.items[outputs.items[0]].name);
    GS_EACH (value, (*graph)->values) gs_nearest_offer(&nearest, value->name);
  }
  return gs_fail(err, GS_NOT_FOUND, "no tensor%s%s is named '%s'%s", *root ? " of " : "", root, name,
                 gs_nearest_hint(&nearest));
}

gs_status gs_find_tensor(const gs_graph *const *items, size_t graph_count, const char *root, const char *name,
                         size_t *out_graph_index, gs_id *out_value, gs_error *err) {
  for (int qualified = 0; qualified < 2; qualified++) {
    char choices[512] = "";
    size_t found = 0, shared = 0;
    for (size_t i = 0; i < graph_count; i++) {
      if (*root && strcmp(root, items[i]->name) != 0) continue;
      const char *bare = qualified ? unqualified(items[i], name) : name;
      gs_id id = gs_graph_find_value(items[i], bare);
      if (id == GS_NONE) continue;
      if (!found++) *out_graph_index = i, *out_value = id;
      shared += items[i]->values.items[id].shared;
      gs_append(choices, sizeof choices, "%s%s:%s", *choices ? ", " : "", items[i]->name, bare);
    }
    if (found > 1 && shared < found)
      return gs_fail(err, GS_INVALID_ARGUMENT, "several roots have a '%s'; choose one of %s", name, choices);
    if (found) return GS_OK;
  }
  return no_such_tensor((graphs){items, graph_count}, root, name, err);
}
