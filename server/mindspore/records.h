// What one iteration's folder of a dump holds: .npy files, and rows of statistics. Any thread may call these.
#ifndef GS_MINDSPORE_RECORDS_H
#define GS_MINDSPORE_RECORDS_H

#include "base/file.h"
#include "mindspore/source.h"

typedef struct gs_ms_record {
  const char *op, *name;
  const char *key;  // the name, as gs_ms_flatten leaves it
  int64_t time, slot;
  bool is_input;
  const char *file;  // NULL for a row, which has this instead:
  gs_ms_sight *sight;
} gs_ms_record;

// Zero it to start.
typedef struct gs_ms_records {
  GS_VECTOR(gs_ms_record) list;  // by key, direction, slot, rows before files, and then time
  size_t foreign_files;          // in a device's own format
  size_t bad_rows;
  bool lacks_counts, lacks_zeros, lacks_mean;  // in its statistics
  gs_arena arena;
} gs_ms_records;

// Adds what there is, even if it fails. GS_NOT_FOUND says that the folder or its statistics cannot be read.
gs_status gs_ms_records_read(const char *folder, gs_ms_records *records, gs_error *err);
void gs_ms_records_free(gs_ms_records *records);

// Whether the two are of one tensor, and of one sort.
bool gs_ms_records_match(const gs_ms_record *a, const gs_ms_record *b);

// Some releases put '_' in place of what does not belong in a file's name, and others do not.
char *gs_ms_flatten(gs_arena *arena, const char *name);

// ---- csv.c

enum { GS_CSV_COLUMNS = 64 };

typedef struct gs_csv {
  char *rest;
  char *fields[GS_CSV_COLUMNS];
  size_t count;
} gs_csv;

// The text lies in the arena. A file that cannot be read has no rows, and nor has one that is not there,
// which is no failure.
gs_status gs_csv_open(gs_csv *csv, const char *folder, const char *name, gs_arena *arena, gs_error *err);
bool gs_csv_next(gs_csv *csv);

#endif
