#include <inttypes.h>

#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"

static void report(const gs_invocation *call, const gs_pb_breakpoint *b) {
  if (call->json) {
    gs_emit("break", "s:I s:s s:s s:I s:s s:b s:I s:s* s:s s:s*", "id", GS_JSON_INT(b->id), "text", b->text,
            "condition", b->condition, "ignore", GS_JSON_INT(b->ignore), "root", b->root, "enabled",
            !b->disabled, "matches", GS_JSON_INT(b->matches), "warning", *b->warning ? b->warning : NULL,
            "owner", b->owner, "target", *b->target ? b->target_name : NULL);
    return;
  }
  gs_put(GS_PLAIN, "Breakpoint %" PRIu64 ": ", b->id);
  gs_put(GS_BOLD, "%s", b->text);
  if (*b->root) gs_put(GS_PLAIN, " in root %s", b->root);
  if (*b->condition) gs_put(GS_PLAIN, " if %s", b->condition);
  if (b->ignore) gs_put(GS_PLAIN, ", passed over %s", gs_amount(b->ignore, "time").text);
  if (*b->target) gs_put(GS_PLAIN, ", only in %s", b->target_name);
  if (b->disabled || b->matches)
    gs_put(GS_FAINT, "  (%s)", b->disabled ? "disabled" : gs_amount(b->matches, "node").text);
  gs_newline();
}

static gs_status run_add(gs_invocation *call, gs_error *err) {
  int64_t ignore = 0;
  GS_TRY(gs_flag_integer(call, "ignore", 0, INT64_MAX, &ignore, err));
  gs_pb_breakpoint *added,
      request = GS_PB(breakpoint, .text = (char *)call->operands.items[0], .ignore = (uint64_t)ignore,
                      .condition = gs_flag_text(call, "if", ""), .root = gs_flag_text(call, "root", ""),
                      .confirm = true, .target = gs_scope_flag(call));
  GS_TRY(gs_ask(call, "AddBreakpoint", &request, &added, err));
  report(call, added);
  if (*added->warning) gs_warn("%s", added->warning);
  return GS_OK;
}

static gs_status run_list(gs_invocation *call, gs_error *err) {
  gs_pb_rule_list *list;
  GS_TRY(gs_ask_for_rules(call, &list, err));
  for (size_t i = 0; i < list->n_breakpoints; i++) {
    report(call, list->breakpoints[i]);
    if (!call->json && *list->breakpoints[i]->warning)
      gs_line(GS_WARNING, "  %s", list->breakpoints[i]->warning);
  }
  if (!call->json && !list->n_breakpoints) gs_line(GS_FAINT, "No breakpoints.");
  return GS_OK;
}

static gs_status run_rm(gs_invocation *call, gs_error *err) {
  return gs_ask_to_remove(call, "RemoveBreakpoint", "breakpoint", err);
}

static const gs_flag add_flags[] = {
    {"if", "CONDITION", "stop only if this holds of the position, or of one of the node's inputs"},
    {"ignore", "N", "pass over it N times first"},
    {"root", "ROOT", "only in this root"},
    {0},
};

const gs_command gs_command_break_add = {
    .name = "break add",
    .operands = "NODE-GLOB",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "stop before the nodes whose name or scope matches",
    .example = "break add 'encoder/**/Softmax' --if 'step >= 100'",
    .flags = {add_flags, gs_scope_flags},
    .run = run_add,
};

const gs_command gs_command_break_list = {
    .name = "break list",
    .summary = "list the breakpoints",
    .example = "break list",
    .flags = {gs_scope_flags},
    .run = run_list,
};

const gs_command gs_command_break_rm = {
    .name = "break rm",
    .operands = "ID...",
    .least_operands = 1,
    .most_operands = GS_ANY_NUMBER,
    .summary = "remove breakpoints",
    .example = "break rm 1",
    .flags = {gs_server_flags},
    .run = run_rm,
};
