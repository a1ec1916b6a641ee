// The SQLite file in a state folder, and the lock on that folder. Everything here waits for the disk, and
// one thread at a time uses it.
#ifndef GS_STORE_DATABASE_H
#define GS_STORE_DATABASE_H

#include "store/batch.h"
#include "store/schema.h"

typedef struct gs_database gs_database;

// Checks the file, and brings it up to the schema's version. The folder exists. Fails with
//   GS_ALREADY_EXISTS       if another server has the folder,
//   GS_FAILED_PRECONDITION  if the file is newer, damaged or not ours; it is then left as it is,
//   GS_UNAVAILABLE          if the disk will not have it.
gs_status gs_database_open(const char *folder, const gs_schema *schema, size_t budget_bytes,
                           gs_database **out_database, gs_error *err);

// Accepts NULL.
void gs_database_close(gs_database *database);

// The bytes are borrowed for the call. A failure ends the visits.
typedef gs_status gs_record_visitor(void *context, gs_record_key key, const void *bytes, size_t size,
                                    gs_error *err);

// Visits every record whose kind is below `kind_limit`, in the order of their keys. If the visitor gives
// GS_INVALID_ARGUMENT, the file is refused as damaged.
gs_status gs_database_scan(gs_database *database, int kind_limit, gs_record_visitor *visit, void *context,
                           gs_error *err);

// GS_NOT_FOUND if there is no such record.
gs_status gs_database_read(gs_database *database, gs_record_key key, gs_record_visitor *visit, void *context,
                           gs_error *err);

// Those of the first's owner and kind, up to the number `last`, in order.
gs_status gs_database_read_range(gs_database *database, gs_record_key first, int64_t last,
                                 gs_record_visitor *visit, void *context, gs_error *err);

// On success the batch has reached the disk itself.
gs_status gs_database_write(gs_database *database, const gs_batch *batch, bool with_optional, gs_error *err);

// What the file takes, with room for its log.
size_t gs_database_size(gs_database *database);

#endif
