// Keeps the hub's state in the store. Private to server/hub.
//
// Each part notes what it has changed. From time to time the saver collects all of that into one batch, so
// the file always holds the hub as it was at some one moment. Whatever was promised up to that moment, to
// targets and to clients, is confirmed when the batch is on disk, or when the saver has given up waiting.
#ifndef GS_HUB_PERSISTENCE_H
#define GS_HUB_PERSISTENCE_H

#include "graphstep/state/records.pb-c.h"
#include "hub/hub.h"
#include "rpc/messages.h"
#include "store/store.h"

GS_DECLARE_MESSAGE(StoredServer, stored_server)
GS_DECLARE_MESSAGE(StoredTarget, stored_target)
GS_DECLARE_MESSAGE(StoredPin, stored_pin)
GS_DECLARE_MESSAGE(StoredTensor, stored_tensor)

// These are in users' files, so they never change. Records are restored in this order.
typedef enum gs_record_kind {
  //                            the body      the number
  GS_RECORD_SERVER = 1,        // StoredServer
  GS_RECORD_WATCH = 2,         // Rule          its id
  GS_RECORD_BREAKPOINT = 3,    // Rule          its id
  GS_RECORD_TARGET = 10,       // StoredTarget
  GS_RECORD_GRAPH = 11,        // GraphPart     root * GS_PAGES_APART + part
  GS_RECORD_HIT = 12,          // Hit           its id
  GS_RECORD_SPANS = 13,        // Timeline      page
  GS_RECORD_MARKS = 14,        // Timeline      page
  GS_RECORD_PIN = 15,          // StoredPin     its id
  GS_RECORD_HISTORY = 16,      // History       pin * GS_PAGES_APART + page
  GS_RECORD_TENSOR_INFO = 17,  // StoredTensor  the event that brought it
  GS_RECORD_TENSOR = 100,      // KeptTensor    the same; it is read only when asked for
} gs_record_kind;

enum { GS_PAGES_APART = 1 << 20 };

typedef struct gs_persistence {
  gs_persistence_options options;
  gs_store *store;  // NULL if nothing is kept
  gs_batch batch;   // the next one; until it is collected, it has only erasures
  uint64_t starts, saves_begun;
  uint64_t last_watch, last_breakpoint;  // as they are stored
  int64_t last_owner;
  int64_t began_ns;  // the latest save
  bool is_saving;
  bool is_wanted;  // a save, as soon as may be
  bool has_given_up, has_warned_of_dropping, has_warned_of_budget;
  GS_VECTOR(struct gs_deferred_reply *) deferred_replies;
} gs_persistence;

// What the saver knows of a target.
typedef struct gs_target_records {
  int64_t owner;                         // of its records; 0 until it has some
  uint64_t saving_event, durable_event;  // the last in the batch under way, and on disk
  bool changed;
  bool was_trimmed;  // and the user was told
} gs_target_records;

// ---- persistence.c

void gs_persistence_dispatch(gs_hub *hub);
void gs_persistence_tick(gs_hub *hub);
void gs_persistence_close(gs_hub *hub);

// Answers once the present state is durable. A Watch or Breakpoint gets a warning if it is not going to be.
gs_status gs_persistence_reply(gs_hub *hub, gs_call *call, const void *response, gs_error *err);

// The number of the target's last event that may be acknowledged.
uint64_t gs_persistence_safe_event(const struct gs_target *target);

// A NULL target is the server. Only records that have been saved are erased, which bounds the batch.
void gs_persistence_put(gs_hub *hub, const struct gs_target *target, gs_record_kind kind, uint64_t number,
                        const void *message);
void gs_persistence_erase(gs_hub *hub, const struct gs_target *target, gs_record_kind kind, uint64_t first,
                          uint64_t last);

// ---- records.c

// Puts all that has changed into the batch.
void gs_records_collect(gs_hub *hub);
void gs_records_erase_target(struct gs_target *target);
gs_status gs_records_restore(gs_hub *hub, gs_database *database, gs_error *err);

#endif
