#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "debug/presets.h"

static void emit(const gs_pb_watch *w) {
  gs_emit("watch", "s:I s:s s:b s:I s:I s:s* s:s s:s* s:b", "id", GS_JSON_INT(w->id), "text", w->text,
          "enabled", !w->disabled, "matches", GS_JSON_INT(w->matches), "hits", GS_JSON_INT(w->hits),
          "warning", *w->warning ? w->warning : NULL, "owner", w->owner, "target",
          *w->target ? w->target_name : NULL, "from_target", w->from_target);
}

static gs_status put(gs_invocation *call, const char *method, gs_pb_watch *request, uint64_t *out_id,
                     gs_error *err) {
  gs_pb_watch *watch;
  request->confirm = true;
  GS_TRY(gs_ask(call, method, request, &watch, err));
  *out_id = watch->id;
  if (call->json) {
    emit(watch);
  } else {
    gs_put(GS_PLAIN, "Watch %" PRIu64 ": ", watch->id);
    gs_put(GS_BOLD, "%s", watch->text);
    if (*watch->target) gs_put(GS_PLAIN, ", only in %s", watch->target_name);
    if (watch->disabled || watch->matches)
      gs_put(GS_FAINT, "  (%s)", watch->disabled ? "disabled" : gs_amount(watch->matches, "tensor").text);
    gs_newline();
  }
  if (*watch->warning) gs_warn("%s", watch->warning);
  return GS_OK;
}

static gs_status recheck(gs_invocation *call, uint64_t id, gs_error *err) {
  gs_pb_hit_list *list;
  GS_TRY(gs_ask(call, "Recheck", &GS_PB(recheck_request, .target = gs_target_flag(call), .watch_id = id),
                &list, err));
  for (size_t i = 0; i < list->n_hits; i++) gs_report_hit(call, list->hits[i]);
  if (list->more) gs_note(GS_FAINT, "note", "'graphstep hits' has the rest");
  gs_report_unchecked(call, list->unchecked, list->n_unchecked);
  if (!list->n_hits && !call->json)
    gs_line(list->n_unchecked ? GS_PLAIN : GS_GOOD, "No new hit in this run so far.");
  return GS_OK;
}

static gs_status add(gs_invocation *call, const char *text, gs_error *err) {
  uint64_t id;
  GS_TRY(put(call, "AddWatch", &GS_PB(watch, .text = (char *)text, .target = gs_scope_flag(call)), &id, err));
  if (!gs_flag_given(call, "now")) return GS_OK;
  gs_status status = recheck(call, id, err);
  if (status != GS_OK) gs_error_prefix(err, "the watch was added, but not checked");
  return status;
}

// `scope` is what follows the preset's own text, such as "on encoder/**".
static gs_status add_preset(gs_invocation *call, const char *name, const char *scope, gs_error *err) {
  gs_nearest nearest = {.wanted = name};
  gs_nearest_offer(&nearest, "recommended");
  bool found = false;
  for (const gs_preset *preset = gs_presets; preset < gs_presets + gs_preset_count; preset++) {
    gs_nearest_offer(&nearest, preset->name);
    if (strcmp(name, preset->name) != 0 && !(preset->recommended && !strcmp(name, "recommended"))) continue;
    const char *text = gs_arena_format(&call->arena, "%s%s%s", preset->text, *scope ? " " : "", scope);
    GS_TRY(text ? add(call, text, err) : gs_out_of_memory(err));
    found = true;
  }
  return found ? GS_OK
               : gs_fail(err, GS_NOT_FOUND, "there is no preset '%s'%s", name, gs_nearest_hint(&nearest));
}

static gs_status run_add(gs_invocation *call, gs_error *err) {
  char *text;
  gs_strings presets;
  GS_TRY(gs_operands_join(call, 0, &text, err));
  GS_TRY(gs_flag_list(call, "preset", &presets, err));
  if (!presets.count)
    return call->operands.count ? add(call, text, err)
                                : gs_usage(call, err, "'watch add' needs WATCH or --preset");
  GS_EACH (name, presets) GS_TRY(add_preset(call, *name, text, err));
  return GS_OK;
}

static gs_status run_list(gs_invocation *call, gs_error *err) {
  gs_pb_rule_list *list;
  GS_TRY(gs_ask_for_rules(call, &list, err));
  gs_table table = {0};
  if (!call->json)
    gs_headings(&table, list->n_watches ? "ID|WATCH|TENSORS|HITS|OWNER|TARGET" : "No watches.");
  for (size_t i = 0; i < list->n_watches; i++) {
    const gs_pb_watch *watch = list->watches[i];
    if (call->json) {
      emit(watch);
      continue;
    }
    gs_cell(&table, GS_PLAIN, "%" PRIu64, watch->id);
    gs_cell(&table, watch->disabled ? GS_FAINT : GS_BOLD, "%s", watch->text);
    gs_cell(&table, GS_PLAIN, "%s", gs_amount(watch->matches, "").text);
    gs_cell(&table, watch->hits ? GS_ALARM : GS_PLAIN, "%s", gs_amount(watch->hits, "").text);
    gs_cell(&table, GS_PLAIN, "%s", watch->owner);
    gs_cell(&table, GS_PLAIN, "%s%s", *watch->target ? watch->target_name : "all",
            watch->from_target ? " (its own)" : "");
    gs_cell(&table, GS_WARNING, "%s", watch->disabled ? "disabled" : watch->warning);
    gs_end_row(&table);
  }
  gs_table_print(&table);
  return GS_OK;
}

static gs_status run_rm(gs_invocation *call, gs_error *err) {
  return gs_ask_to_remove(call, "RemoveWatch", "watch", err);
}

// The watch that the first operand names.
static gs_status fetch(gs_invocation *call, gs_pb_watch **out_watch, gs_error *err) {
  uint64_t id;
  gs_pb_rule_list *list;
  GS_TRY(gs_operand_id(call, 0, &id, err));
  GS_TRY(gs_ask_for_rules(call, &list, err));
  for (size_t i = 0; i < list->n_watches; i++)
    if ((*out_watch = list->watches[i])->id == id) return GS_OK;
  return gs_fail(err, GS_NOT_FOUND, "there is no watch %" PRIu64 " on %s", id,
                 call->target_name ? call->target_name : "your targets");
}

static gs_status run_update(gs_invocation *call, gs_error *err) {
  gs_pb_watch *watch;
  GS_TRY(fetch(call, &watch, err));
  if (call->command == &gs_command_watch_edit)
    GS_TRY(gs_operands_join(call, 1, &watch->text, err));
  else
    watch->disabled = call->command == &gs_command_watch_disable;
  return put(call, "UpdateWatch", watch, &watch->id, err);
}

static gs_status run_recheck(gs_invocation *call, gs_error *err) {
  uint64_t id = 0;
  if (call->operands.count) GS_TRY(gs_operand_id(call, 0, &id, err));
  return recheck(call, id, err);
}

static gs_status run_presets(gs_invocation *call, gs_error *err) {
  (void)err;
  for (const gs_preset *p = gs_presets; p < gs_presets + gs_preset_count; p++) {
    if (call->json) {
      gs_emit("preset", "s:s s:s s:s s:s s:b", "name", p->name, "title", p->title, "text", p->text, "advice",
              p->advice, "recommended", p->recommended);
      continue;
    }
    gs_put(GS_NAME, "%-24s ", p->name);
    gs_put(GS_BOLD, "%s", p->text);
    gs_line(GS_GOOD, "%s", p->recommended ? "  (recommended)" : "");
    gs_line(GS_FAINT, "  %s", p->advice);
  }
  return GS_OK;
}

static const gs_flag add_flags[] = {
    {"preset", "NAME", "add a ready-made watch, or all the 'recommended' ones; WATCH may then narrow it"},
    {"now", NULL, "also check what the stopped target's run has computed so far"},
    {0},
};

const gs_command gs_command_watch_add = {
    .name = "watch add",
    .operands = "WATCH",
    .most_operands = GS_ANY_NUMBER,
    .summary = "add a watchpoint: CONDITION [on GLOB] [op A,B] [kind K] [root R]",
    .example = "watch add 'absmax > 65504 on encoder/** op MatMul'",
    .flags = {add_flags, gs_scope_flags},
    .run = run_add,
};

const gs_command gs_command_watch_list = {
    .name = "watch list",
    .summary = "list the watchpoints",
    .example = "watch list",
    .flags = {gs_scope_flags},
    .run = run_list,
};

const gs_command gs_command_watch_rm = {
    .name = "watch rm",
    .operands = "ID...",
    .least_operands = 1,
    .most_operands = GS_ANY_NUMBER,
    .summary = "remove watchpoints",
    .example = "watch rm 1",
    .flags = {gs_server_flags},
    .run = run_rm,
};

const gs_command gs_command_watch_enable = {
    .name = "watch enable",
    .operands = "ID",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "turn a watchpoint on again",
    .example = "watch enable 1",
    .flags = {gs_scope_flags},
    .run = run_update,
};

const gs_command gs_command_watch_disable = {
    .name = "watch disable",
    .operands = "ID",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "turn a watchpoint off, but keep it",
    .example = "watch disable 1",
    .flags = {gs_scope_flags},
    .run = run_update,
};

const gs_command gs_command_watch_edit = {
    .name = "watch edit",
    .operands = "ID WATCH",
    .least_operands = 2,
    .most_operands = GS_ANY_NUMBER,
    .summary = "change a watchpoint's text",
    .example = "watch edit 1 'absmax > 1000'",
    .flags = {gs_scope_flags},
    .run = run_update,
};

const gs_command gs_command_watch_recheck = {
    .name = "watch recheck",
    .operands = "[ID]",
    .most_operands = 1,
    .summary = "check watchpoints against the stopped run so far",
    .example = "watch recheck",
    .flags = {gs_target_flags},
    .run = run_recheck,
};

const gs_command gs_command_watch_presets = {
    .name = "watch presets",
    .summary = "list the ready-made watches",
    .example = "watch presets",
    .flags = {gs_server_flags},
    .run = run_presets,
};
