// Each query is answered by a thread and on a stream of its own, so that a client that reads slowly holds
// up nobody else. The server limits how many there are.
#include "link/state.h"

// By this a query's long work is ended without touching anyone else's.
struct gs_access {
  const gs_link_target *target;
  pthread_mutex_t lock;  // guards the rest
  bool holding, cancelled;
};

// With the lock held.
static void pass_cancellation_on(const gs_access *access) {
  if (access->holding && access->cancelled && access->target->cancel)
    access->target->cancel(access->target->context);
}

// Gives what it was.
static bool set_holding(gs_access *access, bool holding) {
  pthread_mutex_lock(&access->lock);
  bool was_holding = access->holding;
  access->holding = holding;
  pass_cancellation_on(access);
  pthread_mutex_unlock(&access->lock);
  return was_holding;
}

void gs_access_release(gs_access *access) {
  if (set_holding(access, false)) access->target->release(access->target->context);
}

static void cancel(gs_access *access) {
  pthread_mutex_lock(&access->lock);
  access->cancelled = true;
  pass_cancellation_on(access);
  pthread_mutex_unlock(&access->lock);
}

typedef struct gs_answer {
  gs_link *link;
  gs_pb_command *command;
  gs_access access;
  gs_stream *stream;
  pthread_t thread;
  atomic_bool done;
} gs_answer;

static gs_status ask(gs_answer *answer, gs_responses *responses, gs_error *err) {
  const gs_link_target *target = answer->access.target;
  const gs_pb_query *query = answer->command->query;
  target->hold(target->context, answer->command);
  set_holding(&answer->access, true);
  uint64_t stop = target->is_stopped(target->context) ? answer->link->stop_count : 0;
  gs_status status = gs_query_require_stop(query, stop, err);
  if (status == GS_OK) status = target->answer(target->context, query, &answer->access, responses, err);
  gs_access_release(&answer->access);
  return status;
}

static void *send_answer(void *context) {
  gs_answer *answer = context;
  gs_responses responses = {0};
  gs_error err;
  gs_status status = ask(answer, &responses, &err);
  gs_link_record_work_done(answer->link);
  size_t count = status == GS_OK ? gs_responses_count(&responses) : 0;
  gs_pb_reply reply =
      GS_PB(reply, .command = answer->command->id, .code = status, .message = status ? err.message : "");
  bool sent = gs_stream_send(answer->stream,
                             gs_payload_pack(&GS_PB(opening, .reply = &reply, .responses = count)), !count);
  if (!sent) {  // the client must not wait for an answer that cannot come
    reply = GS_PB(reply, .command = reply.command, .code = GS_ABORTED,
                  .message = "the target could not send its answer");
    gs_link_record_reply(answer->link, &reply, true);
  }
  for (size_t i = 0; sent && i < count; i++)
    sent = gs_stream_send(answer->stream, gs_responses_get(&responses, i), i + 1 == count);
  gs_responses_free(&responses);
  gs_payload_free(gs_stream_receive(answer->stream));  // which comes when the server has it all
  answer->done = true;
  return NULL;
}

static void free_answer(gs_answer *answer) {
  if (answer && answer->stream) {
    gs_stream_cancel(answer->stream);
    gs_stream_close(answer->stream, &(gs_error){0});
  }
  if (answer) gs_message_free(answer->command);
  free(answer);
}

static void collect_answers(gs_link *link, bool all) {
  for (size_t i = link->answers.count; i--;) {
    gs_answer *answer = link->answers.items[i];
    if (!answer->done && !all) continue;
    cancel(&answer->access);
    gs_stream_cancel(answer->stream);
    pthread_join(answer->thread, NULL);
    free_answer(answer);
    gs_vector_remove(&link->answers, i);
  }
}

void gs_link_end_answers(gs_link *link) { collect_answers(link, true); }

void gs_link_cancel_answer(gs_link *link, uint64_t command) {
  GS_EACH (answer, link->answers) {
    if ((*answer)->command->id == command) cancel(&(*answer)->access);
  }
}

void gs_link_start_answer(gs_link *link, const gs_pb_command *command) {
  collect_answers(link, false);
  gs_answer *answer = calloc(1, sizeof *answer);
  if (answer)
    *answer = (gs_answer){.link = link,
                          .command = gs_message_clone(command, NULL),
                          .access = {&link->target, .lock = PTHREAD_MUTEX_INITIALIZER}};
  if (answer && answer->command && gs_vector_reserve(&link->answers, 1) &&
      gs_stream_open(link->bulk, GS_LINK_SERVICE "Answer", &answer->stream, &(gs_error){0}) == GS_OK &&
      !pthread_create(&answer->thread, NULL, send_answer, answer)) {
    link->answers.items[link->answers.count++] = answer;
    return;
  }
  free_answer(answer);
  gs_pb_reply reply = GS_PB(reply, .command = command->id, .code = GS_RESOURCE_EXHAUSTED,
                            .message = "the target is out of memory or threads");
  gs_link_record_reply(link, &reply, true);
}
