#include "hub/access.h"

#include <openssl/hmac.h>
#include <stdio.h>
#include <string.h>

enum { NONCE_DIGITS = 8, ALIAS_DIGITS = 16 };

static const char *const prefixes[] = {[GS_ROLE_READ_ONLY] = "onlooker-", [GS_ROLE_TARGET] = "target-"};

static bool sign(const char *key, const char *text, char out[GS_SIGNATURE_DIGITS + 1]) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  if (!HMAC(EVP_sha256(), key, (int)strlen(key), (const unsigned char *)text, strlen(text), digest, NULL))
    return false;
  for (size_t i = 0; i < GS_SIGNATURE_DIGITS / 2; i++) snprintf(out + 2 * i, 3, "%02x", digest[i]);
  return true;
}

static bool compose(const gs_token *own, gs_caller_role role, const char *nonce, gs_token *out_token) {
  *out_token = (gs_token){0};
  int length =
      snprintf(out_token->text, sizeof out_token->text, "%s%.*s-", prefixes[role], NONCE_DIGITS, nonce);
  return sign(own->text, out_token->text, out_token->text + length);
}

static gs_caller_role claimed_role(const char *text) {
  for (gs_caller_role role = GS_ROLE_READ_ONLY; role <= GS_ROLE_TARGET; role++) {
    size_t length = strlen(prefixes[role]);
    if (!strncmp(text, prefixes[role], length) &&
        strlen(text) == length + NONCE_DIGITS + 1 + GS_SIGNATURE_DIGITS)
      return role;
  }
  return GS_ROLE_OWNER;
}

gs_status gs_access_issue(const gs_token *own, gs_caller_role role, gs_token *out_token, gs_error *err) {
  if (claimed_role(own->text) != GS_ROLE_OWNER)
    return gs_fail(err, GS_PERMISSION_DENIED, "only the server's own token can issue others");
  char nonce[NONCE_DIGITS + 1];
  GS_TRY(gs_random_hex(nonce, NONCE_DIGITS, err));
  return compose(own, role, nonce, out_token) ? GS_OK : gs_out_of_memory(err);
}

bool gs_access_identify(const gs_token *own, const char *offered, gs_caller *out_caller) {
  *out_caller = (gs_caller){.role = GS_ROLE_OWNER};
  if (gs_token_matches(own, offered)) return true;
  gs_caller_role role = out_caller->role = claimed_role(offered);
  gs_token genuine;
  return role != GS_ROLE_OWNER && compose(own, role, offered + strlen(prefixes[role]), &genuine) &&
         gs_token_matches(&genuine, offered) && sign(own->text, offered, out_caller->key);
}

char *gs_access_alias(const gs_caller *caller, const char *name, gs_arena *arena) {
  char signed_name[GS_SIGNATURE_DIGITS + 1];
  return sign(caller->key, name, signed_name) ? gs_arena_format(arena, "%.*s", ALIAS_DIGITS, signed_name)
                                              : NULL;
}
