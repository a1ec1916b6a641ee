// Tokens that allow less than the server's own. Each is ROLE-NONCE-SIGNATURE, signed with the server's, so
// the server keeps no list of them, and they last as long as that one does. Any thread may call these.
#ifndef GS_HUB_ACCESS_H
#define GS_HUB_ACCESS_H

#include "rpc/call.h"
#include "rpc/token.h"

// `role` is not GS_ROLE_OWNER. Each token is new.
gs_status gs_access_issue(const gs_token *own, gs_caller_role role, gs_token *out_token, gs_error *err);

// False unless `offered` is the server's own token, or was issued from it.
bool gs_access_identify(const gs_token *own, const char *offered, gs_caller *out_caller);

// Stands for a name that a target chose. The name cannot be had from it, and no other token leads to it.
// NULL when memory runs out.
char *gs_access_alias(const gs_caller *caller, const char *name, gs_arena *arena);

#endif
