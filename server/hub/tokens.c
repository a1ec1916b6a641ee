#include "hub/tokens.h"

#include <string.h>

#include "hub/attach.h"

#define WITHDRAWN "the token has been withdrawn"

typedef struct gs_issued_token {
  gs_pb_stored_token *stored;
  bool is_saved;
} gs_issued_token;

static uint64_t number_of(const char *id) { return strtoull(id, NULL, 16); }
static bool is_named(const char *user) { return strcmp(user, GS_ADMIN) != 0; }

static gs_issued_token *find(const gs_hub *hub, const char *id) {
  return gs_map_get_id(&hub->tokens, number_of(id));
}

// The records of an earlier token of the server's are of no use, but that one may come back.
static char *issuer_of(gs_hub *hub) { return gs_access_alias(hub->token.text, "issuer", &hub->scratch); }

// NULL when memory runs out.
static gs_issued_token *add(gs_hub *hub, const gs_pb_stored_token *stored) {
  gs_issued_token *token = calloc(1, sizeof *token);
  if (token && (token->stored = gs_message_clone(stored, NULL)) &&
      gs_map_put_id(&hub->tokens, number_of(stored->token->id), token))
    return token;
  if (token) gs_message_free(token->stored);
  free(token);
  return NULL;
}

static gs_pb_token describe(const gs_caller *caller) {
  return GS_PB(token, .id = (char *)caller->token_id, .role = (char *)gs_role_names[caller->role],
               .user = (char *)caller->user);
}

static gs_issued_token *record(gs_hub *hub, const gs_caller *caller) {
  gs_pb_token token = describe(caller);
  token.issued = gs_unix_time_s();
  hub->has_unsaved_tokens = true;
  return add(hub, &GS_PB(stored_token, .token = &token, .issuer = issuer_of(hub)));
}

static void destroy(gs_hub *hub, gs_issued_token *token) {
  gs_map_remove_id(&hub->tokens, number_of(token->stored->token->id));
  gs_message_free(token->stored);
  free(token);
}

// ---- Letting callers in

static gs_status check_record(const gs_hub *hub, const gs_caller *caller, gs_error *err) {
  const gs_issued_token *token = find(hub, caller->token_id);
  if (token ? !token->stored->withdrawn : !is_named(caller->user)) return GS_OK;
  return gs_fail(err, GS_UNAUTHENTICATED, token ? WITHDRAWN : WITHDRAWN ", or is not in this server's state");
}

gs_status gs_hub_identify(gs_hub *hub, const char *offered, gs_caller *out_caller, gs_error *err) {
  if (!gs_access_identify(&hub->token, offered, out_caller))
    return gs_fail(err, GS_UNAUTHENTICATED, "the token is wrong");
  if (out_caller->role == GS_ROLE_ADMIN) return GS_OK;
  GS_TRY(check_record(hub, out_caller, err));
  if (!find(hub, out_caller->token_id) && hub->tokens.count < GS_MAX_TOKENS) record(hub, out_caller);
  return GS_OK;
}

gs_status gs_tokens_admit(gs_hub *hub, gs_rpc_call *call, gs_error *err) {
  if (call->caller.role == GS_ROLE_ADMIN) return GS_OK;
  LIST_INSERT_HEAD(&hub->guest_calls, call, tracked);
  return check_record(hub, &call->caller, err);
}

// ---- The clients' calls

static bool may_manage(const gs_caller *caller, const char *user) {
  return caller->role == GS_ROLE_ADMIN || !strcmp(caller->user, user);
}

static int compare_times(const void *a, const void *b) {
  double x = (*(gs_pb_token *const *)a)->issued, y = (*(gs_pb_token *const *)b)->issued;
  return (x > y) - (x < y);
}

// Copies of the good tokens that the caller may manage, oldest first: with `which`, those of that id or user.
static gs_pb_token_list list_tokens(gs_hub *hub, const gs_caller *caller, const char *which) {
  gs_pb_token_list list =
      GS_PB(token_list, .tokens = GS_ARENA_NEW(&hub->scratch, gs_pb_token *, hub->tokens.count));
  const char *issuer = issuer_of(hub);
  gs_map_cursor cursor = {0};
  for (gs_issued_token *each; list.tokens && issuer && (each = gs_map_next(&hub->tokens, &cursor));) {
    const gs_pb_token *token = each->stored->token;
    if (each->stored->withdrawn || strcmp(each->stored->issuer, issuer) != 0 ||
        !may_manage(caller, token->user) ||
        (which && strcmp(token->id, which) != 0 && strcmp(token->user, which) != 0))
      continue;
    list.n_tokens += (list.tokens[list.n_tokens] = gs_message_clone(token, &hub->scratch)) != NULL;
  }
  if (list.n_tokens) qsort(list.tokens, list.n_tokens, sizeof *list.tokens, compare_times);
  return list;
}

gs_status gs_get_caller(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_token token = describe(&call->caller);
  return gs_hub_reply(hub, call, &token, err);
}

gs_status gs_list_tokens(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  (void)message;
  gs_pb_token_list list = list_tokens(hub, &call->caller, NULL);
  return gs_hub_reply(hub, call, &list, err);
}

static gs_status check_room(const gs_hub *hub, const char *user, gs_error *err) {
  size_t count = 0;
  gs_map_cursor cursor = {0};
  for (const gs_issued_token *each; (each = gs_map_next(&hub->tokens, &cursor));)
    count += !strcmp(each->stored->token->user, user);
  if (!is_named(user) || count < GS_MAX_TOKENS) return GS_OK;
  return gs_fail(err, GS_RESOURCE_EXHAUSTED, "%s has %d tokens; withdraw some first", user, GS_MAX_TOKENS);
}

gs_status gs_issue_token(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const gs_pb_token *request = message;
  const char *user = *request->user ? request->user : call->caller.user;
  gs_caller_role role = GS_ROLE_USER;
  while (role < GS_ROLE_LIMIT && strcmp(gs_role_names[role], request->role) != 0) role++;
  if (role == GS_ROLE_LIMIT)
    return gs_fail(err, GS_INVALID_ARGUMENT, "a token is for a 'user', an 'onlooker' or a 'target', not '%s'",
                   request->role);
  if (call->caller.role != GS_ROLE_ADMIN && (role == GS_ROLE_USER || !may_manage(&call->caller, user)))
    return gs_fail(err, GS_PERMISSION_DENIED, "only the server's own token can issue one for a user");
  GS_TRY(check_room(hub, user, err));
  gs_token issued;
  gs_caller holder;
  do {
    GS_TRY(gs_access_issue(&hub->token, role, user, &issued, err));
    if (!gs_access_identify(&hub->token, issued.text, &holder)) return gs_out_of_memory(err);
  } while (find(hub, holder.token_id));
  const gs_issued_token *recorded = record(hub, &holder);
  if (!recorded) return gs_out_of_memory(err);
  gs_pb_token token = *recorded->stored->token;
  token.text = issued.text;
  return gs_persistence_reply(hub, call, &token, err);
}

static void withdraw(gs_hub *hub, const gs_pb_token *which) {
  gs_issued_token *token = find(hub, which->id);
  token->stored->withdrawn = hub->has_unsaved_tokens = true;
  token->is_saved = false;
  if (is_named(which->user)) {
    gs_persistence_erase(hub, NULL, GS_RECORD_TOKEN, number_of(which->id), number_of(which->id));
    destroy(hub, token);
  }
  GS_EACH (target, hub->targets) {
    if ((*target)->link && !strcmp((*target)->link->caller.token_id, which->id)) gs_attach_dismiss(*target);
  }
}

gs_status gs_withdraw_tokens(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err) {
  const char *which = ((const gs_pb_withdraw_request *)message)->which;
  gs_caller holder;
  if (gs_access_identify(&hub->token, which, &holder)) {
    if (holder.role == GS_ROLE_ADMIN)
      return gs_fail(err, GS_INVALID_ARGUMENT,
                     "the server's own token is withdrawn by starting it with another");
    which = holder.token_id;
    if (!is_named(holder.user) && !find(hub, which)) record(hub, &holder);
  }
  gs_pb_token_list list = list_tokens(hub, &call->caller, which);
  if (hub->scratch.failed) return gs_out_of_memory(err);
  if (!list.n_tokens)
    return gs_fail(err, GS_NOT_FOUND,
                   "that names no token that you can withdraw; see 'graphstep token list'");
  for (size_t i = 0; i < list.n_tokens; i++) withdraw(hub, list.tokens[i]);
  gs_rpc_call *open;
  LIST_FOREACH(open, &hub->guest_calls, tracked) {
    if (open != call && check_record(hub, &open->caller, &(gs_error){0}) != GS_OK)
      gs_rpc_call_abort(open, GS_UNAUTHENTICATED, WITHDRAWN);
  }
  if (!hub->persistence.store)
    return gs_fail(err, GS_FAILED_PRECONDITION,
                   "it is withdrawn, but this server saves nothing, so a restart may undo that");
  return gs_persistence_reply(hub, call, &list, err);
}

// ---- Records

void gs_tokens_collect(gs_hub *hub) {
  gs_map_cursor cursor = {0};
  for (gs_issued_token *token; hub->has_unsaved_tokens && (token = gs_map_next(&hub->tokens, &cursor));) {
    if (!token->is_saved)
      gs_persistence_put(hub, NULL, GS_RECORD_TOKEN, number_of(token->stored->token->id), token->stored);
    token->is_saved = true;
  }
  hub->has_unsaved_tokens = false;
}

gs_status gs_tokens_restore(gs_hub *hub, const gs_pb_stored_token *stored, gs_error *err) {
  if (!stored->token || find(hub, stored->token->id))
    return gs_fail(err, GS_INVALID_ARGUMENT, "a token makes no sense");
  gs_issued_token *token = add(hub, stored);
  if (!token) return gs_out_of_memory(err);
  token->is_saved = true;
  return GS_OK;
}

void gs_tokens_free(gs_hub *hub) {
  gs_map_cursor cursor = {0};
  for (gs_issued_token *token; (token = gs_map_next(&hub->tokens, &cursor));) destroy(hub, token);
  gs_map_free(&hub->tokens);
}
