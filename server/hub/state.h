// The hub's data: the hub itself, its targets and their jobs. Private to server/hub, as are all its headers
// but hub.h, access.h and embed.h. Each module has a header of its own, and calls only those above it here:
//
//   history, hit_log, timeline, pages   bounded lists, which know nothing of the hub
//   events, persistence, commands       the three ways out: to clients, to the disk and to targets
//   target, unchecked, throttle, kept   what is known of one target
//   mistakes, health                    and of how it trains
//   rule, rule_matches, rules           watches and breakpoints
//   incidents, hits                     what they find
//   job, names                          ranks that act as one; which target a request means, and whose it is
//   rule_calls, control, pins,          the clients' calls about a target
//     queries, kept_query, relay, causes, health_query
//   lifecycle, progress, attach         a target's states, and the link that drives them
//   tokens                              who may call at all
//   subscriptions, records,             all of it at once: as a snapshot, and on disk
//     eviction, saver
//   hub                                 the table of methods, and the tick
//
// 1. One thread does everything, and nothing waits: a call that cannot be answered yet is put in a list.
// 2. Each round is short, so that a client's call never waits behind a fan-out to hundreds of peers.
// 3. A list of messages that a function gives lies in `scratch`, and is empty if that has failed.
#ifndef GS_HUB_STATE_H
#define GS_HUB_STATE_H

#include <string.h>

#include "base/map.h"
#include "graph/graph.h"
#include "graphstep/state/records.pb-c.h"
#include "hub/access.h"
#include "hub/hit_log.h"
#include "hub/hub.h"
#include "hub/limits.h"
#include "hub/timeline.h"
#include "rpc/address.h"
#include "rpc/unchecked_set.h"
#include "store/store.h"

typedef struct gs_target gs_target;

// What a job knows of one of its ranks.
typedef struct gs_rank {
  gs_pb_member shown;
  uint64_t collectives;
  bool stopped_for_echo;  // all the hits of its stop came from another rank
  uint64_t last_order;    // the number of the last order to go that it was told of
  enum {
    GS_TOLD_NOTHING,  // since its last stop
    GS_TOLD_TO_GO,
    GS_TOLD_TO_JOIN,
    GS_TOLD_TO_MAKE_WAY,  // to run until the ranks that were told to go have stopped
    GS_TOLD_TO_PAUSE,
    GS_TOLD_TO_TRAVEL,  // or to write; it stops again by itself
  } told;
} gs_rank;

// One cause, as the ranks of a job see it.
typedef struct gs_incident {
  uint64_t id, watch;  // as in Hit; a hash of the watch's text
  int64_t first_step, last_step;
  bool has_origin, has_stopped;
} gs_incident;

typedef struct gs_job {
  char *id, *name;
  GS_VECTOR(gs_target *) ranks;  // by rising rank
  enum { GS_JOB_IDLE, GS_JOB_HOLD, GS_JOB_GO, GS_JOB_STEP } order;
  uint64_t orders_to_go, halts;      // so far
  int64_t until_step;                // with GS_JOB_GO
  int64_t since_ns;                  // when it was halted, or a rank began to be in the way
  gs_target *halted_by, *stepped;    // whose stop halted it, while that lasts; who was last stepped
  GS_VECTOR(gs_incident) incidents;  // the latest
} gs_job;

typedef struct gs_kept_tensor {
  uint64_t number;
  const char *root;  // the target's own string
  char *name;
  int64_t step;
  uint64_t event;  // 0 if the target did not say
  bool updated;
  size_t size;
  gs_payload *unsaved;  // its record, until that is on disk
  bool is_collected;
} gs_kept_tensor;

// Zero it to start.
typedef struct gs_kept {
  GS_VECTOR(gs_kept_tensor) tensors;  // oldest first
  size_t bytes;
} gs_kept;

// Where a target's health record lies on disk. Zero it to start.
typedef struct gs_health_index {
  GS_VECTOR(Graphstep__V1__StoredShelf) shelves;
  GS_VECTOR(int64_t) cuts;  // the steps at which it has been cut, rising
} gs_health_index;

typedef struct gs_persistence {
  gs_persistence_options options;
  gs_store *store;  // NULL if nothing is kept
  gs_batch batch;   // the next one; until it is collected, it has only erasures and chunks of health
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
  uint64_t lasting_event;                // the last that told of more than where the target stands
  bool changed;
  bool was_trimmed;  // and the user was told
} gs_target_records;

typedef struct gs_target_root {
  gs_graph *graph;
  gs_payloads parts;  // as they came, to be passed on
  bool is_saved;
} gs_target_root;

// A target is hidden from its hello until its graphs have come. After that it is running or stopped
// ("live"), or lost, from which it may come back, or ended, which is final. An archive, such as a dump, has
// ended but goes on answering for as long as it is connected.
struct gs_target {
  gs_hub *hub;
  gs_pb_target shown;  // its position, stop, end and work are on the heap; the rest is borrowed from below
  gs_pb_hello *hello;
  gs_arena names;
  uint64_t server_start;   // as in gs_persistence, when it first dialled
  double first_dialled_s;  // since 1970, by the server's clock
  GS_VECTOR(gs_target_root) roots;
  GS_VECTOR(char *) root_names;  // in `names`
  GS_VECTOR(uint32_t) graph_revisions;
  gs_target_root arriving;
  size_t graph_bytes;  // packed

  gs_rpc_call *link;            // NULL while it is not connected
  gs_payload *deferred_report;  // a report that waits for a later round
  int64_t silent_ticks;         // not time, which also passes while the server is suspended
  int64_t absent_ticks;         // without a link
  uint64_t last_event, acknowledged_event, last_stop;
  uint64_t left_at;    // the event that told of its end or loss, which orders those that are gone
  uint64_t heard_at;   // the latest event when it last reported
  bool starting;       // a stop that it announced has yet to come
  bool needs_publish;  // since clients were last told

  gs_pb_mistake *mistakes[64];  // which `shown` counts
  gs_unchecked_set unchecked;
  size_t unchecked_offered;  // the first so many have been in an Outcome
  size_t unchecked_told;     // and so many in that of a command before the latest

  gs_hit_log hits;
  uint64_t hits_dropped_there;
  GS_VECTOR(uint64_t) stopping_hits;
  int64_t rewound_step;                       // of its latest Rewind
  uint64_t hit_before_rewind;                 // the hub's last then
  GS_VECTOR(uint64_t) watch_ids, watch_hits;  // as in Target
  uint64_t last_own_watch;                    // the id of the one that was last looked for
  size_t own_watch_count;
  gs_timeline timeline;
  gs_kept kept;
  gs_health_index health;
  gs_target_records records;
  uint32_t batch_ms, crowding;  // as in Command
  uint64_t debt_ms;  // how long it would take at its share of the limit to send the hits that it has

  gs_job *job;  // NULL unless it is a rank
  gs_rank rank;
  bool is_archive;            // and connected
  bool is_confined;           // it dialled with a token other than the server's own
  bool lost_name_to_another;  // the name that it asked for was another user's
  bool was_told_to_die;
  bool was_restored;  // and has not dialled since
};

typedef GS_VECTOR(struct gs_rule *) gs_rules;

typedef struct gs_throttle {
  uint64_t level;  // hits beyond the steady limit
  size_t sharers;  // the targets that have been told to fold
  bool is_on;
} gs_throttle;

struct gs_hub {
  gs_token token;            // the server's own
  gs_map tokens;             // those that were issued from it, by id
  gs_rpc_calls guest_calls;  // the open calls that were made with those

  GS_VECTOR(gs_target *) targets;
  gs_rules watches, breakpoints;  // by rising id
  double no_left_overs_at_s[2];   // among the breakpoints and the watches, when last looked for; or 0
  GS_VECTOR(struct gs_pin *) pins;
  GS_VECTOR(struct gs_subscriber *) subscribers;
  GS_VECTOR(struct gs_waiter *) waiters;
  GS_VECTOR(struct gs_relay *) relays;
  GS_VECTOR(struct gs_confirmation *) confirmations;
  uint64_t last_watch, last_breakpoint, last_pin, last_hit, last_command, sequence;
  GS_VECTOR(gs_target *) deferring;  // those with such a report, in their order
  size_t round_bytes;                // of the reports that this round has taken in
  gs_rpc_flush_queue unflushed;      // the calls that have events or rules to take, a few in each round
  size_t connected_targets;
  bool matches_are_stale, has_unsaved_tokens;
  size_t next_to_publish;  // among the targets

  GS_VECTOR(gs_pb_notice *) notices;
  bool notices_changed;  // since they were saved
  void (*warn)(const char *text);
  gs_payload *snapshots[2];  // by read_only; until the next event or tick, as many may need one at once
  int64_t catch_up_ns;       // when all get one, for the events that were withheld; 0 if none were
  size_t snapshot_bytes;     // of the latest
  uint64_t skipped_events;
  size_t hits_offered;  // to each client, beyond the steady limit
  gs_throttle throttle;

  gs_persistence persistence;
  size_t unsaved_tensor_bytes, kept_queries, kept_query_bytes;
  size_t unsaved_health_bytes, saving_health_bytes, health_query_count;
  GS_VECTOR(struct gs_health_query *) waiting_health_queries;  // for the next save to begin

  int64_t now_ns;
  gs_address_text address;
  bool expects_target;  // as in Snapshot
  gs_arena scratch;     // emptied after each message
};

// A handler of a Debugger method. If it succeeds it has finished the call or taken it over. `message`
// is the request, and lies in the scratch arena.
typedef gs_status gs_handler(gs_hub *hub, gs_rpc_call *call, const void *message, gs_error *err);

// Finishes the call, unless the scratch arena failed while the response was being built.
static inline gs_status gs_hub_reply(gs_hub *hub, gs_rpc_call *call, const void *response, gs_error *err) {
  return hub->scratch.failed ? gs_out_of_memory(err) : gs_rpc_call_reply(call, response);
}

// Read-only clients may fill only half of any room, so that they cannot shut the users out.
static inline int gs_limit_for(const gs_rpc_call *call, int limit) {
  return call->caller.role == GS_ROLE_READ_ONLY ? limit / 2 : limit;
}

static inline bool gs_target_is_live(const gs_target *target) {
  return target->shown.state == GS_STATE(RUNNING) || target->shown.state == GS_STATE(STOPPED);
}

static inline bool gs_target_is_hidden(const gs_target *target) {
  return target->shown.state == GS_STATE(STATE_UNSPECIFIED);
}

static inline bool gs_target_belongs_to(const gs_target *target, const char *user) {
  return !strcmp(target->shown.owner, user);
}

// A job counts as one target, under an id of its own.
static inline const char *gs_target_job_id(const gs_target *target) {
  return target->job ? target->job->id : target->shown.id;
}

// The targets that a request means: the job's ranks or, with a NULL job, the target alone.
typedef struct gs_target_span {
  gs_target *const *items;
  size_t count;
} gs_target_span;

static inline gs_target_span gs_ranks_of(const gs_job *job, gs_target *const *target) {
  return job ? (gs_target_span){job->ranks.items, job->ranks.count} : (gs_target_span){target, 1};
}

// Whether it takes rules and queries.
static inline bool gs_target_answers(const gs_target *target) {
  return gs_target_is_live(target) || (target->is_archive && target->shown.end);
}

// Takes a pointer out of a vector that holds it once.
#define GS_REMOVE_ITEM(vector, item)                  \
  do {                                                \
    size_t gs_at = 0;                                 \
    while ((vector)->items[gs_at] != (item)) gs_at++; \
    gs_vector_remove((vector), gs_at);                \
  } while (0)

#endif
