// The secret that every call needs: $GRAPHSTEP_TOKEN, else the file `token` in the server's state folder.
// So that local clients find that file wherever it is, a server links to it from `token-PORT` in the
// user's own state folder, $XDG_STATE_HOME/graphstep. Any thread may call these.
#ifndef GS_RPC_TOKEN_H
#define GS_RPC_TOKEN_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

typedef struct gs_token {
  char text[257];
  char path[PATH_MAX];  // "" unless it comes from a file
} gs_token;

// Drops white space at the ends. `source` names where the text came from, for the message.
gs_status gs_token_parse(const char *text, const char *source, gs_token *out_token, gs_error *err);

// For a client of the server on `port`. The text is "" if there is no token.
gs_status gs_token_find(int port, gs_token *out_token, gs_error *err);

// For a server: makes the folder and the file if need be. A NULL folder is the user's own.
gs_status gs_token_establish(const char *state_folder, gs_token *out_token, gs_error *err);
gs_status gs_token_advertise(const gs_token *token, int port, gs_error *err);
void gs_token_withdraw(int port);

// The time that it takes tells nothing of the token.
bool gs_token_matches(const gs_token *token, const char *offered);

// Fills `out` with `length` unguessable hexadecimal digits, at most 256, and a terminator.
gs_status gs_random_hex(char *out, size_t length, gs_error *err);

#endif
