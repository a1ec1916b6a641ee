// API messages into the hub: clients' requests and targets' reports, in any order. The input is a script in
// protobuf's wire format, each of whose fields is one action.
#include <assert.h>
#include <stdio.h>
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "hub/access.h"
#include "hub/hub.h"
#include "rpc/messages.h"

// The fields' numbers. From REQUEST on they are the Debugger's methods, in the schema's order.
enum { FIRST_LINK = 1, SECOND_LINK, OPENING, RESPONSE, TICK, HANG_UP, READ, REQUEST };
enum { MOST_CALLS = 128 };

#define SERVICE graphstep__v1__debugger__descriptor

typedef struct peer {
  gs_rpc_call call;
  const gs_message_type *hears;  // NULL where the hub may pass on a target's bytes unread
  bool may_speak, is_closed;
} peer;

typedef struct stage {
  gs_hub *hub;
  int64_t now_ns;
  peer peers[MOST_CALLS], *links[2], *answer;
  size_t count;
} stage;

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  ProtobufCFieldDescriptor fields[128];
  const gs_message_type *types[REQUEST] = {[FIRST_LINK] = GS_PB_TYPE(report),
                                           [SECOND_LINK] = GS_PB_TYPE(report),
                                           [OPENING] = GS_PB_TYPE(opening),
                                           [RESPONSE] = GS_PB_TYPE(tensor_chunk)};
  gs_message_type script = {.fields = fields, .n_fields = REQUEST - 1 + SERVICE.n_methods};
  for (unsigned id = 1; id <= script.n_fields; id++) {
    const gs_message_type *type = id < REQUEST ? types[id] : SERVICE.methods[id - REQUEST].input;
    fields[id - 1] = (ProtobufCFieldDescriptor){
        .id = id, .type = type ? PROTOBUF_C_TYPE_MESSAGE : PROTOBUF_C_TYPE_UINT32, .descriptor = type};
  }
  return fuzz_mutate_message(&script, data, size, max_size, seed);
}

static void allow_speech(gs_rpc_call *call) { ((peer *)call)->may_speak = true; }
static void do_nothing(gs_rpc_call *call) { (void)call; }

static peer *dial(stage *s, const char *service, const char *method, const gs_message_type *hears) {
  static const gs_rpc_call_transport transport = {allow_speech, do_nothing};
  if (s->count == MOST_CALLS) return NULL;
  peer *p = &s->peers[s->count++];
  *p = (peer){.call = {.caller.user = GS_ADMIN, .transport = &transport}, .hears = hears};
  char path[128];
  snprintf(path, sizeof path, "%s%s", service, method);
  gs_hub_accept(s->hub, &p->call, path);
  return p;
}

// A NULL `field` says that nothing more will come.
static void say(peer *p, const ProtobufCMessageUnknownField *field) {
  if (!p || !p->may_speak || p->is_closed) return;
  p->may_speak = false;
  size_t prefix = 1;
  while (field && field->data[prefix - 1] & 0x80) prefix++;
  gs_payload *payload = field ? gs_payload_from(field->data + prefix, field->len - prefix) : NULL;
  gs_rpc_call_deliver(&p->call, payload);
  gs_payload_free(payload);
}

static void hear(peer *p) {
  if (p->is_closed) return;
  for (gs_payload *payload; (payload = gs_rpc_call_take(&p->call)); gs_payload_free(payload)) {
    void *message = p->hears ? gs_payload_unpack(payload, p->hears, NULL) : NULL;
    assert(message || !p->hears);
    gs_message_free(message);
  }
  gs_rpc_call_notify_drained(&p->call);
}

static void hang_up(peer *p) {
  p->is_closed = true;
  gs_rpc_call_close(&p->call);
}

static void send_message(stage *s, const ProtobufCMessageUnknownField *field) {
  if (field->tag <= SECOND_LINK) {
    peer **link = &s->links[field->tag - FIRST_LINK];
    if (!*link || (*link)->is_closed || (*link)->call.finished)
      *link = dial(s, GS_LINK_SERVICE, "Attach", GS_PB_TYPE(command));
    say(*link, field);
  } else if (field->tag == OPENING) {
    say(s->answer = dial(s, GS_LINK_SERVICE, "Answer", GS_PB_TYPE(empty)), field);
  } else if (field->tag == RESPONSE) {
    for (size_t i = 0; i < s->count; i++) s->peers[i].hears = NULL;
    say(s->answer, field);
  } else if (field->tag >= REQUEST && field->tag < REQUEST + SERVICE.n_methods) {
    const ProtobufCMethodDescriptor *method = &SERVICE.methods[field->tag - REQUEST];
    say(dial(s, GS_DEBUGGER_SERVICE, method->name, method->output), field);
  }
}

static void act(stage *s, const ProtobufCMessageUnknownField *field) {
  uint8_t number = field->data[0];
  if (field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
    send_message(s, field);
  else if (field->tag == TICK)
    for (int i = 0; i <= number; i++) gs_hub_tick(s->hub, s->now_ns += GS_HUB_TICK_NS);
  else if (field->tag == READ)
    for (size_t i = 0; i < s->count; i++) hear(&s->peers[i]);
  else if (s->count && field->tag == HANG_UP && number & 1)
    say(&s->peers[number / 2 % s->count], NULL);
  else if (s->count && field->tag == HANG_UP)
    hang_up(&s->peers[number / 2 % s->count]);
  gs_hub_dispatch(s->hub);
}

// SQLite gets this in place of the C library's, as waiting for the disk would take nearly all the time.
__attribute__((visibility("default"))) int fdatasync(int file) { return (void)file, 0; }

static void wake(void *unused) { (void)unused; }

static void play(const ProtobufCMessage *script, bool keeps) {
  static stage s;
  s = (stage){0};
  gs_error err;
  gs_database *database;
  bool failed = gs_hub_create(&(gs_token){.text = "fuzz"}, &s.hub, &err) ||
                (keeps && (gs_database_open(".", &gs_state_schema, 1 << 30, &database, &err) ||
                           gs_hub_persist(s.hub, database,
                                          &(gs_persistence_options){1 << 30, true, wake, NULL}, &err)));
  if (failed) fprintf(stderr, "%s\n", err.message);
  assert(!failed);
  for (size_t i = 0; i < script->n_unknown_fields; i++) act(&s, &script->unknown_fields[i]);
  for (size_t i = 0; i < s.count; i++) hear(&s.peers[i]);
  for (size_t i = 0; i < s.count; i++) hang_up(&s.peers[i]);
  gs_hub_destroy(s.hub);
}

// The disk is slow, so only some scripts use it. They are played again on the hub that is restored from it.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  gs_pb_empty *script = graphstep__v1__empty__unpack(NULL, size, data);
  if (!script) return 0;
  bool keeps = size % 32 == 0;
  if (keeps) unlink("state.db"), unlink("state.db-wal"), play(&script->base, true);
  play(&script->base, keeps);
  graphstep__v1__empty__free_unpacked(script, NULL);
  return 0;
}
