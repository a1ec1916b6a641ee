#include "hub/access.h"

#include <openssl/hmac.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { ALIAS_DIGITS = 16 };

const char *const gs_role_names[GS_ROLE_LIMIT] = {[GS_ROLE_ADMIN] = GS_ADMIN,
                                                  [GS_ROLE_USER] = "user",
                                                  [GS_ROLE_READ_ONLY] = "onlooker",
                                                  [GS_ROLE_TARGET] = "target"};

static bool sign(const char *key, const char *text, char out[GS_SIGNATURE_DIGITS + 1]) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  if (!HMAC(EVP_sha256(), key, (int)strlen(key), (const unsigned char *)text, strlen(text), digest, NULL))
    return false;
  for (size_t i = 0; i < GS_SIGNATURE_DIGITS / 2; i++) snprintf(out + 2 * i, 3, "%02x", digest[i]);
  return true;
}

static bool compose(const gs_token *own, const gs_caller *claim, gs_token *out_token) {
  *out_token = (gs_token){0};
  char *text = out_token->text;
  gs_append(text, sizeof out_token->text, "%s-", gs_role_names[claim->role]);
  if (strcmp(claim->user, GS_ADMIN) != 0) gs_append(text, sizeof out_token->text, "%s-", claim->user);
  gs_append(text, sizeof out_token->text, "%s-", claim->token_id);
  return sign(own->text, text, text + strlen(text));
}

// What the text says of itself, true or not. A name may have dashes, so it is read from both ends.
static bool read_claim(const char *text, gs_caller *out_claim) {
  enum { TAIL = GS_TOKEN_ID_DIGITS + 1 + GS_SIGNATURE_DIGITS };
  for (gs_caller_role role = GS_ROLE_USER; role < GS_ROLE_LIMIT; role++) {
    size_t head = strlen(gs_role_names[role]) + 1, length = strlen(text);
    if (length < head + TAIL || strncmp(text, gs_role_names[role], head - 1) != 0 || text[head - 1] != '-')
      continue;
    size_t name_bytes = length - head - TAIL;  // with its dash
    if (name_bytes > GS_USER_BYTES) return false;
    *out_claim = (gs_caller){.role = role, .user = GS_ADMIN};
    if (name_bytes) snprintf(out_claim->user, name_bytes, "%s", text + head);
    memcpy(out_claim->token_id, text + length - TAIL, GS_TOKEN_ID_DIGITS);
    return true;
  }
  return false;
}

static gs_status check_user(gs_caller_role role, const char *user, gs_error *err) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@";
  if (!*user || strlen(user) >= GS_USER_BYTES || user[strspn(user, letters)])
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "a user's name is 1 to %d ASCII letters, digits and any of . _ - @, which '%s' is not",
                   GS_USER_BYTES - 1, user);
  if (role == GS_ROLE_USER && !strcmp(user, GS_ADMIN))
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "'" GS_ADMIN "' is whoever has the server's own token; choose another name");
  return GS_OK;
}

gs_status gs_access_issue(const gs_token *own, gs_caller_role role, const char *user, gs_token *out_token,
                          gs_error *err) {
  if (read_claim(own->text, &(gs_caller){0}))
    return gs_fail(err, GS_PERMISSION_DENIED, "only the server's own token can issue others");
  GS_TRY(check_user(role, user, err));
  gs_caller claim = {.role = role};
  gs_append(claim.user, sizeof claim.user, "%s", user);
  GS_TRY(gs_random_hex(claim.token_id, GS_TOKEN_ID_DIGITS, err));
  return compose(own, &claim, out_token) ? GS_OK : gs_out_of_memory(err);
}

// A user's tokens share a key, so that a job's ranks may dial with any of them.
bool gs_access_identify(const gs_token *own, const char *offered, gs_caller *out_caller) {
  *out_caller = (gs_caller){.role = GS_ROLE_ADMIN, .user = GS_ADMIN};
  if (gs_token_matches(own, offered)) return true;
  gs_token genuine;
  if (!read_claim(offered, out_caller) || !compose(own, out_caller, &genuine) ||
      !gs_token_matches(&genuine, offered))
    return false;
  char of_user[sizeof "key of " + GS_USER_BYTES];
  snprintf(of_user, sizeof of_user, "key of %s", out_caller->user);
  return sign(own->text, out_caller->role == GS_ROLE_USER ? of_user : offered, out_caller->key);
}

char *gs_access_alias(const char *key, const char *name, gs_arena *arena) {
  char signed_name[GS_SIGNATURE_DIGITS + 1];
  return sign(key, name, signed_name) ? gs_arena_format(arena, "%.*s", ALIAS_DIGITS, signed_name) : NULL;
}
