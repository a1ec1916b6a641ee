#include "mindspore/link.h"

#include <string.h>

#include "rpc/client.h"
#include "rpc/event_message.h"
#include "rpc/graph_message.h"
#include "rpc/token.h"

enum { ID_DIGITS = 16, BATCH_EVENTS = 256 };
#define WELCOME_TIMEOUT_NS (10 * GS_NS_PER_S)
#define CLOSE_TIMEOUT_NS (2 * GS_NS_PER_S)
#define HEARTBEAT_NS GS_NS_PER_S

typedef struct answer {
  gs_stream *stream;
  gs_payload *opening;
  gs_responses responses;
  pthread_t thread;
  atomic_bool done;
} answer;

struct gs_ms_link {
  gs_ms_server server;
  gs_pb_hello *hello;
  const gs_ms_roots *roots;
  gs_unchecked_set *unchecked;
  gs_ms_mailbox *mailbox;

  gs_channel *control, *bulk;  // so that a command never queues behind a tensor
  gs_stream *stream;           // NULL between connections
  GS_VECTOR(answer *) answers;
  pthread_t reader;  // which touches only these three, the stream and the mailbox
  _Atomic(uint64_t) acknowledged, cancelled;
  atomic_bool broken;

  GS_VECTOR(gs_pb_target_event *) events;  // not yet acknowledged
  size_t sent, unchecked_recorded;
  uint64_t last_event, dropped_hits, acknowledged_hits;
  GS_VECTOR(gs_pb_run_span *) spans;  // each root's latest
  gs_pb_position *position;
  gs_pb_work *work;
  bool changed;
  int64_t flushed_ns;
};

// ---- Answers

static void *send_answer(void *context) {
  answer *a = context;
  size_t count = gs_responses_count(&a->responses);
  bool sent = gs_stream_send(a->stream, a->opening, !count);
  for (size_t i = 0; sent && i < count; i++)
    sent = gs_stream_send(a->stream, gs_responses_get(&a->responses, i), i + 1 == count);
  gs_responses_free(&a->responses);
  gs_payload_free(gs_stream_receive(a->stream));  // which comes when the server has it all
  a->done = true;
  return NULL;
}

static void collect_answers(gs_ms_link *link, bool all) {
  for (size_t i = link->answers.count; i--;) {
    answer *a = link->answers.items[i];
    if (!a->done && !all) continue;
    gs_stream_cancel(a->stream);
    pthread_join(a->thread, NULL);
    gs_stream_close(a->stream, &(gs_error){0});
    free(a);
    gs_vector_remove(&link->answers, i);
  }
}

void gs_ms_link_answer(gs_ms_link *link, uint64_t command, gs_status status, const gs_error *err,
                       gs_responses *responses) {
  answer *a = link && link->stream && status == GS_OK ? calloc(1, sizeof *a) : NULL;
  if (a && gs_vector_reserve(&link->answers, 1) &&
      gs_stream_open(link->bulk, GS_LINK_SERVICE "Answer", &a->stream, &(gs_error){0}) == GS_OK) {
    a->responses = *responses;
    a->opening = gs_payload_pack(&GS_PB(opening, .reply = &GS_PB(reply, .command = command),
                                        .responses = gs_responses_count(responses)));
    if (!pthread_create(&a->thread, NULL, send_answer, a)) {
      link->answers.items[link->answers.count++] = a;
      return;
    }
    gs_payload_free(a->opening);
    gs_stream_cancel(a->stream);
    gs_stream_close(a->stream, &(gs_error){0});
  }
  free(a);
  gs_responses_free(responses);
  gs_ms_link_reply(link, command, status ? status : GS_RESOURCE_EXHAUSTED,
                   status ? err : &(gs_error){"the answer could not be sent"});
  gs_ms_link_flush(link);
}

bool gs_ms_link_is_cancelled(const gs_ms_link *link, uint64_t command) {
  return link && link->cancelled == command;
}

// ---- The connection

static bool read_command(gs_ms_link *link) {
  gs_payload *payload = gs_stream_receive(link->stream);
  gs_pb_command *command = payload ? gs_payload_unpack(payload, GS_PB_TYPE(command), NULL) : NULL;
  gs_payloads message = {0};
  bool is_cancel = command && command->body_case == GS_COMMAND(CANCEL);
  if (is_cancel) link->cancelled = command->cancel;
  if (command && command->body_case && !is_cancel && gs_vector_push(&message, payload))
    gs_ms_mailbox_post(link->mailbox, command->body_case == GS_COMMAND(QUERY) ? GS_MS_QUERY : GS_MS_COMMAND,
                       &message);
  else
    gs_payload_free(payload);
  if (!command) return false;
  link->acknowledged = command->acknowledged;
  gs_message_free(command);
  return true;
}

static void *read_commands(void *context) {
  gs_ms_link *link = context;
  while (read_command(link)) continue;
  link->broken = true;
  return NULL;
}

// Gives the reason why the connection ended.
static gs_status hang_up(gs_ms_link *link, gs_error *err) {
  collect_answers(link, true);
  gs_status status = link->stream ? gs_stream_close(link->stream, err) : GS_OK;
  gs_channel_destroy(link->control);
  gs_channel_destroy(link->bulk);
  link->control = link->bulk = NULL;
  link->stream = NULL;
  return status;
}

static void disconnect(gs_ms_link *link) {
  if (!link->stream) return;
  gs_stream_cancel(link->stream);
  pthread_join(link->reader, NULL);
  hang_up(link, &(gs_error){0});
}

#define SEND(link, NAME, ...)                                                                                \
  gs_stream_send((link)->stream, gs_payload_pack(&GS_PB(report, .body_case = GS_REPORT(NAME), __VA_ARGS__)), \
                 false)

static gs_status dial(gs_ms_link *link, gs_error *err) {
  gs_status status = gs_channel_create(link->server.address, link->server.token, &link->control, err);
  if (status == GS_OK) status = gs_channel_create(link->server.address, link->server.token, &link->bulk, err);
  if (status == GS_OK) status = gs_stream_open(link->control, GS_LINK_SERVICE "Attach", &link->stream, err);
  if (status != GS_OK) return hang_up(link, err), status;
  gs_stream_limit(link->stream, WELCOME_TIMEOUT_NS);
  gs_pb_hello hello = *link->hello;
  hello.unchecked = link->unchecked->items;
  hello.n_unchecked = link->unchecked->count;
  hello.acknowledged_hits = link->acknowledged_hits;
  SEND(link, HELLO, .hello = &hello);
  if (!read_command(link)) {
    GS_TRY(hang_up(link, err));
    return gs_fail(err, GS_UNAVAILABLE, "the server at %s hung up", link->server.address);
  }
  gs_stream_limit(link->stream, 0);
  link->broken = false;
  link->sent = 0;
  if (pthread_create(&link->reader, NULL, read_commands, link)) {
    gs_stream_cancel(link->stream);
    hang_up(link, err);
    return gs_fail(err, GS_RESOURCE_EXHAUSTED, "cannot start a thread");
  }
  GS_EACH (root, *link->roots) gs_ms_link_send_graph(link, *root);
  return GS_OK;
}

gs_status gs_ms_link_open(gs_ms_server server, const gs_pb_hello *hello, const gs_ms_roots *roots,
                          gs_unchecked_set *unchecked, gs_ms_mailbox *mailbox, gs_ms_link **out_link,
                          gs_error *err) {
  char id[ID_DIGITS + 1];
  GS_TRY(gs_random_hex(id, ID_DIGITS, err));
  gs_pb_hello named = *hello;
  named.id = id;
  gs_ms_link *link = malloc(sizeof *link);
  if (!link) return gs_out_of_memory(err);
  *link = (gs_ms_link){server, gs_message_clone(&named, NULL), roots, unchecked, .mailbox = mailbox};
  gs_status status = link->hello ? dial(link, err) : gs_out_of_memory(err);
  if (status == GS_OK)
    *out_link = link;
  else
    gs_ms_link_close(link);
  return status;
}

void gs_ms_link_drain(gs_ms_link *link) {
  if (!link) return;
  gs_ms_link_flush(link);
  int64_t until_ns = gs_monotonic_ns() + CLOSE_TIMEOUT_NS;
  while (link->stream && !link->broken && link->acknowledged < link->last_event &&
         gs_monotonic_ns() < until_ns)
    nanosleep(&(struct timespec){.tv_nsec = GS_MS_ATTEND_NS / 10}, NULL);
}

void gs_ms_link_close(gs_ms_link *link) {
  if (!link) return;
  gs_ms_link_drain(link);
  disconnect(link);
  GS_EACH (event, link->events) gs_message_free(*event);
  GS_EACH (span, link->spans) gs_message_free(*span);
  gs_vector_free(&link->events);
  gs_vector_free(&link->spans);
  gs_vector_free(&link->answers);
  gs_message_free(link->position);
  gs_message_free(link->work);
  gs_message_free(link->hello);
  free(link);
}

// ---- Reports

void gs_ms_link_send_graph(gs_ms_link *link, const gs_ms_root *root) {
  gs_graph_cursor cursor = {0};
  for (bool more = link && link->stream; more;) {
    gs_arena arena = {0};
    gs_pb_graph_part *part = gs_graph_encode_part(root->graph, &cursor, &arena);
    more = part && SEND(link, GRAPH, .graph = part) && !part->last;
    gs_arena_free(&arena);
  }
}

static void forget_acknowledged(gs_ms_link *link) {
  gs_pb_target_event **events = link->events.items;
  size_t done = 0;
  for (; done < link->events.count && events[done]->number <= link->acknowledged; done++) {
    if (events[done]->body_case == GS_TARGET_EVENT(HIT)) link->acknowledged_hits += events[done]->hit->count;
    gs_message_free(events[done]);
  }
  if (!done) return;
  memmove(events, events + done, (link->events.count -= done) * sizeof *events);
  link->sent -= GS_MIN(link->sent, done);
}

static bool enqueue(gs_ms_link *link, const gs_pb_target_event *event) {
  gs_pb_target_event *copy = gs_vector_reserve(&link->events, 1) ? gs_message_clone(event, NULL) : NULL;
  if (!copy) return false;
  copy->number = ++link->last_event;
  link->events.items[link->events.count++] = copy;
  link->changed = true;
  return true;
}

static void enqueue_unchecked(gs_ms_link *link) {
  while (link->unchecked_recorded < link->unchecked->count &&
         enqueue(link, &GS_PB(target_event, .body_case = GS_TARGET_EVENT(UNCHECKED),
                              .unchecked = link->unchecked->items[link->unchecked_recorded])))
    link->unchecked_recorded++;
}

void gs_ms_link_flush(gs_ms_link *link) {
  if (!link) return;
  enqueue_unchecked(link);
  link->flushed_ns = gs_monotonic_ns();
  link->changed = false;
  forget_acknowledged(link);
  for (bool more = link->stream; more;) {
    size_t count = GS_MIN(link->events.count - link->sent, BATCH_EVENTS);
    gs_pb_progress progress =
        GS_PB(progress, .n_events = count, .events = count ? link->events.items + link->sent : NULL,
              .position = link->position, .n_spans = link->spans.count, .spans = link->spans.items,
              .dropped_hits = link->dropped_hits, .work = link->work);
    link->sent += count;
    more = SEND(link, PROGRESS, .progress = &progress) && link->sent < link->events.count;
  }
}

void gs_ms_link_attend(gs_ms_link *link) {
  if (!link || gs_monotonic_ns() - link->flushed_ns < (link->changed ? GS_MS_ATTEND_NS : HEARTBEAT_NS))
    return;
  collect_answers(link, false);
  if (link->broken) disconnect(link);
  if (!link->stream) dial(link, &(gs_error){0});
  gs_ms_link_flush(link);
}

void gs_ms_link_record(gs_ms_link *link, const gs_pb_target_event *event) {
  if (!link) return;
  enqueue_unchecked(link);
  if (!enqueue(link, event)) link->dropped_hits += event->body_case == GS_TARGET_EVENT(HIT);
}

void gs_ms_link_reply(gs_ms_link *link, uint64_t command, gs_status status, const gs_error *err) {
  if (command)
    GS_MS_RECORD(link, REPLY,
                 .reply = &GS_PB(reply, .command = command, .code = status,
                                 .message = status ? (char *)err->message : ""));
}

void gs_ms_link_note_run(gs_ms_link *link, const gs_ms_run *run) {
  if (!link) return;
  link->changed = true;
  GS_EACH (each, link->spans) {
    gs_pb_run_span *span = *each;
    if (strcmp(span->root, run->root->graph->name) != 0) continue;
    if (run->step <= span->last) return;
    if (span->first == span->last) span->stride = run->step - span->last;
    if (run->step - span->last != span->stride) {
      GS_MS_RECORD(link, SPAN, .span = span);
      span->first = run->step, span->stride = 1;
    }
    span->last = run->step;
    return;
  }
  gs_pb_run_span *first = gs_message_clone(&GS_PB(run_span, .root = (char *)run->root->graph->name,
                                                  .first = run->step, .last = run->step, .stride = 1),
                                           NULL);
  if (first && !gs_vector_push(&link->spans, first)) gs_message_free(first);
}

void gs_ms_link_move(gs_ms_link *link, const gs_position *position) {
  if (!link) return;
  gs_message_free(link->position);
  link->position = gs_position_copy(position, GS_MAX_SOURCE_LINES, NULL);
  link->changed = true;
}

void gs_ms_link_show_work(gs_ms_link *link, const gs_pb_work *work) {
  if (!link) return;
  gs_message_free(link->work);
  link->work = work ? gs_message_clone(work, NULL) : NULL;
  link->changed = true;
}

void gs_ms_link_count_dropped_hit(gs_ms_link *link) {
  if (link) link->dropped_hits++;
}
