// Calls to the server from a command. `method` is a name such as "AddWatch".
#ifndef GS_CMD_CLIENT_REMOTE_H
#define GS_CMD_CLIENT_REMOTE_H

#include "cmd/command.h"
#include "rpc/client.h"
#include "rpc/messages.h"

#define GS_TARGET_VARIABLE "GRAPHSTEP_TARGET"

enum { GS_ATTACH_TIMEOUT_S = 10 };

// Each has --server and --target: for a command that is about no target, about one, or about rules.
extern const gs_flag gs_server_flags[], gs_target_flags[], gs_scope_flags[];

char *gs_target_flag(const gs_invocation *call);  // or its default

// The one target that a rule is for, or "".
static inline char *gs_scope_flag(const gs_invocation *call) { return gs_flag_text(call, "target", ""); }

// Reads --step, if it was given. The result lies in the invocation's arena.
gs_status gs_flag_moment(gs_invocation *call, gs_pb_moment **out_moment, gs_error *err);

const char *gs_server_flag(const gs_invocation *call);  // or its default

// Makes the invocation's channel, unless it has one. Each call does that for itself.
gs_status gs_connect(gs_invocation *call, gs_error *err);

// `out_response` is the address of a pointer to the method's type of response, which then lies in the
// invocation's arena. It may be NULL.
gs_status gs_ask(gs_invocation *call, const char *method, const void *request, void *out_response,
                 gs_error *err);

// The responses of one call, one at a time.
typedef struct gs_reader {
  gs_invocation *call;
  gs_stream *stream;
  const gs_message_type *type;
  gs_arena arena;  // holds the latest response
  bool at_end, unreadable;
} gs_reader;

gs_status gs_reader_open(gs_invocation *call, const char *method, const void *request, gs_reader *reader,
                         gs_error *err);

// NULL at the end, or after a failure that closing will tell of.
const void *gs_reader_next(gs_reader *reader);

// The same, but the caller unpacks and frees it.
gs_payload *gs_reader_next_packed(gs_reader *reader);

// Gives `status`, which is the caller's own, if that is a failure; else the call's.
gs_status gs_reader_close(gs_reader *reader, gs_status status, gs_error *err);

// Those that apply to --target or, without that, to the caller's targets.
gs_status gs_ask_for_rules(gs_invocation *call, gs_pb_rule_list **out_list, gs_error *err);

// Removes each watch or breakpoint that the operands name.
gs_status gs_ask_to_remove(gs_invocation *call, const char *method, const char *noun, gs_error *err);

// For commands that send a request about the target, and print its Outcome.
gs_status gs_ask_for_outcome(gs_invocation *call, const char *method, gs_error *err);
gs_status gs_ask_to_move(gs_invocation *call, const char *method, const void *request, gs_error *err);
gs_status gs_ask_to_travel(gs_invocation *call, gs_pb_travel_request request, gs_error *err);
gs_status gs_ask_to_resume(gs_invocation *call, gs_pb_resume_request request, gs_error *err);

#endif
