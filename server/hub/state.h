// What the parts of the hub share. Private to server/hub.
#ifndef GS_HUB_STATE_H
#define GS_HUB_STATE_H

#include "graph/graph.h"
#include "hub/hit_log.h"
#include "hub/hub.h"
#include "hub/job.h"
#include "hub/kept.h"
#include "hub/limits.h"
#include "hub/timeline.h"
#include "rpc/address.h"
#include "rpc/unchecked_set.h"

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
  GS_VECTOR(gs_target_root) roots;
  GS_VECTOR(char *) root_names;  // in `names`
  GS_VECTOR(uint32_t) graph_revisions;
  gs_target_root arriving;
  size_t graph_bytes;  // packed

  gs_call *link;                // NULL while it is not connected
  gs_payload *deferred_report;  // a report that waits for a later round
  int64_t silent_ticks;         // not time, which also passes while the server is suspended
  int64_t absent_ticks;         // without a link
  uint64_t last_event, acknowledged_event, last_stop;
  uint64_t left_at;    // the event that told of its end or loss, which orders those that are gone
  uint64_t heard_at;   // the latest event when it last reported
  bool starting;       // a stop that it announced has yet to come
  bool needs_publish;  // since clients were last told

  gs_unchecked_set unchecked;
  size_t unchecked_offered,
      unchecked_told;  // the first so many were in an Outcome; in one to an earlier command

  gs_hit_log hits;
  uint64_t hits_dropped_there;
  GS_VECTOR(uint64_t) stopping_hits;
  gs_timeline timeline;
  gs_kept kept;
  gs_target_records records;
  uint32_t batch_ms, crowding;  // as in Command
  uint64_t debt_ms;  // how long it would take at its share of the limit to send the hits that it has

  gs_job *job;  // NULL unless it is a rank
  gs_rank rank;
  bool is_archive;    // and connected
  bool is_confined;   // it dialled with a token for targets
  bool was_restored;  // and has not dialled since
};

typedef GS_VECTOR(struct gs_rule *) gs_rules;

typedef struct gs_throttle {
  uint64_t level;  // hits beyond the steady limit
  size_t sharers;  // the targets that have been told to fold
  bool is_on;
} gs_throttle;

struct gs_hub {
  GS_VECTOR(gs_target *) targets;
  gs_rules watches, breakpoints;  // by rising id
  GS_VECTOR(struct gs_pin *) pins;
  GS_VECTOR(struct gs_subscriber *) subscribers;
  GS_VECTOR(struct gs_waiter *) waiters;
  GS_VECTOR(struct gs_relay *) relays;
  GS_VECTOR(struct gs_confirmation *) confirmations;
  uint64_t last_watch, last_breakpoint, last_pin, last_hit, last_command, sequence;
  GS_VECTOR(gs_target *) deferring;  // those with such a report, in their order
  size_t round_bytes;                // of the reports that this round has taken in
  size_t connected_targets;
  bool matches_are_stale, has_inherited_rules;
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

  int64_t now_ns;
  gs_address_text address;
  gs_arena scratch;  // emptied after each message
};

// A handler of a Debugger method. If it succeeds it has finished the call or taken it over. `message`
// is the request, and lies in the scratch arena.
typedef gs_status gs_handler(gs_hub *hub, gs_call *call, const void *message, gs_error *err);

// Finishes the call, unless the scratch arena failed while the response was being built.
static inline gs_status gs_hub_reply(gs_hub *hub, gs_call *call, const void *response, gs_error *err) {
  return hub->scratch.failed ? gs_out_of_memory(err) : gs_call_reply(call, response);
}

// Read-only clients may fill only half of any room, so that they cannot shut the owner out.
static inline int gs_limit_for(const gs_call *call, int limit) {
  return call->caller.role == GS_ROLE_READ_ONLY ? limit / 2 : limit;
}

// ---- targets.c

static inline bool gs_target_is_live(const gs_target *target) {
  return target->shown.state == GS_STATE(RUNNING) || target->shown.state == GS_STATE(STOPPED);
}

static inline bool gs_target_is_hidden(const gs_target *target) {
  return target->shown.state == GS_STATE(STATE_UNSPECIFIED);
}

// Whether it takes rules and queries.
static inline bool gs_target_answers(const gs_target *target) {
  return gs_target_is_live(target) || (target->is_archive && target->shown.end);
}

gs_target *gs_target_by_id(const gs_hub *hub, const char *id);
// `job_id` is as for gs_job_add_rank.
gs_status gs_target_create(gs_hub *hub, const gs_pb_hello *hello, const char *job_id, gs_target **out_target,
                           gs_error *err);
void gs_target_root_free(gs_target_root *root);
gs_status gs_target_take_graph_part(gs_target *target, const gs_pb_graph_part *part, gs_error *err);
// The target's own copy of the name, by whose address timelines tell roots apart. NULL if it has no such
// root.
char *gs_target_root_name(const gs_target *target, const char *name);
void gs_target_destroy(gs_target *target);
void gs_target_set_state(gs_target *target, Graphstep__V1__Target__State state);
void gs_target_set_connected(gs_target *target, bool connected);
void gs_target_publish(gs_target *target);
void gs_targets_tick(gs_hub *hub);

gs_status gs_target_require_live(const gs_target *target, gs_error *err);

// Lists like these two lie in the scratch arena, and are empty if that fails.
gs_pb_target **gs_targets_describe(gs_hub *hub, size_t *out_count);
const gs_graph **gs_targets_graphs(gs_hub *hub, const gs_target *only,
                                   size_t *out_count);  // NULL: all that answer

gs_handler gs_list_targets, gs_get_target, gs_get_graph, gs_get_timeline;

// ---- unchecked.c

void gs_unchecked_take(gs_target *target, const gs_pb_unchecked *unchecked);
void gs_unchecked_note(gs_target *target, const char *what, const char *reason);  // of the server's own
void gs_unchecked_show(gs_target *target);  // after its end has been set
gs_pb_unchecked **gs_unchecked_describe(gs_target *const *targets, size_t target_count, bool only_news,
                                        size_t *out_count);

// ---- names.c

// Gives the target, or its job, a name that no other has.
void gs_target_claim_name(gs_target *target);
void gs_target_restore_name(gs_target *target, const char *name);

// By the name or id of a target or job; with "", the only live one, else the last that ended. A job gives
// its leading rank. GS_NOT_FOUND if there is none.
gs_status gs_target_select(const gs_hub *hub, const char *name, gs_target **out_target, gs_error *err);

// The job of a selected target, unless `name` asked for that rank alone.
gs_job *gs_job_selected(const gs_target *target, const char *name);

// ---- attach.c

void gs_attach_accept(gs_hub *hub, gs_call *call);
void gs_attach_tick(gs_hub *hub);
bool gs_attach_end_round(gs_hub *hub);  // true if reports are still waiting

// Fills in the acknowledgement and the known stop. Does nothing if the target is not connected.
void gs_target_command(gs_target *target, gs_pb_command command);
void gs_target_acknowledge(gs_target *target);  // if there is more to acknowledge

// ---- control.c

static inline bool gs_command_is_travel(const gs_pb_command *command) {
  return command->body_case == GS_COMMAND(TRAVEL) || command->body_case == GS_COMMAND(WRITE);
}

// Answers the calls that were waiting for what has just happened.
void gs_control_poll_waiters(gs_hub *hub);
void gs_control_take_reply(gs_target *target, const gs_pb_reply *reply);
gs_handler gs_resume_target, gs_pause_target, gs_kill_target, gs_detach_target, gs_recheck;
gs_handler gs_travel_target, gs_write_tensor;

// ---- rules.c

gs_pb_watch **gs_watches_describe(gs_hub *hub, size_t *out_count);
gs_pb_breakpoint **gs_breakpoints_describe(gs_hub *hub, size_t *out_count);
gs_status gs_watch_require(const gs_hub *hub, uint64_t id, gs_error *err);
void gs_rules_count_hit(gs_hub *hub, gs_pb_hit *hit);
void gs_rules_adopt(gs_target *target, const gs_pb_hello *hello);
void gs_rules_add_to_welcome(gs_target *target, const gs_pb_hello *hello, gs_pb_welcome *welcome);
void gs_rules_take_reply(gs_target *target, const gs_pb_reply *reply);
void gs_rules_note_idle(gs_target *target);
void gs_rules_collect(gs_hub *hub);
gs_status gs_rules_restore(gs_hub *hub, const gs_pb_rule *stored, gs_error *err);
void gs_rules_tick(gs_hub *hub);
void gs_rules_free(gs_hub *hub);
gs_handler gs_add_watch, gs_update_watch, gs_remove_watch, gs_list_watches, gs_check_watch, gs_list_presets;
gs_handler gs_add_breakpoint, gs_update_breakpoint, gs_remove_breakpoint, gs_list_breakpoints;

// ---- hits.c

typedef struct gs_hit_ref {
  gs_target *target;  // NULL if there is no such hit
  size_t at;          // in its log
} gs_hit_ref;

// The hit with which the job's latest fault began.
gs_hit_ref gs_hits_first_bad(const gs_job *job);

void gs_hits_trim(gs_target *target);
void gs_hits_show_counts(gs_target *target);
void gs_hits_count_missed(gs_target *target, uint64_t acknowledged);
void gs_hits_record(gs_target *target, gs_pb_hit *hit, bool stops);
gs_pb_hit_list gs_hits_after(gs_target *const *targets, size_t target_count, uint64_t after_id, size_t limit);
gs_pb_hit **gs_hits_stopping(gs_target *target, size_t *out_count);
gs_pb_hit **gs_hits_recent(gs_hub *hub, size_t *out_count);
gs_handler gs_list_hits;

// ---- causes.c

gs_handler gs_why, gs_extract;

// ---- pins.c

gs_pb_pin **gs_pins_describe(gs_hub *hub, const gs_target *only, size_t *out_count);  // NULL: all
void gs_pins_take_sample(gs_target *target, const gs_pb_sample *sample);
void gs_pins_adopt(gs_target *target, const gs_pb_hello *hello);
void gs_pins_add_to_welcome(gs_target *target, gs_pb_welcome *welcome);
void gs_pins_rewind(gs_target *target, int64_t step);
void gs_pins_forget_future(gs_target *target);
void gs_pins_forget(gs_target *target);
void gs_pins_collect(gs_hub *hub);
gs_status gs_pins_restore(gs_target *target, const gs_pb_stored_pin *stored, gs_error *err);
gs_status gs_pins_restore_page(gs_target *target, uint64_t pin, const gs_pb_history *page, gs_error *err);
gs_handler gs_add_pin, gs_remove_pin, gs_list_pins, gs_get_history;

// ---- relay.c

void gs_relay_accept(gs_hub *hub, gs_call *call);
void gs_relay_take_reply(gs_target *target, const gs_pb_reply *reply);
gs_status gs_relay_ask(gs_hub *hub, gs_call *call, const char *target_name, gs_pb_query query, gs_error *err);
void gs_relay_abandon(gs_target *target);
gs_handler gs_read_tensor, gs_read_tile, gs_read_histogram, gs_find_nonfinite, gs_survey_root;
gs_handler gs_search_past, gs_study_precision, gs_study_diff;

// ---- eviction.c

void gs_eviction_tick(gs_hub *hub);
void gs_eviction_fit_budget(gs_hub *hub, size_t size_bytes);

// ---- throttle.c

// `hits` counts the repeats that were folded into the events.
void gs_throttle_take_report(gs_target *target, uint64_t events, uint64_t hits);
void gs_throttle_tick(gs_hub *hub);
uint32_t gs_throttle_crowding(const gs_hub *hub);

// ---- events.c

// For a hit that may be withheld when there are too many. Clients then soon get a snapshot.
void gs_hub_offer_hit(gs_hub *hub, gs_pb_hit *hit);
void gs_hub_remember_notice(gs_hub *hub, const gs_pb_notice *notice);
void gs_events_tick(gs_hub *hub);
void gs_events_free(gs_hub *hub);
void gs_hub_publish(gs_hub *hub, gs_pb_event event);
#define GS_PUBLISH(hub, NAME, ...) \
  gs_hub_publish((hub), GS_PB(event, .body_case = GS_EVENT(NAME), __VA_ARGS__))
gs_handler gs_subscribe;

// Takes a pointer out of a vector that holds it once.
#define GS_REMOVE_ITEM(vector, item)                  \
  do {                                                \
    size_t gs_at = 0;                                 \
    while ((vector)->items[gs_at] != (item)) gs_at++; \
    gs_vector_remove((vector), gs_at);                \
  } while (0)

#endif
