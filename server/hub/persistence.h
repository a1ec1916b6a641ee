// The next batch of records, and the replies that wait for it. Modules put their changes here; saver.h
// decides when they are written.
//
// 1. A batch has all that has changed, so the file always holds the hub as it was at some one moment.
// 2. Nothing is confirmed, to a client or a target, before it is on disk, unless the saver has given up
// waiting.
#ifndef GS_HUB_PERSISTENCE_H
#define GS_HUB_PERSISTENCE_H

#include "graphstep/state/records.pb-c.h"
#include "hub/state.h"

GS_DECLARE_MESSAGE(StoredServer, stored_server)
GS_DECLARE_MESSAGE(StoredTarget, stored_target)
GS_DECLARE_MESSAGE(StoredRule, stored_rule)
GS_DECLARE_MESSAGE(StoredToken, stored_token)
GS_DECLARE_MESSAGE(StoredPin, stored_pin)
GS_DECLARE_MESSAGE(StoredTensor, stored_tensor)
GS_DECLARE_MESSAGE(StoredShelf, stored_shelf)

// These are in users' files, so they never change. Records are restored in this order.
typedef enum gs_record_kind {
  //                            the body      the number
  GS_RECORD_SERVER = 1,        // StoredServer
  GS_RECORD_WATCH = 2,         // StoredRule    its id
  GS_RECORD_BREAKPOINT = 3,    // StoredRule    its id
  GS_RECORD_TOKEN = 4,         // StoredToken   its id
  GS_RECORD_TARGET = 10,       // StoredTarget
  GS_RECORD_GRAPH = 11,        // GraphPart     root * GS_PAGES_APART + part
  GS_RECORD_HIT = 12,          // Hit           its id
  GS_RECORD_SPANS = 13,        // Timeline      page
  GS_RECORD_MARKS = 14,        // Timeline      page
  GS_RECORD_PIN = 15,          // StoredPin     its id
  GS_RECORD_HISTORY = 16,      // History       pin * GS_PAGES_APART + page
  GS_RECORD_TENSOR_INFO = 17,  // StoredTensor  the event that brought it
  GS_RECORD_TENSOR = 100,      // KeptTensor    the same; it is read only when asked for
  GS_RECORD_HEALTH = 256,      // and up: chunks of the health record, as in hub/health.h; likewise
} gs_record_kind;

enum { GS_PAGES_APART = 1 << 20 };

// Of the target's records.
int64_t gs_persistence_owner(gs_target *target);

// A NULL target is the server. Only records that have been saved are erased, which bounds the batch.
void gs_persistence_put(gs_hub *hub, const gs_target *target, gs_record_kind kind, uint64_t number,
                        const void *message);
void gs_persistence_erase(gs_hub *hub, const gs_target *target, gs_record_kind kind, uint64_t first,
                          uint64_t last);

// Answers once the present state is durable. If it is not going to be, a response that has a `warning` says
// so there, and any other becomes a failure that says so.
gs_status gs_persistence_reply(gs_hub *hub, gs_rpc_call *call, const void *response, gs_error *err);

// Sends the replies that were waiting for that save, or an earlier one.
void gs_persistence_release_replies(gs_hub *hub, uint64_t last_save);

// The number of the target's last event that may be acknowledged.
uint64_t gs_persistence_safe_event(const gs_target *target);

#endif
