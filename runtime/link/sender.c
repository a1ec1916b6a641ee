// Sends graphs, events and heartbeats. Only this thread frees events while the link is connected, so it
// can pack them without holding the lock.
#include "base/clock.h"
#include "link/state.h"
#include "rpc/event_message.h"

enum { MAX_REPORT_EVENTS = 256 };
#define PROGRESS_NS (GS_NS_PER_S / 10)
#define HEARTBEAT_NS GS_NS_PER_S

static bool send_graph(gs_link *link, gs_linked_root *root) {
  gs_payloads copies = {0};  // since the listener may replace them meanwhile
  bool sent = root->sent = gs_vector_reserve(&copies, root->reports.count);
  for (; sent && copies.count < root->reports.count; copies.count++)
    copies.items[copies.count] = gs_payload_copy(root->reports.items[copies.count]);
  pthread_mutex_unlock(&link->lock);
  GS_EACH (copy, copies) sent = sent && gs_stream_send(link->stream, gs_payload_copy(*copy), false);
  gs_payloads_free(&copies);
  pthread_mutex_lock(&link->lock);
  return sent;
}

static gs_linked_root *unsent_root(const gs_link *link) {
  GS_EACH (root, link->roots) {
    if (!root->sent) return root;
  }
  return NULL;
}

// The events that are being sent as one batch, which may take several reports.
typedef struct batch {
  size_t left;
  bool is_urgent;
  int64_t began_ns;
} batch;

static int64_t calm_period_ns(const gs_link *link) {
  return GS_MIN(GS_MAX(link->crowding / 4, 1) * PROGRESS_NS, HEARTBEAT_NS);
}

// How many events are to go now. Only an urgent batch goes whether or not the server has room.
static size_t events_due(gs_link *link, batch *b, int64_t now_ns) {
  size_t unsent = gs_outbox_unsent(&link->outbox);
  bool is_time = now_ns - b->began_ns >= GS_MAX(link->batch_ns, calm_period_ns(link)) ||
                 (unsent >= GS_OUTBOX_BATCH && !link->batch_ns);
  if (link->urgent || (!b->left && unsent && is_time)) *b = (batch){unsent, link->urgent, now_ns};
  b->left = GS_MIN(b->left, unsent);
  return b->is_urgent || gs_link_has_room(link) ? GS_MIN(b->left, MAX_REPORT_EVENTS) : 0;
}

static bool send_progress(gs_link *link, batch *b, size_t event_count) {
  gs_arena arena = {0};
  gs_pb_target_event *events[MAX_REPORT_EVENTS];
  gs_pb_progress progress =
      GS_PB(progress, .events = events, .n_events = gs_outbox_take(&link->outbox, events, event_count),
            .spans = gs_message_list(GS_PB_TYPE(run_span), link->roots.count, &arena),
            .dropped_hits = link->dropped_hits, .collectives = link->collectives,
            .work = link->work ? gs_message_clone(link->work, &arena) : NULL);
  GS_EACH (root, link->roots) {
    if (root->has_run && progress.spans) *progress.spans[progress.n_spans++] = root->span;
  }
  gs_link_report_own_watches(link, &progress, &arena);
  link->urgent = false;
  b->left -= event_count;
  gs_position_message room;
  if (link->moved &&
      !(b->is_urgent && b->left)) {  // a position must not overtake the stops that came before it
    progress.position = gs_position_encode(&link->position, &room);
    link->moved = false;
  }
  gs_pb_report report = GS_PB(report, .body_case = GS_REPORT(PROGRESS), .progress = &progress);
  pthread_mutex_unlock(&link->lock);
  bool sent = gs_stream_send(link->stream, gs_payload_pack(&report), false);
  pthread_mutex_lock(&link->lock);
  gs_arena_free(&arena);
  return sent;
}

void *gs_link_send(void *context) {
  gs_link *link = context;
  batch b = {.began_ns = gs_monotonic_ns()};
  int64_t sent_ns = b.began_ns + PROGRESS_NS - HEARTBEAT_NS, health_ns = 0;
  pthread_mutex_lock(&link->lock);
  for (bool alive = true; alive && link->connected;) {
    gs_outbox_acknowledge(&link->outbox, link->acknowledged);
    int64_t now_ns = gs_monotonic_ns();
    gs_health *health = link->target.health;
    if (health &&
        (now_ns - health_ns >= 4 * calm_period_ns(link) || gs_health_waiting(health) >= GS_CHUNK_BYTES)) {
      gs_link_record_health(link, GS_HEALTH_MAX_WAITING);
      health_ns = now_ns;
    }
    gs_linked_root *root = unsent_root(link);
    size_t event_count = root ? 0 : events_due(link, &b, now_ns);
    int64_t period_ns = link->moved && !link->batch_ns ? calm_period_ns(link) : HEARTBEAT_NS;
    if (root) {
      alive = send_graph(link, root);
    } else if (link->urgent || event_count || (link->own_watches.count && !link->sent_own_watches) ||
               now_ns - sent_ns >= period_ns) {
      sent_ns = now_ns;
      alive = send_progress(link, &b, event_count);
    } else {
      gs_cond_wait_until(&link->sendable, &link->lock, now_ns + PROGRESS_NS);
    }
  }
  gs_stream_cancel(link->stream);
  pthread_mutex_unlock(&link->lock);
  return NULL;
}
