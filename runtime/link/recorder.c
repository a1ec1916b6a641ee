// Turns what the target reports into events in the outbox. The target waits while this runs.
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/terminal.h"
#include "link/state.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"
#include "rpc/graph_message.h"
#include "rpc/kept.h"
#include "rpc/trend.h"

static uint64_t key_of(unsigned sort, uint64_t id, const void *subject) {
  return gs_random_bits(gs_random_bits(sort, id), (uintptr_t)subject) | 1;
}

// Takes the lock, unless there is nothing to record.
static bool enter(gs_link *link) {
  if (gs_link_is_inherited(link)) return false;
  pthread_mutex_lock(&link->lock);
  if (!link->ended) return true;
  pthread_mutex_unlock(&link->lock);
  return false;
}

static void leave(gs_link *link, bool urgent) {
  bool has_batch =
      gs_outbox_unsent(&link->outbox) >= GS_OUTBOX_BATCH && gs_link_has_room(link) && !link->batch_ns;
  link->urgent |= urgent;
  pthread_mutex_unlock(&link->lock);
  if (urgent || has_batch) pthread_cond_signal(&link->sendable);
}

#define RECORD(link, key, NAME, ...) \
  gs_outbox_add(&(link)->outbox, &GS_PB(target_event, .body_case = GS_TARGET_EVENT(NAME), __VA_ARGS__), (key))

static bool pack_graph(const gs_graph *graph, gs_payloads *reports) {
  gs_graph_cursor cursor = {0};
  bool packed = true;
  for (bool last = false; packed && !last;) {
    gs_arena arena = {0};
    gs_pb_graph_part *part = gs_graph_encode_part(graph, &cursor, &arena);
    packed = part && gs_payloads_add(reports, &GS_PB(report, .body_case = GS_REPORT(GRAPH), .graph = part));
    last = part && part->last;
    gs_arena_free(&arena);
  }
  return packed;
}

static gs_linked_root *find_root(const gs_link *link, const gs_graph *graph) {
  GS_EACH (root, link->roots) {
    if (root->graph == graph) return root;
  }
  return NULL;
}

static void on_root_added(void *context, const gs_graph *graph) {
  gs_link *link = context;
  if (!enter(link)) return;
  gs_linked_root added = {.graph = graph, .span = GS_PB(run_span, .root = (char *)graph->name)};
  GS_EACH (earlier, link->roots) {  // one that has been built anew keeps its runs
    if (!strcmp(earlier->span.root, graph->name)) earlier->graph = graph;
  }
  if (!find_root(link, graph)) (void)gs_vector_push(&link->roots, added);
  gs_linked_root *root = find_root(link, graph);
  if (root) {
    gs_payloads_free(&root->reports);
    root->sent = !pack_graph(graph, &root->reports);
  }
  leave(link, false);
}

static void extend_span(gs_link *link, gs_linked_root *root, int64_t step) {
  gs_pb_run_span *span = &root->span;
  if (root->has_run && step <= span->last) return;
  if (root->has_run && span->first == span->last) span->stride = step - span->last;
  bool fits = root->has_run && step == span->last + span->stride;
  if (root->has_run && !fits && link->outbox.events.count >= GS_OUTBOX_CROWDED) {
    span->stride = 1;  // coarser, but it takes no room
  } else if (!fits) {
    if (root->has_run) RECORD(link, 0, SPAN, .span = span);
    span->first = step;
    span->stride = 1;
  }
  span->last = step;
  root->has_run = true;
}

// True if there was any.
static bool clear_work(gs_link *link) {
  gs_pb_work *work = link->work;
  link->work = NULL;
  bool had = work != NULL;
  gs_message_free(work);
  return had;
}

void gs_link_record_work_done(gs_link *link) {
  if (enter(link)) leave(link, clear_work(link));
}

static void on_progressed(void *context, const char *what, int64_t done, int64_t total) {
  gs_link *link = context;
  if (!enter(link)) return;
  clear_work(link);
  link->work_ns = gs_monotonic_ns();
  link->work = gs_message_clone(&GS_PB(work, .what = (char *)what, .done = done, .total = total), NULL);
  leave(link, true);
}

static void on_began_collective(void *context, uint64_t count) {
  gs_link *link = context;
  if (!enter(link)) return;
  link->collectives = count;
  leave(link, true);
}

static void on_rewound(void *context, int64_t step, size_t kept_roots) {
  gs_link *link = context;
  if (!enter(link)) return;
  GS_EACH (root, link->roots) root->has_run = root->has_run && gs_span_cut(&root->span, step);
  RECORD(link, 0, REWOUND, .rewound = step, .kept_roots = (uint32_t)kept_roots);
  leave(link, false);
}

static void on_run_began(void *context, const gs_position *position) {
  gs_link *link = context;
  if (!enter(link)) return;
  link->position = *position;
  link->position.depth = 0;
  if (position->node) link->first_node = *position->node, link->position.node = &link->first_node;
  link->moved = true;
  if (link->work && gs_monotonic_ns() - link->work_ns > GS_NS_PER_S)
    clear_work(link);  // replays begin runs too
  gs_linked_root *root = find_root(link, position->root);
  if (root) extend_span(link, root, position->step);
  leave(link, false);
}

static void record_hit(gs_link *link, const gs_hit *hit, uint64_t key) {
  gs_evidence_tensor evidence[GS_MAX_EVIDENCE];
  char *names[GS_MAX_EVIDENCE];
  bool is_calm = !link->batch_ns && link->outbox.events.count < GS_OUTBOX_CROWDED;
  size_t count =
      is_calm || hit->stops || hit->cause
          ? gs_evidence_choose(&link->evidence, hit, link->outbox.tensor_bytes, link->crowding, evidence)
          : 0;
  for (size_t i = 0; i < count; i++) names[i] = (char *)evidence[i].value->name;
  gs_arena arena = {0};
  gs_hit_message room;
  gs_pb_hit *message = gs_hit_encode(hit, &room);
  message->cause = gs_cause_encode(hit->cause, &arena);
  message->n_kept = count;
  message->kept = names;
  bool recorded = RECORD(link, key, HIT, .hit = message, .stops = hit->stops);
  link->dropped_hits += !recorded;
  gs_arena_free(&arena);
  for (size_t i = 0; recorded && i < count; i++) {
    gs_kept_message kept;
    if (evidence[i].tensor)
      RECORD(link, 0, KEPT,
             .kept = gs_kept_encode(&hit->position, evidence[i].value, evidence[i].tensor, &kept));
  }
}

static void on_hit(void *context, const gs_hit *hit) {
  gs_link *link = context;
  if (!enter(link)) return;
  uint64_t key = key_of(GS_TARGET_EVENT(HIT), hit->watch_id, hit->value->name);
  gs_pb_target_event *earlier = hit->stops || hit->cause ? NULL : gs_outbox_find_repeat(&link->outbox, key);
  if (earlier)
    earlier->hit->count++;
  else
    record_hit(link, hit, key);
  leave(link, hit->cause != NULL);  // the target may be about to crash
}

static void on_mistake(void *context, const gs_mistake *mistake) {
  gs_link *link = context;
  if (!enter(link)) return;
  gs_mistake_message room;
  RECORD(link, 0, MISTAKE, .mistake = gs_mistake_encode(mistake, &room));
  leave(link, true);
}

static void record_unchecked(gs_link *link, gs_pb_unchecked *unchecked) {
  if (gs_unchecked_set_add(&link->unchecked, unchecked)) RECORD(link, 0, UNCHECKED, .unchecked = unchecked);
}

static void on_unchecked(void *context, const gs_unchecked *unchecked) {
  gs_link *link = context;
  if (!enter(link)) return;
  gs_unchecked_message room;
  record_unchecked(link, gs_unchecked_encode(unchecked, &room));
  leave(link, true);
}

void gs_link_record_health(gs_link *link, size_t room) {
  gs_health *health = link->target.health;
  if (!health) return;
  gs_health_bytes bytes = {0};
  bool is_whole = !gs_health_has_lost(health);
  for (; !link->ended && link->outbox.health_bytes < room && gs_health_take(health, GS_CHUNK_BYTES, &bytes);
       bytes.count = 0) {
    is_whole &= RECORD(link, 0, HEALTH, .health = {bytes.count, bytes.items});
    if (bytes.count < GS_CHUNK_BYTES && room != SIZE_MAX) break;  // or it would chase a quick target
  }
  gs_vector_free(&bytes);
  if (!is_whole && !link->ended)
    record_unchecked(link,
                     &GS_PB(unchecked, .what = "some steps of the health record",
                            .reason = "the server was away or behind, and the target had no more room"));
}

static void on_sampled(void *context, const gs_sample *sample) {
  gs_link *link = context;
  if (!enter(link)) return;
  uint64_t key = key_of(GS_TARGET_EVENT(SAMPLE), sample->pin_id, NULL);
  gs_pb_target_event *earlier = gs_outbox_find_repeat(&link->outbox, key);
  gs_trend trend = gs_trend_of(sample->step, &sample->summary);
  gs_trend_message room;
  bool is_recorded;
  if (earlier) {
    gs_trend both = gs_trend_decode(earlier->sample->point);
    gs_trend_merge(&both, &trend);
    gs_pb_history_point *point = gs_message_clone(gs_trend_encode(&both, &room), NULL);
    if (point) gs_message_free(earlier->sample->point), earlier->sample->point = point;
    is_recorded = point != NULL;
  } else {
    is_recorded =
        RECORD(link, key, SAMPLE,
               .sample = &GS_PB(sample, .pin = sample->pin_id, .point = gs_trend_encode(&trend, &room)));
  }
  if (!is_recorded)
    record_unchecked(link, &GS_PB(unchecked, .what = "some steps of pinned tensors",
                                  .reason = "the target had no room to queue their summaries"));
  leave(link, false);
}

void gs_link_record_state_again(gs_link *link) {
  if (link->ended) return;
  if (link->stop) RECORD(link, 0, STOP, .stop = link->stop);
  if (link->end) RECORD(link, 0, END, .end = link->end), link->moved = link->position.root;
}

static void on_stopped(void *context, const gs_stop *stop) {
  gs_link *link = context;
  if (!enter(link)) return;
  gs_stop_message room;
  gs_pb_stop *message = gs_stop_encode(stop, &room);
  message->number = ++link->stop_count;
  message->time = gs_unix_time_s();
  gs_message_free(link->stop);
  link->stop = gs_message_clone(message, NULL);
  link->moved = false;
  clear_work(link);
  gs_link_record_health(link, GS_HEALTH_MAX_WAITING);
  RECORD(link, 0, STOP, .stop = message);
  leave(link, true);
}

static void on_resumed(void *context) {
  gs_link *link = context;
  if (!enter(link)) return;
  gs_message_free(link->stop);
  link->stop = NULL;
  if (!gs_outbox_retract_stop(&link->outbox)) RECORD(link, 0, RESUMED, .resumed = &GS_PB(empty, ));
  leave(link, link->batch_ns || link->crowding > 1);
}

// Whatever the host, its own output must show that its results are not the program's alone.
static void on_edited(void *context, const gs_edit_event *edit) {
  (void)context;
  gs_warn("%s set the tensor '%s' of root %s at step %" PRId64 "; what follows is computed from that edit",
          *edit->user ? edit->user : "a client", edit->value->name, edit->root->name, edit->position.step);
}

static void record_end(gs_link *link, gs_pb_end end) {
  gs_link_record_health(link, SIZE_MAX);
  RECORD(link, 0, END, .end = &end);
  link->ended = !link->target.is_archive;
  if (link->ended) return;
  clear_work(link);
  gs_message_free(link->end);
  link->end = gs_message_clone(&end, NULL);
}

static void on_ended(void *context, const gs_end *end) {
  gs_link *link = context;
  if (!enter(link)) return;
  gs_end_message room;
  record_end(link, *gs_end_encode(end, &room));
  leave(link, true);
}

void gs_link_record_end(gs_link *link, bool killed) {
  if (!enter(link)) return;
  bool completed_step = link->position.root && !killed;
  record_end(link, GS_PB(end, .steps = link->position.step + completed_step, .killed = killed));
  leave(link, true);
}

void gs_link_record_detachment(gs_link *link, gs_end end) {
  if (!enter(link)) return;
  gs_end_message room;
  gs_end_encode(&end, &room)->detached = true;
  record_end(link, room.message);
  leave(link, true);
}

void gs_link_record_reply(gs_link *link, const gs_pb_reply *reply, bool urgent) {
  if (!enter(link)) return;
  RECORD(link, 0, REPLY, .reply = (gs_pb_reply *)reply);
  leave(link, urgent);
}

gs_listener gs_link_listener(gs_link *link) {
  return (gs_listener){.root_added = on_root_added,
                       .own_watch_set = gs_link_note_own_watch,
                       .edited = on_edited,
                       .run_began = on_run_began,
                       .hit = on_hit,
                       .mistake = on_mistake,
                       .unchecked = on_unchecked,
                       .stopped = on_stopped,
                       .resumed = on_resumed,
                       .sampled = on_sampled,
                       .rewound = on_rewound,
                       .progressed = on_progressed,
                       .began_collective = on_began_collective,
                       .ended = on_ended,
                       .keeps_tensors = true,
                       .context = link};
}
