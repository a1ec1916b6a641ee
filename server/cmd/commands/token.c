#include <string.h>

#include "base/terminal.h"
#include "cmd/client/remote.h"
#include "cmd/commands/commands.h"
#include "hub/access.h"
#include "report/json.h"
#include "rpc/address.h"

static gs_status run(gs_invocation *call, gs_error *err) {
  const char *role = call->operands.items[0];
  bool is_for_targets = !strcmp(role, "target");
  if (!is_for_targets && strcmp(role, "onlooker") != 0)
    return gs_usage(call, err, "a token is for an 'onlooker' or a 'target', not '%s'", role);
  gs_address server;
  gs_token own, issued;
  GS_TRY(gs_address_parse(gs_without_tls_scheme(gs_server_flag(call)), &server, err));
  GS_TRY(gs_token_find(server.port, &own, err));
  if (!*own.text)
    return gs_fail(err, GS_NOT_FOUND,
                   "you have no server on port %d; start one, or set GRAPHSTEP_TOKEN to its token",
                   server.port);
  GS_TRY(gs_access_issue(&own, is_for_targets ? GS_ROLE_TARGET : GS_ROLE_READ_ONLY, &issued, err));
  if (call->json)
    gs_emit("token", "s:s s:s", "role", role, "token", issued.text);
  else
    gs_line(GS_PLAIN, "%s", issued.text);
  return GS_OK;
}

const gs_command gs_command_token = {
    .name = "token",
    .operands = "onlooker|target",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "print a new token that can only look, or only attach one job",
    .example = "token onlooker",
    .flags = {gs_server_flags},
    .run = run,
};
