#include <string.h>

#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "hub/access.h"
#include "rpc/address.h"

static void emit(const char *event, const gs_pb_token *token) {
  gs_emit(event, "s:s s:s* s:s s:s s:o*", "role", token->role, "token", *token->text ? token->text : NULL,
          "id", token->id, "user", token->user, "issued", token->issued ? json_real(token->issued) : NULL);
}

static void show_new(const gs_invocation *call, const gs_pb_token *token) {
  if (call->json)
    emit("token", token);
  else
    gs_line(GS_PLAIN, "%s", token->text);
  if (*token->warning) gs_warn("%s", token->warning);
}

// The server's own token can make these before the server runs. `err` says why it could not be asked.
static gs_status issue_alone(const gs_invocation *call, gs_caller_role role, gs_error *err) {
  gs_address server;
  gs_token own, issued;
  gs_caller holder;
  GS_TRY(gs_address_parse(gs_without_tls_scheme(gs_server_flag(call)), &server, err));
  GS_TRY(gs_token_find(server.port, &own, err));
  if (!*own.text || gs_access_issue(&own, role, GS_ADMIN, &issued, &(gs_error){0}) != GS_OK ||
      !gs_access_identify(&own, issued.text, &holder))
    return GS_UNAVAILABLE;
  show_new(call, &GS_PB(token, .id = holder.token_id, .role = (char *)gs_role_names[role],
                        .user = holder.user, .text = issued.text, .warning = ""));
  return GS_OK;
}

static gs_status run_issue(gs_invocation *call, gs_error *err) {
  gs_caller_role role = call->command == &gs_command_token_user     ? GS_ROLE_USER
                        : call->command == &gs_command_token_target ? GS_ROLE_TARGET
                                                                    : GS_ROLE_READ_ONLY;
  gs_pb_token *token, request = GS_PB(token, .role = (char *)gs_role_names[role],
                                      .user = call->operands.count ? (char *)call->operands.items[0] : "");
  gs_status status = gs_ask(call, "IssueToken", &request, &token, err);
  if (status == GS_UNAVAILABLE && role != GS_ROLE_USER) return issue_alone(call, role, err);
  if (status == GS_OK) show_new(call, token);
  return status;
}

static gs_status run_list(gs_invocation *call, gs_error *err) {
  gs_pb_token_list *list;
  GS_TRY(gs_ask(call, "ListTokens", &GS_PB(empty, ), &list, err));
  gs_table table = {0};
  if (!call->json) gs_headings(&table, list->n_tokens ? "ID|ROLE|USER|ISSUED" : "No tokens.");
  for (size_t i = 0; i < list->n_tokens; i++) {
    const gs_pb_token *token = list->tokens[i];
    if (call->json) {
      emit("token", token);
      continue;
    }
    gs_cell(&table, GS_BOLD, "%s", token->id);
    gs_cell(&table, GS_PLAIN, "%s", token->role);
    gs_cell(&table, GS_NAME, "%s", token->user);
    gs_cell(&table, GS_PLAIN, "%s", gs_phrase_time(token->issued).text);
    gs_end_row(&table);
  }
  gs_table_print(&table);
  return GS_OK;
}

static gs_status run_withdraw(gs_invocation *call, gs_error *err) {
  gs_pb_token_list *list;
  GS_TRY(gs_ask(call, "WithdrawTokens", &GS_PB(withdraw_request, .which = (char *)call->operands.items[0]),
                &list, err));
  for (size_t i = 0; i < list->n_tokens; i++) {
    const gs_pb_token *token = list->tokens[i];
    if (call->json)
      emit("withdrawn", token);
    else
      gs_line(GS_PLAIN, "Withdrew %s's %s token %s", token->user, token->role, token->id);
  }
  return GS_OK;
}

const gs_command gs_command_token_user = {
    .name = "token user",
    .operands = "NAME",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "print a new token for a person, whose targets and watches are then their own",
    .example = "token user ann",
    .flags = {gs_server_flags},
    .run = run_issue,
};

const gs_command gs_command_token_onlooker = {
    .name = "token onlooker",
    .summary = "print a new token that can only look",
    .example = "token onlooker",
    .flags = {gs_server_flags},
    .run = run_issue,
};

const gs_command gs_command_token_target = {
    .name = "token target",
    .summary = "print a new token that can only attach one job of yours",
    .example = "token target",
    .flags = {gs_server_flags},
    .run = run_issue,
};

const gs_command gs_command_token_list = {
    .name = "token list",
    .summary = "list your tokens or, with the server's own, everyone's",
    .example = "token list",
    .flags = {gs_server_flags},
    .run = run_list,
};

const gs_command gs_command_token_withdraw = {
    .name = "token withdraw",
    .operands = "ID|TOKEN|USER",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "withdraw one token, or all of a user's",
    .example = "token withdraw ann",
    .flags = {gs_server_flags},
    .run = run_withdraw,
};
