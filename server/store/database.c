#include "store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

enum { APPLICATION_ID = 0x47535450, PAGE_BYTES = 4096, MAX_LOG_BYTES = 4 << 20 };  // the id is "GSTP"

enum { PUT, ERASE, READ, SCAN, STATEMENT_LIMIT };

static const char *const statement_texts[STATEMENT_LIMIT] = {
    [PUT] = "REPLACE INTO records (owner, sort, number, sum, body) VALUES (?1, ?2, ?3, checksum(?4), ?4)",
    [ERASE] = "DELETE FROM records WHERE (owner, sort, number) BETWEEN (?1, ?2, ?3) AND (?4, ?5, ?6)",
    [READ] = ("SELECT owner, sort, number, sum, body FROM records "
              "WHERE owner = ?1 AND sort = ?2 AND number BETWEEN ?3 AND ?4 ORDER BY number"),
    [SCAN] =
        "SELECT owner, sort, number, sum, body FROM records WHERE sort < ?1 ORDER BY owner, sort, number",
};

struct gs_database {
  sqlite3 *sqlite;
  sqlite3_stmt *statements[STATEMENT_LIMIT];
  int lock;
  size_t log_bytes;
  char path[PATH_MAX];
};

static int64_t checksum(const void *bytes, size_t size) {
  return (int64_t)XXH3_64bits(size ? bytes : "", size);
}

static void checksum_in_sql(sqlite3_context *context, int count, sqlite3_value **arguments) {
  (void)count;
  const void *bytes = sqlite3_value_blob(arguments[0]);
  sqlite3_result_int64(context, checksum(bytes, (size_t)sqlite3_value_bytes(arguments[0])));
}

static gs_status damaged(const gs_database *database, const char *how, gs_error *err) {
  gs_error why;
  gs_error_set(&why, "%s", how);  // which may lie in `err`
  return gs_fail(err, GS_FAILED_PRECONDITION, "%s is damaged (%s), and was left as it is", database->path,
                 why.message);
}

// Tells the disk's faults from the file's.
static gs_status failure(const gs_database *database, gs_error *err) {
  int code = sqlite3_errcode(database->sqlite), number = sqlite3_system_errno(database->sqlite);
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR || code == SQLITE_CONSTRAINT)
    return damaged(database, sqlite3_errmsg(database->sqlite), err);
  const char *why = code == SQLITE_FULL ? "the disk is full"
                    : number && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)
                        ? strerror(number)
                        : sqlite3_errmsg(database->sqlite);
  return gs_fail(err, code == SQLITE_BUSY ? GS_ALREADY_EXISTS : GS_UNAVAILABLE, "cannot write %s: %s",
                 database->path, why);
}

static gs_status execute(gs_database *database, const char *sql, gs_error *err) {
  return sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL) ? failure(database, err) : GS_OK;
}

// The first column of the first row.
typedef struct answer {
  int64_t number;
  char text[200];
} answer;

static gs_status ask(gs_database *database, const char *sql, answer *out, gs_error *err) {
  sqlite3_stmt *statement;
  if (sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL)) return failure(database, err);
  gs_status status = sqlite3_step(statement) == SQLITE_ROW ? GS_OK : failure(database, err);
  *out = (answer){.number = sqlite3_column_int64(statement, 0)};
  if (status == GS_OK) gs_append(out->text, sizeof out->text, "%s", sqlite3_column_text(statement, 0));
  sqlite3_finalize(statement);
  return status;
}

static gs_status end_transaction(gs_database *database, gs_status status, gs_error *err) {
  if (status == GS_OK) status = execute(database, "COMMIT", err);
  if (!sqlite3_get_autocommit(database->sqlite)) execute(database, "ROLLBACK", &(gs_error){0});
  return status;
}

// ---- Opening

// The kernel lets go of the lock when the process ends, however it ends.
static gs_status lock_folder(gs_database *database, const char *folder, gs_error *err) {
  char path[PATH_MAX] = "", holder[32] = "";
  gs_append(path, sizeof path, "%s/lock", folder);
  if ((database->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
    return gs_fail(err, GS_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
  if (!flock(database->lock, LOCK_EX | LOCK_NB)) {
    dprintf(database->lock, "%-10ld\n", (long)getpid());  // only for the message below
    return GS_OK;
  }
  if (errno != EWOULDBLOCK) return gs_fail(err, GS_UNAVAILABLE, "cannot lock %s: %s", path, strerror(errno));
  long process = read(database->lock, holder, sizeof holder - 1) > 0 ? strtol(holder, NULL, 10) : 0;
  *holder = '\0';
  if (process) gs_append(holder, sizeof holder, " (process %ld)", process);
  return gs_fail(err, GS_ALREADY_EXISTS, "%s is in use by another server%s", folder, holder);
}

// Until something is written, closing does not fold the log into the file either. With an exclusive lock
// SQLite maps no index of the log, which on a full disk could end the process.
static gs_status connect_to_file(gs_database *database, gs_error *err) {
  int made = open(database->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);  // SQLite would let others read it
  if (made < 0) return gs_fail(err, GS_UNAVAILABLE, "cannot write %s: %s", database->path, strerror(errno));
  close(made);
  if (sqlite3_open_v2(database->path, &database->sqlite, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ||
      sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL) ||
      sqlite3_create_function(database->sqlite, "checksum", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL,
                              checksum_in_sql, NULL, NULL))
    return failure(database, err);
  return execute(database, "PRAGMA locking_mode = EXCLUSIVE", err);
}

static gs_status examine(gs_database *database, const gs_schema *schema, int *out_version, gs_error *err) {
  answer application = {0}, version = {0}, tables = {0}, check = {0};
  GS_TRY(ask(database, "PRAGMA application_id", &application, err));
  GS_TRY(ask(database, "PRAGMA user_version", &version, err));
  if (application.number == APPLICATION_ID && version.number > schema->version)
    return gs_fail(
        err, GS_FAILED_PRECONDITION,
        "%s is from a newer graphstep (format %s, where this one reads up to %d), and was left as it is",
        database->path, version.text, schema->version);
  GS_TRY(ask(database, "SELECT count(*) FROM sqlite_schema", &tables, err));
  bool is_new = !application.number && !version.number && !tables.number;
  if (!is_new && (application.number != APPLICATION_ID || version.number < 1))
    return gs_fail(err, GS_FAILED_PRECONDITION, "%s is some other program's database, and was left as it is",
                   database->path);
  GS_TRY(ask(database, "PRAGMA quick_check(1)", &check, err));
  const char *line = strrchr(check.text, '\n');
  *out_version = (int)version.number;
  return strcmp(check.text, "ok") ? damaged(database, line ? line + 1 : check.text, err) : GS_OK;
}

// A step may give a record a new checksum, which must not make a damaged one pass.
static gs_status check_records(gs_database *database, gs_error *err) {
  answer bad = {0};
  GS_TRY(ask(database, "SELECT count(*) FROM records WHERE sum <> checksum(body)", &bad, err));
  return bad.number ? damaged(database, "a record fails its checksum", err) : GS_OK;
}

// All the steps are one transaction, so that a file is never left between two versions.
static gs_status migrate(gs_database *database, const gs_schema *schema, int version, gs_error *err) {
  if (version == schema->version) return GS_OK;
  GS_TRY(version ? check_records(database, err)
                 : execute(database, "PRAGMA page_size = 4096; PRAGMA auto_vacuum = FULL", err));
  GS_TRY(execute(database, "PRAGMA journal_mode = WAL; BEGIN", err));
  char stamp[128];
  snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
           schema->version);
  gs_status status = execute(database, stamp, err);
  while (status == GS_OK && version < schema->version)
    status = execute(database, schema->steps[version++], err);
  return end_transaction(database, status, err);
}

static gs_status prepare(gs_database *database, const char *folder, const gs_schema *schema, gs_error *err) {
  // SQLite would take a relative path that starts with "file:" for a URI.
  char *absolute = realpath(folder, NULL);
  if (!absolute) return gs_fail(err, GS_UNAVAILABLE, "cannot find %s: %s", folder, strerror(errno));
  gs_append(database->path, sizeof database->path, "%s/state.db", absolute);
  free(absolute);
  GS_TRY(lock_folder(database, folder, err));
  GS_TRY(connect_to_file(database, err));
  int version;
  GS_TRY(examine(database, schema, &version, err));
  char settings[256];
  snprintf(settings, sizeof settings,
           "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
           "PRAGMA journal_size_limit = %zu; PRAGMA wal_autocheckpoint = %zu",
           database->log_bytes, database->log_bytes / PAGE_BYTES / 2);
  GS_TRY(execute(database, settings, err));
  GS_TRY(migrate(database, schema, version, err));
  for (size_t i = 0; i < STATEMENT_LIMIT; i++)
    if (sqlite3_prepare_v2(database->sqlite, statement_texts[i], -1, &database->statements[i], NULL))
      return failure(database, err);
  return GS_OK;
}

gs_status gs_database_open(const char *folder, const gs_schema *schema, size_t budget_bytes,
                           gs_database **out_database, gs_error *err) {
  gs_database *database = malloc(sizeof *database);
  if (!database) return gs_out_of_memory(err);
  *database = (gs_database){.lock = -1, .log_bytes = GS_MIN(budget_bytes / 8, MAX_LOG_BYTES)};
  gs_status status = prepare(database, folder, schema, err);
  if (status == GS_OK)
    *out_database = database;
  else
    gs_database_close(database);
  return status;
}

void gs_database_close(gs_database *database) {
  if (!database) return;
  for (size_t i = 0; i < STATEMENT_LIMIT; i++) sqlite3_finalize(database->statements[i]);
  sqlite3_close(database->sqlite);
  if (database->lock >= 0) close(database->lock);
  free(database);
}

// ---- Records

static void bind_key(sqlite3_stmt *statement, int first, gs_record_key key) {
  sqlite3_bind_int64(statement, first, key.owner);
  sqlite3_bind_int(statement, first + 1, key.kind);
  sqlite3_bind_int64(statement, first + 2, key.number);
}

static gs_status visit_rows(gs_database *database, sqlite3_stmt *rows, gs_record_visitor *visit,
                            void *context, size_t *out_count, gs_error *err) {
  gs_status status = GS_OK;
  int code;
  for (*out_count = 0; status == GS_OK && (code = sqlite3_step(rows)) == SQLITE_ROW; ++*out_count) {
    gs_record_key key = {sqlite3_column_int64(rows, 0), sqlite3_column_int(rows, 1),
                         sqlite3_column_int64(rows, 2)};
    const void *bytes = sqlite3_column_blob(rows, 4);
    size_t size = (size_t)sqlite3_column_bytes(rows, 4);
    status = checksum(bytes, size) == sqlite3_column_int64(rows, 3)
                 ? visit(context, key, size ? bytes : "", size, err)
                 : damaged(database, "a record fails its checksum", err);
  }
  if (status == GS_OK && code != SQLITE_DONE) status = failure(database, err);
  sqlite3_reset(rows);
  return status;
}

gs_status gs_database_scan(gs_database *database, int kind_limit, gs_record_visitor *visit, void *context,
                           gs_error *err) {
  sqlite3_bind_int(database->statements[SCAN], 1, kind_limit);
  gs_status status = visit_rows(database, database->statements[SCAN], visit, context, &(size_t){0}, err);
  return status == GS_INVALID_ARGUMENT ? damaged(database, err->message, err) : status;
}

static gs_status read_range(gs_database *database, gs_record_key first, int64_t last,
                            gs_record_visitor *visit, void *context, size_t *out_count, gs_error *err) {
  bind_key(database->statements[READ], 1, first);
  sqlite3_bind_int64(database->statements[READ], 4, last);
  return visit_rows(database, database->statements[READ], visit, context, out_count, err);
}

gs_status gs_database_read(gs_database *database, gs_record_key key, gs_record_visitor *visit, void *context,
                           gs_error *err) {
  size_t count;
  GS_TRY(read_range(database, key, key.number, visit, context, &count, err));
  return count ? GS_OK : gs_fail(err, GS_NOT_FOUND, "it is no longer in %s", database->path);
}

gs_status gs_database_read_range(gs_database *database, gs_record_key first, int64_t last,
                                 gs_record_visitor *visit, void *context, gs_error *err) {
  return read_range(database, first, last, visit, context, &(size_t){0}, err);
}

static gs_status make_change(gs_database *database, const gs_change *change, gs_error *err) {
  sqlite3_stmt *statement = database->statements[change->body ? PUT : ERASE];
  bind_key(statement, 1, change->key);
  if (change->body) {
    size_t size = gs_payload_size(change->body);
    void *bytes = malloc(size + 1);
    if (!bytes) return gs_out_of_memory(err);
    gs_payload_read(change->body, bytes);
    sqlite3_bind_blob64(statement, 4, bytes, size, free);
  } else {
    bind_key(statement, 4, change->last);
  }
  gs_status status = sqlite3_step(statement) == SQLITE_DONE ? GS_OK : failure(database, err);
  sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
  return status;
}

gs_status gs_database_write(gs_database *database, const gs_batch *batch, bool with_optional, gs_error *err) {
  sqlite3_db_config(database->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
  gs_status status = execute(database, "BEGIN", err);
  GS_EACH (change, batch->changes) {
    if (status == GS_OK && (with_optional || !change->optional)) status = make_change(database, change, err);
  }
  return end_transaction(database, status, err);
}

size_t gs_database_size(gs_database *database) {
  answer pages = {0};
  ask(database, "PRAGMA page_count", &pages, &(gs_error){0});
  return (size_t)pages.number * PAGE_BYTES + database->log_bytes;
}
