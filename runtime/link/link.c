// Opening and closing a link, and keeping it connected in between.
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/terminal.h"
#include "link/state.h"
#include "rpc/token.h"

enum { ID_DIGITS = 16 };
#define WELCOME_TIMEOUT_NS (10 * GS_NS_PER_S)
#define FIRST_REDIAL_NS (GS_NS_PER_S / 20)
#define LONGEST_REDIAL_NS GS_NS_PER_S
#define CLOSE_TIMEOUT_NS (5 * GS_NS_PER_S)
#define ABANDON_TIMEOUT_NS (GS_NS_PER_S / 2)

// These three are called with the lock held.
static bool is_drained(const gs_link *link) {
  return link->outbox.numbered == link->outbox.events.count && link->acknowledged >= link->outbox.last_number;
}

static bool is_delivered(const gs_link *link) { return link->ended && is_drained(link); }

static bool wait_for_change(gs_link *link, int64_t until_ns) {
  return gs_cond_wait_until(&link->changed, &link->lock, until_ns);
}

// Commands go by the name, so the user is told when it is not the one that they asked for.
static void take_name(gs_link *link, const char *name) {
  if (!*name || !strcmp(link->name ? link->name : link->hello->name, name)) return;
  free(link->name);
  link->name = strdup(name);
  gs_note(GS_FAINT, "note", "attached to %s as '%s'", link->server, name);
}

// False when the connection is over, or no longer needed.
static bool take_command(gs_link *link) {
  gs_payload *payload = gs_stream_receive(link->stream);
  gs_pb_command *command = payload ? gs_payload_unpack(payload, GS_PB_TYPE(command), NULL) : NULL;
  gs_payload_free(payload);
  if (!command) return false;
  pthread_mutex_lock(&link->lock);
  link->acknowledged = GS_MAX(link->acknowledged, command->acknowledged);
  bool delivered = is_delivered(link);
  if (is_drained(link)) pthread_cond_broadcast(&link->changed);
  link->batch_ns = command->batch_ms * (GS_NS_PER_S / 1000);
  link->crowding = GS_MAX(command->crowding, 1);
  link->outbox.always_folds = command->batch_ms > 0;
  if (link->outbox.events.count >= GS_OUTBOX_BATCH || link->outbox.tensor_bytes || link->outbox.health_bytes)
    pthread_cond_signal(&link->sendable);  // to make room
  pthread_mutex_unlock(&link->lock);
  take_name(link, command->name);
  if (!delivered) gs_link_obey(link, command);
  gs_message_free(command);
  return !delivered;
}

static gs_payload *make_hello(gs_link *link) {
  gs_pb_hello hello = *link->hello;
  hello.rules = calloc(link->rules.count + 1, sizeof *hello.rules);
  gs_map_cursor cursor = {0};
  while (hello.rules && hello.n_rules < link->rules.count)
    hello.rules[hello.n_rules++] = gs_map_next(&link->rules, &cursor);
  hello.waits = link->stop || (hello.waits && !link->stop_count);
  hello.unchecked = link->unchecked.items;
  hello.n_unchecked = link->unchecked.count;
  hello.acknowledged_hits = link->outbox.acknowledged_hits;
  gs_payload *payload = gs_payload_pack(&GS_PB(report, .body_case = GS_REPORT(HELLO), .hello = &hello));
  free(hello.rules);
  return payload;
}

// Gives the reason why the connection ended.
static gs_status hang_up(gs_link *link, gs_error *err) {
  gs_link_end_answers(link);
  pthread_mutex_lock(&link->lock);
  gs_stream *stream = link->stream;
  link->stream = NULL;
  pthread_mutex_unlock(&link->lock);
  gs_status status = GS_OK;
  if (stream) {
    gs_stream_limit(stream, ABANDON_TIMEOUT_NS);
    status = gs_stream_close(stream, err);
  }
  gs_channel_destroy(link->control);
  gs_channel_destroy(link->bulk);
  link->control = link->bulk = NULL;
  return status;
}

// New channels each time: they find the token anew, and gRPC's own back-off does not delay them.
static gs_status dial(gs_link *link, gs_error *err) {
  gs_stream *stream = NULL;
  gs_status status = gs_channel_create(link->server, link->token, &link->control, err);
  if (status == GS_OK) status = gs_channel_create(link->server, link->token, &link->bulk, err);
  if (status == GS_OK) status = gs_stream_open(link->control, GS_LINK_SERVICE "Attach", &stream, err);
  if (status != GS_OK) return hang_up(link, err), status;
  pthread_mutex_lock(&link->lock);
  link->stream = stream;
  if (link->closing) gs_stream_cancel(stream);
  gs_payload *hello = make_hello(link);
  pthread_mutex_unlock(&link->lock);
  gs_stream_limit(stream, WELCOME_TIMEOUT_NS);
  gs_stream_send(stream, hello, false);
  if (!take_command(link)) {
    GS_TRY(hang_up(link, err));
    return gs_fail(err, GS_UNAVAILABLE, "the server at %s hung up", link->server);
  }
  gs_stream_limit(stream, 0);
  return GS_OK;
}

static void converse(gs_link *link) {
  pthread_mutex_lock(&link->lock);
  link->connected = true;
  link->is_new = false;
  link->outbox.sent = 0;
  GS_EACH (root, link->roots) root->sent = false;
  link->sent_own_watches = false;
  if (link->target.health) gs_health_repeat_names(link->target.health);
  gs_link_record_state_again(link);  // the server may be a new one
  link->urgent = link->outbox.events.count > 0;
  pthread_mutex_unlock(&link->lock);
  pthread_t sender;
  bool sending = !pthread_create(&sender, NULL, gs_link_send, link);
  while (sending && take_command(link)) continue;
  pthread_mutex_lock(&link->lock);
  link->connected = false;
  pthread_cond_signal(&link->sendable);
  pthread_mutex_unlock(&link->lock);
  gs_stream_cancel(link->stream);
  if (sending) pthread_join(sender, NULL);
  hang_up(link, &(gs_error){0});
}

// False once there is no more need.
static bool redial(gs_link *link) {
  for (int64_t pause_ns = FIRST_REDIAL_NS;; pause_ns = GS_MIN(2 * pause_ns, LONGEST_REDIAL_NS)) {
    pthread_mutex_lock(&link->lock);
    if (!link->closing && !is_delivered(link)) wait_for_change(link, gs_monotonic_ns() + pause_ns);
    bool needed = !link->closing && !is_delivered(link);
    pthread_mutex_unlock(&link->lock);
    if (!needed) return false;
    if (dial(link, &(gs_error){0}) == GS_OK) return true;
    pthread_mutex_lock(&link->lock);
    link->failed_dials++;
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
  }
}

static void *stay_connected(void *link) {
  do converse(link);
  while (redial(link));
  return NULL;
}

static void destroy(gs_link *link) {
  const gs_link_target *target = &link->target;
  target->hold(target->context, NULL);
  target->stop_listening(target->context, &link->listener);
  target->release(target->context);
  if (target->destroy) target->destroy(target->context);
  gs_map_cursor cursor = {0};
  for (gs_pb_rule *rule; (rule = gs_map_next(&link->rules, &cursor));) gs_message_free(rule);
  gs_map_free(&link->rules);
  gs_outbox_free(&link->outbox);
  gs_unchecked_set_free(&link->unchecked);
  gs_vector_free(&link->answers);
  GS_EACH (own, link->own_watches) free(own->text);
  gs_vector_free(&link->own_watches);
  free(link->name);
  GS_EACH (root, link->roots) gs_payloads_free(&root->reports);
  gs_vector_free(&link->roots);
  gs_message_free(link->stop);
  gs_message_free(link->end);
  gs_message_free(link->work);
  gs_arena_free(&link->arena);
  free(link);
}

static gs_status listen_to_target(gs_link *link, const gs_link_options *options, gs_error *err) {
  const gs_link_target *target = &link->target;
  char id[ID_DIGITS + 1], host[HOST_NAME_MAX + 1] = "";
  GS_TRY(gs_random_hex(id, ID_DIGITS, err));
  gethostname(host, HOST_NAME_MAX);
  gs_pb_hello hello = GS_PB(hello, .id = id, .host = host, .started = gs_unix_time_s(),
                            .name = (char *)options->name, .planned_steps = options->planned_steps,
                            .n_notes = options->note_count, .notes = (char **)options->notes,
                            .waits = options->waits, .abilities = (char **)target->abilities,
                            .n_refusals = target->refusal_count, .refusals = target->refusals);
  while (target->abilities[hello.n_abilities]) hello.n_abilities++;
  gs_pb_member member =
      GS_PB(member, .job = (char *)options->job, .rank = options->rank, .ranks = options->ranks);
  if (options->job) hello.member = &member;
  link->hello = gs_message_clone(&hello, &link->arena);
  target->hold(target->context, NULL);
  gs_status status = target->listen(target->context, &link->listener, err);
  target->release(target->context);
  link->server = gs_arena_string(&link->arena, options->server);
  link->token = options->token ? gs_arena_string(&link->arena, options->token) : NULL;
  return !link->hello || link->arena.failed ? gs_out_of_memory(err) : status;
}

gs_status gs_link_open_target(const gs_link_options *options, const gs_link_target *target,
                              gs_link **out_link, gs_error *err) {
  gs_link *link = malloc(sizeof *link);
  if (!link && target->destroy) target->destroy(target->context);
  if (!link) return gs_out_of_memory(err);
  *link = (gs_link){.target = *target,
                    .listener = gs_link_listener(link),
                    .process = getpid(),
                    .crowding = 1,
                    .is_new = true,
                    .lock = PTHREAD_MUTEX_INITIALIZER};
  gs_cond_init(&link->sendable);
  gs_cond_init(&link->changed);
  gs_status status = listen_to_target(link, options, err);
  if (status == GS_OK) status = dial(link, err);
  if (status == GS_OK && pthread_create(&link->thread, NULL, stay_connected, link)) {
    hang_up(link, err);
    status = gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
  }
  if (status == GS_OK)
    *out_link = link;
  else
    destroy(link);
  return status;
}

// A server that is away gets one more try, begun after this call; or all the time, if there are hits for it.
static void flush(gs_link *link, bool killed, int64_t timeout_ns) {
  gs_link_record_end(link, killed);
  int64_t until_ns = gs_monotonic_ns() + timeout_ns;
  pthread_mutex_lock(&link->lock);
  uint64_t hopeless = link->failed_dials + 1 + (link->stream != NULL);
  pthread_cond_broadcast(&link->changed);
  while (!is_delivered(link) && (link->failed_dials < hopeless || link->outbox.hits) &&
         wait_for_change(link, until_ns))
    continue;
  link->closing = true;
  if (link->stream) gs_stream_cancel(link->stream);
  pthread_cond_broadcast(&link->changed);
  pthread_mutex_unlock(&link->lock);
}

void gs_link_close(gs_link *link) {
  if (!link || gs_link_is_inherited(link)) return;  // the child has the memory, but none of the threads
  flush(link, false, CLOSE_TIMEOUT_NS);
  pthread_join(link->thread, NULL);
  if (!is_delivered(link) && link->outbox.hits)
    gs_warn("the server at %s is away, so it may lack the last hits of this run", link->server);
  destroy(link);
}

void gs_link_drop(gs_link *link) {
  if (!link) return;
  pthread_mutex_lock(&link->lock);
  link->ended = link->urgent = true;
  pthread_cond_signal(&link->sendable);
  pthread_mutex_unlock(&link->lock);
  gs_link_close(link);
}

void gs_link_drain(gs_link *link) {
  int64_t until_ns = gs_monotonic_ns() + CLOSE_TIMEOUT_NS;
  pthread_mutex_lock(&link->lock);
  while (!is_drained(link) && wait_for_change(link, until_ns)) continue;
  pthread_mutex_unlock(&link->lock);
}

bool gs_link_is_connected(gs_link *link) {
  pthread_mutex_lock(&link->lock);
  bool is_connected = link->connected || link->is_new;
  pthread_mutex_unlock(&link->lock);
  return is_connected;
}

void gs_link_abandon(gs_link *link) {
  if (!gs_link_is_inherited(link)) flush(link, true, ABANDON_TIMEOUT_NS);
}
