// Calls carry nothing that tells jobs apart, so a job is a connection.
#include "mindspore/listener.h"

#include <string.h>

#include "base/clock.h"
#include "mindspore/job.h"
#include "rpc/connections.h"
#include "rpc/server.h"

#define SERVICE "/debugger.EventListener/"
#define SWEEP_NS (GS_NS_PER_S / 2)

enum { MAX_JOBS = 64, MAX_OPEN_CALLS = 8, MAX_UPLOAD_BYTES = (1 << 30) + (64 << 20), SILENT_PERIODS = 3 };

typedef struct method {
  const char *name;
  gs_ms_sort sort;  // 0 for a heartbeat
  bool is_stream;
} method;

static const method methods[] = {
    {"WaitCMD", GS_MS_WAIT, false},
    {"SendMetadata", GS_MS_STATUS, false},
    {"SendHeartbeat", 0, false},
    {"SendGraph", GS_MS_GRAPH, true},
    {"SendMultiGraphs", GS_MS_GRAPH, true},
    {"SendTensors", GS_MS_TENSORS, true},
    {"SendTensorBase", GS_MS_LAYOUTS, true},
    {"SendTensorStats", GS_MS_DESCRIBED, true},
    {"SendWatchpointHits", GS_MS_HITS, true},
};

typedef struct peer {
  gs_ms_line line;  // first, so that one pointer serves for both
  gs_ms_listener *listener;
  char *name;
  pthread_t thread;
  atomic_bool done;
  _Atomic(gs_payload *) order;  // from the job's thread

  gs_rpc_call *waiting;  // its WaitCMD
  size_t open_calls, upload_bytes;
  int64_t heard_ns, patience_ns;  // the second is 0 until there has been a heartbeat
} peer;

// A call that is still being read.
typedef struct upload {
  peer *peer;
  gs_payloads payloads;
  size_t size_bytes;
} upload;

struct gs_ms_listener {
  gs_ms_server server;
  gs_arena arena;
  gs_rpc_server *rpc;
  GS_VECTOR(peer *) peers;
  pthread_t thread;

  pthread_mutex_t lock;  // guards the rest
  pthread_cond_t changed;
  bool woken, stopping;
};

static void wake(void *context) {
  gs_ms_listener *listener = context;
  pthread_mutex_lock(&listener->lock);
  listener->woken = true;
  pthread_cond_signal(&listener->changed);
  pthread_mutex_unlock(&listener->lock);
}

// ---- On a job's thread

static void give_order(gs_ms_line *line, const gs_ms_pb_reply *reply) {
  peer *p = (peer *)line;
  gs_payload_free(atomic_exchange(&p->order, gs_payload_pack(reply)));
  wake(p->listener);
}

static gs_status attach(gs_ms_line *line, gs_link_options options, const gs_link_target *table,
                        gs_link **out_link, gs_error *err) {
  const gs_ms_server *server = &((peer *)line)->listener->server;
  options.server = server->address, options.token = server->token;
  return gs_link_open_target(&options, table, out_link, err);
}

static void *stand_in(void *context) {
  peer *p = context;
  gs_ms_job_serve(&p->line);
  gs_ms_mailbox_close(&p->line.mailbox);
  p->done = true;
  return NULL;
}

// ---- Calls

static void end_upload(upload *u) {
  u->peer->open_calls--;
  u->peer->upload_bytes -= u->size_bytes;
  gs_payloads_free(&u->payloads);
  free(u);
}

static void on_upload_cancelled(gs_rpc_call *call) { end_upload(call->context); }

static void on_wait_cancelled(gs_rpc_call *call) {
  peer *p = call->context;
  p->waiting = NULL;
  gs_ms_mailbox_close(&p->line.mailbox);
}

static void ignore_message(gs_rpc_call *call, gs_payload *message) { (void)call, (void)message; }

static void release_wait(peer *p, gs_payload *order) {
  gs_rpc_call_send_payload(p->waiting, order);
  gs_rpc_call_finish(p->waiting, GS_OK, "");
  p->waiting = NULL;
}

// Only the handshake is accepted in so many words. Any other call would be ended by that.
static gs_ms_pb_reply reply_to(peer *p, gs_ms_sort sort, gs_payload *first) {
  gs_arena arena = {0};
  const gs_ms_pb_status *status =
      first && sort == GS_MS_STATUS ? gs_payload_unpack(first, GS_MS_TYPE(status), &arena) : NULL;
  const gs_ms_pb_heartbeat *beat =
      first && !sort ? gs_payload_unpack(first, GS_MS_TYPE(heartbeat), &arena) : NULL;
  if (beat && beat->period_s > 0)
    p->patience_ns = SILENT_PERIODS * (GS_MIN(beat->period_s, 3600) * GS_NS_PER_S + GS_NS_PER_S / 2);
  bool is_handshake = status && !status->finished;
  gs_arena_free(&arena);
  return is_handshake ? GS_MS_REPLY(ACCEPTED, .accepted = true) : GS_MS_PB(reply, );
}

static void deliver(gs_rpc_call *call, upload *u) {
  static const gs_rpc_call_handler waiting = {.received = ignore_message, .cancelled = on_wait_cancelled};
  peer *p = u->peer;
  gs_ms_sort sort = ((const method *)call->method)->sort;
  gs_ms_pb_reply reply = reply_to(p, sort, u->payloads.count ? u->payloads.items[0] : NULL);
  bool posted = sort && gs_ms_mailbox_post(&p->line.mailbox, sort, &u->payloads);
  end_upload(u);
  if (sort != GS_MS_WAIT) {
    gs_rpc_call_reply(call, &reply);
  } else if (!posted) {  // nobody stands in for it any more, so it may as well run
    gs_rpc_call_reply(call, &GS_MS_REPLY(RUN, .run = &GS_MS_PB(run, .level = "step")));
  } else {
    if (p->waiting) release_wait(p, gs_payload_pack(&reply));
    p->waiting = call;
    call->handler = &waiting;
    call->context = p;
  }
}

static void on_message(gs_rpc_call *call, gs_payload *message) {
  upload *u = call->context;
  const method *m = call->method;
  u->peer->heard_ns = gs_monotonic_ns();
  if (message) u->size_bytes += gs_ms_weight(message), u->peer->upload_bytes += gs_ms_weight(message);
  bool fits = u->peer->upload_bytes <= MAX_UPLOAD_BYTES &&
              (m->sort != GS_MS_GRAPH || u->size_bytes <= GS_MS_MAX_GRAPH_BYTES);
  if (message && (!fits || !gs_vector_push(&u->payloads, gs_payload_copy(message)))) {
    end_upload(u);
    gs_rpc_call_finish(call, GS_RESOURCE_EXHAUSTED, "that is more than the server takes in one call");
  } else if (message && m->is_stream) {
    gs_rpc_call_read(call);
  } else {
    deliver(call, u);
  }
}

static peer *find_peer(gs_ms_listener *listener, const char *name) {
  GS_EACH (known, listener->peers) {
    if (!strcmp((*known)->name, name)) return *known;
  }
  peer *p =
      listener->peers.count < MAX_JOBS && gs_vector_reserve(&listener->peers, 1) ? malloc(sizeof *p) : NULL;
  if (!p) return NULL;
  *p = (peer){{GS_MS_MAILBOX, give_order, attach}, listener, strdup(name), .heard_ns = gs_monotonic_ns()};
  if (p->name && !pthread_create(&p->thread, NULL, stand_in, p))
    return listener->peers.items[listener->peers.count++] = p;
  free(p->name);
  free(p);
  return NULL;
}

static void accept_call(void *context, gs_rpc_call *call, const char *path, const char *bearer) {
  static const gs_rpc_call_handler handler = {.received = on_message, .cancelled = on_upload_cancelled};
  (void)bearer;
  for (size_t i = 0; i < GS_COUNT(methods) && !strncmp(path, SERVICE, strlen(SERVICE)); i++)
    if (!strcmp(path + strlen(SERVICE), methods[i].name)) call->method = &methods[i];
  peer *p = call->method ? find_peer(context, call->peer) : NULL;
  upload *u = p && p->open_calls < MAX_OPEN_CALLS ? calloc(1, sizeof *u) : NULL;
  if (!u) {
    gs_rpc_call_finish(call, call->method ? GS_RESOURCE_EXHAUSTED : GS_UNIMPLEMENTED,
                       call->method ? "the server has too many MindSpore jobs"
                                    : "this address is for MindSpore jobs, and not for clients");
    return;
  }
  (u->peer = p)->open_calls++;
  call->handler = &handler;
  call->context = u;
  gs_rpc_call_read(call);
}

// ---- The listener's thread

static void destroy_peer(peer *p) {
  gs_ms_mailbox_close(&p->line.mailbox);
  pthread_join(p->thread, NULL);
  gs_ms_mailbox_free(&p->line.mailbox);
  gs_payload_free(p->order);
  free(p->name);
  free(p);
}

// A job that crashes says nothing. One that is paused may be silent for as long as it likes.
static void sweep(gs_ms_listener *listener, int64_t now_ns) {
  char *connections = listener->peers.count ? gs_rpc_connections() : NULL;
  for (size_t i = listener->peers.count; i--;) {
    peer *p = listener->peers.items[i];
    if (p->waiting || p->open_calls) continue;
    bool is_silent = p->patience_ns && now_ns - p->heard_ns > p->patience_ns;
    if (!is_silent && (!connections || gs_rpc_is_connected(connections, p->name))) continue;
    gs_ms_mailbox_close(&p->line.mailbox);
    if (p->done) destroy_peer(p), gs_vector_remove(&listener->peers, i);
  }
  free(connections);
}

static void pass_orders_on(gs_ms_listener *listener) {
  GS_EACH (each, listener->peers) {
    peer *p = *each;
    gs_payload *order = p->waiting ? atomic_exchange(&p->order, NULL) : NULL;
    if (order) p->heard_ns = gs_monotonic_ns(), release_wait(p, order);
  }
}

static void *listen_for_jobs(void *context) {
  gs_ms_listener *listener = context;
  for (int64_t sweep_ns = 0;;) {
    pthread_mutex_lock(&listener->lock);
    if (!listener->woken) gs_cond_wait_until(&listener->changed, &listener->lock, sweep_ns);
    listener->woken = false;
    bool stopping = listener->stopping;
    pthread_mutex_unlock(&listener->lock);
    if (stopping) return NULL;
    gs_rpc_server_dispatch(listener->rpc);
    pass_orders_on(listener);
    int64_t now_ns = gs_monotonic_ns();
    if (now_ns >= sweep_ns) sweep(listener, now_ns), sweep_ns = now_ns + SWEEP_NS;
  }
}

static void free_listener(gs_ms_listener *listener) {
  gs_rpc_server_destroy(listener->rpc);
  GS_EACH (p, listener->peers) destroy_peer(*p);
  gs_vector_free(&listener->peers);
  gs_arena_free(&listener->arena);
  free(listener);
}

gs_status gs_ms_listener_create(gs_address *address, gs_ms_server server, gs_ms_listener **out_listener,
                                gs_error *err) {
  gs_ms_listener *listener = malloc(sizeof *listener);
  if (!listener) return gs_out_of_memory(err);
  *listener = (gs_ms_listener){.lock = PTHREAD_MUTEX_INITIALIZER};
  gs_cond_init(&listener->changed);
  listener->server = (gs_ms_server){gs_arena_string(&listener->arena, server.address),
                                    gs_arena_string(&listener->arena, server.token)};
  gs_rpc_server_options options = {
      .accept = accept_call, .accept_context = listener, .wake = wake, .wake_context = listener};
  gs_status status = listener->arena.failed ? gs_out_of_memory(err)
                                            : gs_rpc_server_create(address, &options, &listener->rpc, err);
  if (status == GS_OK && pthread_create(&listener->thread, NULL, listen_for_jobs, listener))
    status = gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
  if (status == GS_OK)
    *out_listener = listener;
  else
    free_listener(listener);
  return status;
}

void gs_ms_listener_destroy(gs_ms_listener *listener) {
  if (!listener) return;
  pthread_mutex_lock(&listener->lock);
  listener->stopping = true;
  pthread_mutex_unlock(&listener->lock);
  wake(listener);
  pthread_join(listener->thread, NULL);
  free_listener(listener);
}
