// A call being served, whichever transport carries it. One thread does everything here.
//
// The transport owns the call and the handler borrows it, until the handler finishes it or is told that it
// was cancelled; after either, the handler hears no more. No callback comes from inside a handler's own
// gs_rpc_call_read, gs_rpc_call_send or gs_rpc_call_finish.
#ifndef GS_RPC_CALL_H
#define GS_RPC_CALL_H

#include <sys/queue.h>

#include "rpc/payload.h"

typedef struct gs_rpc_call gs_rpc_call;

enum { GS_SIGNATURE_DIGITS = 32, GS_TOKEN_ID_DIGITS = 8, GS_USER_BYTES = 33 };

typedef enum gs_caller_role {
  GS_ROLE_ADMIN,  // the server's own token
  GS_ROLE_USER,
  GS_ROLE_READ_ONLY,
  GS_ROLE_TARGET,
  GS_ROLE_LIMIT
} gs_caller_role;

// What a call's token says of whoever made it.
typedef struct gs_caller {
  gs_caller_role role;
  char user[GS_USER_BYTES];               // whom it acts for
  char token_id[GS_TOKEN_ID_DIGITS + 1];  // this and the next are "" for the server's own token
  char key[GS_SIGNATURE_DIGITS + 1];      // a secret of the server's: one for each user, and each other token
} gs_caller;

// The metadata by which a response names the target that it is about.
#define GS_SUBJECT_KEY "graphstep-target-bin"

// The last two may be NULL.
typedef struct gs_rpc_call_handler {
  void (*received)(gs_rpc_call *call, gs_payload *message);  // borrowed; NULL when the peer will send no more
  void (*drained)(gs_rpc_call *call);                        // all that was sent has left the queue
  void (*cancelled)(gs_rpc_call *call);
} gs_rpc_call_handler;

typedef struct gs_rpc_call_transport {
  void (*read)(gs_rpc_call *call);   // one more message is wanted
  void (*flush)(gs_rpc_call *call);  // there is something to take, or the call is finished
} gs_rpc_call_transport;

struct gs_rpc_call {
  const gs_rpc_call_handler *handler;
  void *context;                    // the handler's
  const void *method;               // the handler's too
  const char *peer;                 // names the connection; NULL if the transport does not say
  size_t backlog_bytes;             // sent, and not yet taken by the transport
  LIST_ENTRY(gs_rpc_call) tracked;  // in a list of the handler's, if any, until the call is closed
  TAILQ_ENTRY(gs_rpc_call) postponed;
  struct gs_rpc_flush_queue *flush_queue;  // that it is in, or NULL

  gs_caller caller;
  const gs_rpc_call_transport *transport;
  struct gs_queued_payload *oldest, *newest;
  bool finished;
  gs_status status;
  char *message, *subject;  // each NULL if there is none
};

typedef LIST_HEAD(gs_rpc_calls, gs_rpc_call) gs_rpc_calls;
typedef TAILQ_HEAD(gs_rpc_flush_queue, gs_rpc_call) gs_rpc_flush_queue;  // start it with TAILQ_INIT

// ---- For handlers.

static inline void gs_rpc_call_read(gs_rpc_call *call) { call->transport->read(call); }

// The queue has no limit: a handler that may send much watches `backlog_bytes`.
void gs_rpc_call_send(gs_rpc_call *call, const void *message);
void gs_rpc_call_send_payload(gs_rpc_call *call, gs_payload *payload);  // takes it

// For what goes to many peers, and nobody waits on. Each write is a system call, so the payload only takes
// its place in the call's order, and leaves when the queue gets to that call, or with the next that is sent.
void gs_rpc_call_send_later(gs_rpc_call *call, gs_payload *payload, gs_rpc_flush_queue *queue);

// Flushes at most `most` calls. True if others are left.
bool gs_rpc_flush_some(gs_rpc_flush_queue *queue, size_t most);

// A failure discards what is still queued.
void gs_rpc_call_finish(gs_rpc_call *call, gs_status status, const char *message);

// Ends another handler's call, unless it is finished, and tells that handler that it was cancelled.
void gs_rpc_call_abort(gs_rpc_call *call, gs_status status, const char *message);

// Says what the responses are about, before the first is sent. The text is copied.
void gs_rpc_call_set_subject(gs_rpc_call *call, const char *subject);

// Sends, finishes, and gives GS_OK.
gs_status gs_rpc_call_reply(gs_rpc_call *call, const void *message);

// ---- For transports.

// The caller owns the result. NULL when the queue is empty.
gs_payload *gs_rpc_call_take(gs_rpc_call *call);

void gs_rpc_call_deliver(gs_rpc_call *call, gs_payload *message);
void gs_rpc_call_notify_drained(gs_rpc_call *call);

// Tells the handler, unless it has finished, and frees what the call holds. It may be called again.
void gs_rpc_call_close(gs_rpc_call *call);

#endif
