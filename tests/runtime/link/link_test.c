#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>

#include "link/state.h"

// After the headers that it needs.
#include <cmocka.h>

static bool add_reply(gs_outbox *outbox, uint64_t command, uint64_t key) {
  return gs_outbox_add(
      outbox,
      &GS_PB(target_event, .body_case = GS_TARGET_EVENT(REPLY), .reply = &GS_PB(reply, .command = command)),
      key);
}

static void unacknowledged_events_go_again_under_their_numbers(void **state) {
  (void)state;
  gs_outbox outbox = {0};
  gs_pb_target_event *taken[8];
  for (uint64_t i = 1; i <= 5; i++) add_reply(&outbox, 10 * i, 0);
  assert_int_equal(gs_outbox_take(&outbox, taken, 3), 3);
  gs_outbox_acknowledge(&outbox, 1);
  outbox.sent = 0;  // a new connection
  assert_int_equal(gs_outbox_take(&outbox, taken, 8), 4);
  for (uint64_t i = 0; i < 4; i++) {
    assert_int_equal(taken[i]->number, i + 2);
    assert_int_equal(taken[i]->reply->command, 10 * (i + 2));
  }
  add_reply(&outbox, 60, 0);
  gs_outbox_acknowledge(&outbox, UINT64_MAX);
  assert_int_equal(gs_outbox_unsent(&outbox), 1);
  gs_outbox_free(&outbox);
}

static void only_unsent_events_of_a_crowded_box_take_repeats(void **state) {
  (void)state;
  gs_outbox outbox = {0};
  add_reply(&outbox, 1, 101);
  add_reply(&outbox, 2, 202);
  assert_null(gs_outbox_find_repeat(&outbox, 101));
  while (outbox.events.count < GS_OUTBOX_CROWDED) add_reply(&outbox, 3, 303);
  assert_int_equal(gs_outbox_find_repeat(&outbox, 101)->reply->command, 1);
  gs_pb_target_event *taken;
  gs_outbox_take(&outbox, &taken, 1);
  assert_null(gs_outbox_find_repeat(&outbox, 101));
  assert_int_equal(gs_outbox_find_repeat(&outbox, 202)->reply->command, 2);
  gs_outbox_free(&outbox);
}

// A link that has no connection, and so no threads.
static gs_link *make_link(void) {
  gs_link *link = malloc(sizeof *link);
  *link = (gs_link){.listener = gs_link_listener(link),
                    .process = getpid(),
                    .crowding = 1,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .sendable = PTHREAD_COND_INITIALIZER};
  return link;
}

static void free_link(gs_link *link) {
  gs_outbox_free(&link->outbox);
  gs_message_free(link->stop);
  free(link);
}

static void endless_stops_with_no_server_take_bounded_room(void **state) {
  (void)state;
  gs_link *link = make_link();
  for (int64_t step = 0; step <= GS_OUTBOX_FULL; step++) {
    if (step) link->listener.resumed(link);
    link->listener.stopped(link, &(gs_stop){.position.step = step, .message = ""});
  }
  assert_in_range(link->outbox.events.count, 1, GS_OUTBOX_FULL + 1);
  assert_int_equal(link->outbox.events.items[link->outbox.events.count - 1]->stop->position->step,
                   GS_OUTBOX_FULL);
  free_link(link);
}

// The lock is held across the fork, as it may be by a thread that the child does not have.
static void a_forked_child_does_nothing(void **state) {
  (void)state;
  gs_link *link = make_link();
  pthread_mutex_lock(&link->lock);
  pid_t child = fork();
  if (!child) {
    alarm(30);
    link->listener.stopped(link, &(gs_stop){.message = ""});
    gs_link_abandon(link);
    gs_link_close(link);
    _exit(link->outbox.events.count != 0);
  }
  pthread_mutex_unlock(&link->lock);
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
  free_link(link);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(unacknowledged_events_go_again_under_their_numbers),
      cmocka_unit_test(only_unsent_events_of_a_crowded_box_take_repeats),
      cmocka_unit_test(endless_stops_with_no_server_take_bounded_room),
      cmocka_unit_test(a_forked_child_does_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
