// Lists and searches a target's nodes.
#include <string.h>

#include "base/glob.h"
#include "base/text.h"
#include "cmd/client/graphs.h"
#include "cmd/client/node.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "debug/match.h"
#include "rpc/event_message.h"
#include "rpc/graph_message.h"

enum { DEFAULT_LIMIT = 200 };

typedef struct browser {
  gs_invocation *call;
  gs_pb_target *target;
  gs_graphs graphs;
} browser;

static gs_phrase source_of(const gs_node *node, size_t index) {
  if (index >= node->source.count) return (gs_phrase){""};
  gs_pb_source_line line = gs_source_line_encode(&node->source.items[index]);
  return gs_phrase_source(&line);
}

// "model.py:12" must not match line 120.
static bool source_matches(const gs_node *node, const char *wanted) {
  for (size_t i = 0; i < node->source.count; i++) {
    const gs_source_line *line = &node->source.items[i];
    if (gs_ends_with(source_of(node, i).text, wanted) || strcasestr(line->file, wanted) ||
        strcasestr(line->text, wanted))
      return true;
  }
  return false;
}

static bool is_listed(const gs_invocation *call, const gs_node *node) {
  const char *op = gs_flag_text(call, "op", NULL), *source = gs_flag_text(call, "source", NULL);
  if ((op && strcasecmp(node->op, op) != 0) || (source && !source_matches(node, source))) return false;
  if (!call->operands.count) return true;
  const char *wanted = call->operands.items[0];
  if (!gs_glob_is_literal(wanted)) return gs_glob_matches_node(wanted, node);
  return strcasestr(node->name, wanted) || strcasestr(node->scope, wanted) || !strcasecmp(node->op, wanted) ||
         source_matches(node, wanted);
}

static void add_row(gs_table *table, const gs_graph *graph, const gs_node *node) {
  gs_id output = node->outputs.count ? node->outputs.items[0] : GS_NONE;
  gs_cell(table, GS_PLAIN, "%s", graph->name);
  gs_cell(table, GS_NAME, "%s", node->name);
  gs_cell(table, GS_BOLD, "%s", node->op);
  gs_cell(table, GS_PLAIN, "%s%s", output == GS_NONE ? "" : graph->values.items[output].name,
          node->outputs.count > 1 ? ", ..." : "");
  gs_cell(table, GS_FAINT, "%s", source_of(node, 0).text);
  gs_end_row(table);
}

static gs_status list_nodes(browser *b, gs_error *err) {
  int64_t limit = b->call->json ? INT64_MAX : DEFAULT_LIMIT, found = 0;
  GS_TRY(gs_flag_integer(b->call, "limit", 1, INT64_MAX, &limit, err));
  gs_table table = {0};
  GS_EACH (graph, b->graphs) {
    GS_EACH (node, (*graph)->nodes) {
      if (!is_listed(b->call, node) || found++ >= limit) continue;
      if (b->call->json) {
        gs_json_print(gs_json_node(*graph, node));
        continue;
      }
      if (found == 1) gs_headings(&table, "ROOT|NODE|OPERATOR|OUTPUT|SOURCE");
      add_row(&table, *graph, node);
    }
  }
  gs_table_print(&table);
  if (!found && !b->call->json) gs_line(GS_FAINT, "No node matches.");
  if (found > limit)
    gs_note(GS_FAINT, "note", "%s not shown; search, or raise --limit",
            gs_amount((uint64_t)(found - limit), "more node").text);
  return GS_OK;
}

static gs_status describe_node(browser *b, const char *name, gs_error *err) {
  gs_nearest nearest = {.wanted = name};
  bool found = false;
  GS_EACH (graph, b->graphs) {
    gs_id id = gs_graph_find_node(*graph, name);
    if (id == GS_NONE) {
      GS_EACH (node, (*graph)->nodes) gs_nearest_offer(&nearest, node->name);
      continue;
    }
    GS_TRY(gs_report_node(b->call, b->target, *graph, &(*graph)->nodes.items[id], err));
    found = true;
  }
  return found ? GS_OK
               : gs_fail(err, GS_NOT_FOUND, "no node is named '%s'%s", name, gs_nearest_hint(&nearest));
}

static gs_status browse(browser *b, gs_error *err) {
  GS_TRY(gs_ask(b->call, "GetTarget", &GS_PB(target_request, .target = gs_target_flag(b->call)), &b->target,
                err));
  char *root = gs_flag_text(b->call, "root", NULL), *node = gs_flag_text(b->call, "node", NULL);
  if (node) node = gs_strip_root(b->target, node, &root);
  GS_TRY(gs_fetch_graphs(b->call, b->target, root, &b->graphs, err));
  return node ? describe_node(b, node, err) : list_nodes(b, err);
}

static gs_status run(gs_invocation *call, gs_error *err) {
  browser b = {.call = call};
  gs_status status = browse(&b, err);
  gs_graphs_free(&b.graphs);
  return status;
}

static const gs_flag flags[] = {
    {"node", "NODE", "show one node's attributes, tensors, backend and source lines"},
    {"op", "OPERATOR", "only nodes of this operator"},
    {"source", "FILE[:LINE]", "only nodes that come from this file or line"},
    {"root", "ROOT", "only this root"},
    {"limit", "N", "list at most N nodes (default: 200, or all with --json)"},
    {0},
};

const gs_command gs_command_graph = {
    .name = "graph",
    .operands = "[TEXT]",
    .most_operands = 1,
    .summary = "list nodes, or search them by name, glob, operator or source line",
    .example = "graph attention --op Softmax",
    .flags = {flags, gs_target_flags},
    .run = run,
};
