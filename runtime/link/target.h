// What a link needs of a target. A kind of target is added by filling in this table: link/debugger.c does so
// for whatever has a gs_debugger, and server/mindspore for jobs and dumps. The link does the rest: it dials
// and dials again, queues and folds events, keeps the rules in step with the server's, and streams answers.
#ifndef GS_LINK_TARGET_H
#define GS_LINK_TARGET_H

#include "link/link.h"
#include "rpc/responses.h"
#include "rpc/rule.h"

// One query's hold on the target.
typedef struct gs_access gs_access;

// Lets go before the answer is complete, so that the target need not wait for the rest.
void gs_access_release(gs_access *access);

// The link calls these from its own threads, and from gs_link_open_target and gs_link_close.
typedef struct gs_link_target {
  // Waits until the caller alone has the target, in a state that suits the command. That is NULL where any
  // state will do.
  void (*hold)(void *context, const gs_pb_command *command);
  void (*release)(void *context);

  // ---- Called with the target held.

  // The target tells the listener what has happened so far, and from then on what happens, always while it is
  // held or by its own thread. The graphs that it names last until the link is closed.
  gs_status (*listen)(void *context, const gs_listener *listener, gs_error *err);
  void (*stop_listening)(void *context, const gs_listener *listener);

  void (*report_unchecked)(void *context, const char *what, const char *reason);

  // Any command that is neither a query nor about rules.
  gs_status (*obey)(void *context, const gs_pb_command *command, gs_error *err);
  gs_status (*answer)(void *context, const gs_pb_query *query, gs_access *access, gs_responses *responses,
                      gs_error *err);
  bool (*is_stopped)(void *context);
  gs_end (*end_so_far)(void *context);  // as if it ended here

  // ---- Called without it. Each may be NULL.

  void (*cancel)(void *context);                  // ends the long work of whoever holds it
  void (*kill)(void *context, const char *user);  // otherwise a Kill is obeyed as any command is
  void (*destroy)(void *context);                 // when the link has gone, or has failed to open

  void *context;
  gs_probes *probes;             // which the link changes while it holds the target
  const char *const *abilities;  // as in the API's Target, ending with NULL; these and the next are copied
  gs_pb_refusal **refusals;
  size_t refusal_count;
  gs_health *health;  // NULL if it keeps no record
  bool is_archive;    // it answers after its end, which it may report again as its coverage grows
} gs_link_target;

// As gs_link_open. The table is copied, and the options' studies are ignored.
gs_status gs_link_open_target(const gs_link_options *options, const gs_link_target *target,
                              gs_link **out_link, gs_error *err);

// Waits a few seconds at most until the server has every event so far. The caller does not hold the target.
void gs_link_drain(gs_link *link);

// As gs_link_close, but a target that has reported no end is shown as lost. Accepts NULL.
void gs_link_drop(gs_link *link);

#endif
