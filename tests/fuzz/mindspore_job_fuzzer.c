// A MindSpore job's calls, with a server's commands among them. An input is a series of calls: a byte for
// the sort, and then messages, each after two bytes of length, up to a length of 0xFFFF.
#include <assert.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "mindspore/job.h"
#include "rpc/cause_message.h"
#include "rpc/event_message.h"

enum { END_OF_CALL = 0xFFFF, COMMAND_SORTS = 2, SORTS = 9, MAX_MESSAGES = 512, MAX_REPLY_BYTES = 4 << 20 };

static const gs_message_type *const types[SORTS] = {
    GS_PB_TYPE(command), GS_PB_TYPE(command), GS_MS_TYPE(status),    GS_MS_TYPE(status), GS_MS_TYPE(graph),
    GS_MS_TYPE(tensor),  GS_MS_TYPE(layout),  GS_MS_TYPE(described), GS_MS_TYPE(hit)};

typedef struct message {
  size_t start, size;
  unsigned sort;
  bool begins_call;
} message;

static size_t split(const uint8_t *data, size_t size, message messages[MAX_MESSAGES]) {
  size_t count = 0;
  for (size_t at = 0; at < size;)
    for (unsigned sort = data[at++] % SORTS, first = true; at + 2 <= size; first = false) {
      size_t length = (size_t)data[at] << 8 | data[at + 1];
      at += 2;
      if (length == END_OF_CALL) break;
      if (length > size - at || count == MAX_MESSAGES) return count;
      messages[count++] = (message){at, length, sort, first};
      at += length;
    }
  return count;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  static uint8_t copy[END_OF_CALL - 1];
  message messages[MAX_MESSAGES];
  size_t count = split(data, size, messages);
  if (!count || seed % 8 == 0 || size > max_size) return LLVMFuzzerMutate(data, size, max_size);
  message m = messages[seed / 8 % count];
  size_t room = GS_MIN(max_size - size + m.size, sizeof copy);
  if (!room) return size;
  memcpy(copy, data + m.start, m.size);
  size_t changed = fuzz_mutate_message(types[m.sort], copy, m.size, room, seed / 512);
  memmove(data + m.start + changed, data + m.start + m.size, size - m.start - m.size);
  memcpy(data + m.start, copy, changed);
  data[m.start - 2] = (uint8_t)(changed >> 8), data[m.start - 1] = (uint8_t)changed;
  return size - m.size + changed;
}

// Nothing that would crash or end a job.
static void check_reply(gs_ms_line *line, const gs_ms_pb_reply *reply) {
  static const size_t parameters[] = {[11] = 1, 1, 0, 3, 4, 4, 1, 2, 2, 3, 6};
  (void)line;
  assert(protobuf_c_message_get_packed_size(&reply->base) <= MAX_REPLY_BYTES);
  assert(reply->order_case != MINDSPORE__REPLY__ORDER_ACCEPTED);
  if (reply->order_case != MINDSPORE__REPLY__ORDER_WATCHPOINT) return;
  const gs_ms_pb_condition *condition = reply->watchpoint->condition;
  assert(reply->watchpoint->id >= 0 &&
         (!condition || condition->n_parameters == parameters[condition->number]));
}

// In place of a link, so that all is on one thread: the commands are given in turn whenever the job stops.
typedef struct script {
  gs_ms_line line;  // first, so that one pointer serves for both
  gs_link_target table;
  gs_listener listener;
  gs_pb_command *commands[MAX_MESSAGES];
  size_t count, given;
} script;

static void set_rule(const gs_link_target *table, const gs_pb_rule *rule) {
  gs_rule_uninstall(rule, table->probes);
  if (!rule->removed)
    gs_rule_install(rule, table->refusals, table->refusal_count, table->probes, &(gs_error){0});
}

static void give_commands(void *context, const gs_stop *stop) {
  script *s = context;
  const gs_link_target *table = &s->table;
  gs_payload_free(gs_payload_pack(gs_stop_encode(stop, &(gs_stop_message){0})));
  while (s->given < s->count && table->is_stopped(table->context)) {
    const gs_pb_command *command = s->commands[s->given++];
    gs_responses responses = {0};
    if (command->body_case == GS_COMMAND(WELCOME))
      for (size_t i = 0; i < command->welcome->n_rules; i++) set_rule(table, command->welcome->rules[i]);
    else if (command->body_case == GS_COMMAND(RULE))
      set_rule(table, command->rule);
    else if (command->body_case == GS_COMMAND(QUERY))
      table->answer(table->context, command->query, NULL, &responses, &(gs_error){0});
    else
      table->obey(table->context, command, &(gs_error){0});
    gs_responses_free(&responses);
  }
}

static void pack_hit(void *context, const gs_hit *hit) {
  (void)context;
  gs_arena arena = {0};
  gs_hit_message room;
  gs_hit_encode(hit, &room)->cause = gs_cause_encode(hit->cause, &arena);
  gs_payload_free(gs_payload_pack(&room.message));
  gs_arena_free(&arena);
}

static void pass_resumption(void *context) { (void)context; }

static gs_status attach(gs_ms_line *line, gs_link_options options, const gs_link_target *table,
                        gs_link **out_link, gs_error *err) {
  (void)options, (void)out_link;
  script *s = (script *)line;
  s->table = *table;
  s->listener =
      (gs_listener){.hit = pack_hit, .stopped = give_commands, .resumed = pass_resumption, .context = s};
  return table->listen(table->context, &s->listener, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  script s = {.line = {GS_MS_MAILBOX, check_reply, attach}};
  message messages[MAX_MESSAGES];
  gs_payloads payloads = {0};
  for (size_t count = split(data, size, messages), i = 0; i < count; i++) {
    ProtobufCBinaryData bytes = {messages[i].size, (uint8_t *)data + messages[i].start};
    if (messages[i].sort < COMMAND_SORTS) {
      gs_payload *packed = gs_payload_from(bytes.data, bytes.len);
      s.count += (s.commands[s.count] = gs_payload_unpack(packed, GS_PB_TYPE(command), NULL)) != NULL;
      gs_payload_free(packed);
      continue;
    }
    gs_ms_sort sort = 1 << (messages[i].sort - COMMAND_SORTS);
    gs_payload *payload = sort == GS_MS_GRAPH
                              ? gs_payload_pack(&GS_MS_PB(chunk, .data = bytes, .ends_graph = true))
                              : gs_payload_from(bytes.data, bytes.len);
    if (!gs_vector_push(&payloads, payload)) gs_payload_free(payload);
    if (i + 1 == count || messages[i + 1].begins_call) gs_ms_mailbox_post(&s.line.mailbox, sort, &payloads);
  }
  gs_ms_mailbox_close(&s.line.mailbox);
  gs_ms_job_serve(&s.line);
  while (s.count) gs_message_free(s.commands[--s.count]);
  gs_ms_mailbox_free(&s.line.mailbox);
  return 0;
}
