// Tokens that allow less than the server's own. Each is ROLE-USER-ID-SIGNATURE, signed with the server's, so
// nothing secret is stored, and they last as long as that one does. One that acts for the server's own user
// has no USER. tokens.h knows which have been withdrawn. Any thread may call these.
#ifndef GS_HUB_ACCESS_H
#define GS_HUB_ACCESS_H

#include "rpc/call.h"
#include "rpc/token.h"

// All who hold the server's own token are this one user.
#define GS_ADMIN "admin"

extern const char *const gs_role_names[GS_ROLE_LIMIT];

// Each token is new. `role` is not GS_ROLE_ADMIN.
gs_status gs_access_issue(const gs_token *own, gs_caller_role role, const char *user, gs_token *out_token,
                          gs_error *err);

// False unless `offered` is the server's own token, or was issued from it.
bool gs_access_identify(const gs_token *own, const char *offered, gs_caller *out_caller);

// Stands for a name that a target chose. The name cannot be had from it, and no other key leads to it.
// NULL when memory runs out.
char *gs_access_alias(const char *key, const char *name, gs_arena *arena);

#endif
