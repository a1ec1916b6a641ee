// The hub with a pretended transport and clock, so that each race is played in a chosen order.
#ifndef GS_TESTS_HUB_STAGE_H
#define GS_TESTS_HUB_STAGE_H

#include <setjmp.h>
#include <stdarg.h>

#include "hub/access.h"
#include "hub/hub.h"
#include "rpc/messages.h"

// After the headers that it needs.
#include <cmocka.h>

static const gs_token own_token = {.text = "the server's"};
static const gs_caller admin = {.role = GS_ROLE_ADMIN, .user = GS_ADMIN};

static gs_hub *hub;
static gs_arena arena;
static gs_caller caller;  // of the calls to come
static GS_VECTOR(gs_rpc_call *) calls;
static size_t flushes;

static inline int start(void **state) {
  (void)state;
  caller = admin;
  return gs_hub_create(&own_token, &hub, &(gs_error){0});
}

static inline int finish(void **state) {
  (void)state;
  GS_EACH (call, calls) gs_rpc_call_close(*call);
  gs_vector_free(&calls);
  gs_hub_destroy(hub);
  gs_arena_free(&arena);
  return 0;
}

static inline void do_nothing(gs_rpc_call *call) { (void)call; }
static inline void count_flush(gs_rpc_call *call) { (void)call, flushes++; }

static inline void say(gs_rpc_call *call, const void *message) {
  gs_payload *payload = gs_payload_pack(message);
  gs_rpc_call_deliver(call, payload);
  gs_payload_free(payload);
}

static inline gs_rpc_call *dial(const char *method, const void *first) {
  static const gs_rpc_call_transport transport = {do_nothing, count_flush};
  gs_rpc_call *call =
      gs_arena_copy(&arena, &(gs_rpc_call){.caller = caller, .transport = &transport}, 1, sizeof *call);
  assert_true(gs_vector_push(&calls, call));
  gs_hub_accept(hub, call, method);
  say(call, first);
  return call;
}

static inline void *hear(gs_rpc_call *call, const gs_message_type *type) {
  gs_payload *payload = gs_rpc_call_take(call);
  assert_non_null(payload);
  void *message = gs_payload_unpack(payload, type, &arena);
  gs_payload_free(payload);
  return message;
}

#define ASK(method, ...) dial(GS_DEBUGGER_SERVICE method, &GS_PB(__VA_ARGS__))
#define HEAR(call, name) ((gs_pb_##name *)hear((call), GS_PB_TYPE(name)))

static inline gs_rpc_call *greet(gs_pb_hello hello) {
  gs_rpc_call *link =
      dial(GS_LINK_SERVICE "Attach", &GS_PB(report, .body_case = GS_REPORT(HELLO), .hello = &hello));
  assert_int_equal(HEAR(link, command)->body_case, GS_COMMAND(WELCOME));
  say(link, &GS_PB(report, .body_case = GS_REPORT(PROGRESS), .progress = &GS_PB(progress, )));
  return link;
}

static inline gs_rpc_call *attach(char *id, bool waits) {
  return greet(GS_PB(hello, .id = id, .name = "net", .waits = waits));
}

static inline void tell(gs_rpc_call *link, gs_pb_target_event *event) {
  say(link, &GS_PB(report, .body_case = GS_REPORT(PROGRESS),
                   .progress = &GS_PB(progress, .n_events = 1, .events = &event)));
}

#define TELL(link, n, NAME, ...) \
  tell((link), &GS_PB(target_event, .number = (n), .body_case = GS_TARGET_EVENT(NAME), __VA_ARGS__))
#define A_HIT \
  (&GS_PB(hit, .count = 1, .group = 1, .position = &GS_PB(position, ), .summary = &GS_PB(summary, )))

static inline gs_pb_target *the_target(void) { return HEAR(ASK("GetTarget", target_request, ), target); }

static inline gs_caller issue(char *role, char *user) {
  gs_caller before = caller, holder;
  caller = admin;
  const gs_pb_token *token = HEAR(ASK("IssueToken", token, .role = role, .user = user), token);
  assert_int_equal(gs_hub_identify(hub, token->text, &holder, &(gs_error){0}), GS_OK);
  caller = before;
  return holder;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

#endif
