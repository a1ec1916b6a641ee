// The server's state, and the handlers of the Debugger and Link services. Transports hand it calls whose
// `caller` they have set. One thread does everything here, and nothing here waits.
#ifndef GS_HUB_HUB_H
#define GS_HUB_HUB_H

#include "base/clock.h"
#include "rpc/call.h"
#include "rpc/token.h"
#include "store/database.h"

#define GS_HUB_TICK_NS (GS_NS_PER_S / 10)

typedef struct gs_hub gs_hub;

// `token` is the server's own, and is copied.
gs_status gs_hub_create(const gs_token *token, gs_hub **out_hub, gs_error *err);

// The transports have closed every call by then. Accepts NULL.
void gs_hub_destroy(gs_hub *hub);

typedef struct gs_persistence_options {
  size_t budget_bytes;
  bool persists_rules;          // otherwise the stored watches and breakpoints are neither used nor changed
  void (*wake)(void *context);  // called from another thread, to have gs_hub_dispatch called
  void *wake_context;
} gs_persistence_options;

// Restores a new hub's state from the database, and keeps it there from now on. Takes the database, even if
// it fails. It is the one call, besides gs_hub_destroy, that waits for the disk.
gs_status gs_hub_persist(gs_hub *hub, gs_database *database, const gs_persistence_options *options,
                         gs_error *err);

// Ends a round of calls: takes up work that was deferred, and what the disk has done. True if there is more,
// and the next round should not wait.
bool gs_hub_dispatch(gs_hub *hub);

// After this, `wake` is not called again. Accepts NULL.
void gs_hub_clear_wake_callback(gs_hub *hub);

// Tells the user of something about the server itself: clients, now and later, and `warn`.
void gs_hub_notify(gs_hub *hub, const char *format, ...) GS_PRINTF(2, 3);
void gs_hub_set_warn_callback(gs_hub *hub, void (*warn)(const char *text));

typedef struct gs_rule_counts {
  size_t watches, breakpoints;  // of the server's own user: those that are enabled, for targets to come
} gs_rule_counts;

gs_rule_counts gs_hub_count_rules(const gs_hub *hub);

// What clients are told, as in Snapshot. The text is copied.
void gs_hub_introduce(gs_hub *hub, const char *grpc_address, bool expects_target);

// Says whose the token is, or fails with GS_UNAUTHENTICATED.
gs_status gs_hub_identify(gs_hub *hub, const char *token, gs_caller *out_caller, gs_error *err);

// Serves a new call. `method` is a path such as "/graphstep.v1.Debugger/AddWatch".
void gs_hub_accept(gs_hub *hub, gs_rpc_call *call, const char *method);

// Tells the hub the monotonic time, about every GS_HUB_TICK_NS. Nothing is timed by any other clock.
void gs_hub_tick(gs_hub *hub, int64_t now_ns);

#endif
