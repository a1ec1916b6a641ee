// The state file's versions, with schemas made for the purpose.
#include "store/database.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

// After the headers that it needs.
#include <cmocka.h>

static char folder[32];
static gs_error err;

// The second step doubles every number, and the third rewrites every body.
static const char *steps[] = {
    NULL,
    "UPDATE records SET number = -2 * number; UPDATE records SET number = -number",
    "UPDATE records SET body = CAST(upper(body) AS BLOB); UPDATE records SET sum = checksum(body)",
    "UPDATE no_such_table SET number = 0",
};

static gs_status open_at(int version, gs_database **out_database) {
  steps[0] = gs_state_schema.steps[0];
  *out_database = NULL;
  return gs_database_open(folder, &(gs_schema){steps, version}, 1 << 20, out_database, &err);
}

static int start(void **state) {
  (void)state;
  snprintf(folder, sizeof folder, "/tmp/graphstep-XXXXXX");
  gs_database *database;
  if (!mkdtemp(folder) || open_at(1, &database) != GS_OK) return -1;
  gs_batch batch = {0};
  gs_batch_put(&batch, (gs_record_key){1, 1, 1}, gs_payload_from("one", 3), false);
  gs_batch_put(&batch, (gs_record_key){1, 1, 2}, gs_payload_from("two", 3), false);
  gs_status status = gs_database_write(database, &batch, true, &err);
  gs_batch_free(&batch);
  gs_database_close(database);
  return status;
}

static int finish(void **state) {
  (void)state;
  static const char *const names[] = {"lock", "state.db", "state.db-wal"};
  for (size_t i = 0; i < GS_COUNT(names); i++) {
    char path[64];
    snprintf(path, sizeof path, "%s/%s", folder, names[i]);
    unlink(path);
  }
  return rmdir(folder);
}

static gs_status note_record(void *text, gs_record_key key, const void *bytes, size_t size,
                             gs_error *unused) {
  (void)unused;
  gs_append(text, sizeof(gs_error), "%d=%.*s ", (int)key.number, (int)size, (const char *)bytes);
  return GS_OK;
}

static void assert_holds(int version, const char *expected) {
  gs_database *database;
  gs_error records = {""};
  assert_int_equal(open_at(version, &database), GS_OK);
  assert_int_equal(gs_database_scan(database, 100, note_record, records.message, &err), GS_OK);
  gs_database_close(database);
  assert_string_equal(records.message, expected);
}

static void each_step_is_taken_once(void **state) {
  (void)state;
  assert_holds(1, "1=one 2=two ");
  assert_holds(2, "2=one 4=two ");
  assert_holds(3, "2=ONE 4=TWO ");
  assert_holds(3, "2=ONE 4=TWO ");
}

static void versions_may_be_skipped_but_not_gone_back_to(void **state) {
  (void)state;
  assert_holds(3, "2=ONE 4=TWO ");
  gs_database *database;
  assert_int_equal(open_at(2, &database), GS_FAILED_PRECONDITION);
  assert_non_null(strstr(err.message, "state.db is from a newer graphstep (format 3"));
  assert_holds(3, "2=ONE 4=TWO ");
}

static void a_migration_that_fails_changes_nothing(void **state) {
  (void)state;
  gs_database *database;
  assert_int_equal(open_at(4, &database), GS_FAILED_PRECONDITION);
  assert_holds(1, "1=one 2=two ");
}

static void a_batch_is_made_in_order(void **state) {
  (void)state;
  gs_database *database;
  assert_int_equal(open_at(1, &database), GS_OK);
  gs_batch batch = {0};
  gs_batch_put(&batch, (gs_record_key){2, 1, 3}, gs_payload_from("another's", 9), false);
  gs_batch_erase(&batch, (gs_record_key){1, 1, 2}, (gs_record_key){1, 9, 0});
  gs_batch_put(&batch, (gs_record_key){1, 1, 4}, gs_payload_from("", 0), false);
  gs_batch_put(&batch, (gs_record_key){1, 1, 5}, gs_payload_from("spare", 5), true);
  assert_int_equal(gs_database_write(database, &batch, false, &err), GS_OK);
  gs_batch_free(&batch);
  gs_database_close(database);
  assert_holds(1, "1=one 4= 3=another's ");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(each_step_is_taken_once),
      TEST(versions_may_be_skipped_but_not_gone_back_to),
      TEST(a_migration_that_fails_changes_nothing),
      TEST(a_batch_is_made_in_order),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
