// As MindSpore writes it, or a spreadsheet saves it again: with quotes, a byte order mark or CRLF.
#include <string.h>

#include "mindspore/records.h"

bool gs_csv_open(gs_csv *csv, const char *folder, const char *name, gs_arena *arena) {
  *csv = (gs_csv){0};
  const char *path = gs_arena_format(arena, "%s/%s", folder, name);
  gs_file *file;
  if (!path || gs_file_map(path, &file, &(gs_error){0}) != GS_OK) return false;
  csv->rest = gs_arena_text(arena, (const char *)file->bytes, file->size);
  gs_file_release(file);
  if (csv->rest && !strncmp(csv->rest, "\xEF\xBB\xBF", 3)) csv->rest += 3;
  return csv->rest;
}

bool gs_csv_next(gs_csv *csv) {
  if (csv->rest) csv->rest += strspn(csv->rest, "\r\n");
  if (!csv->rest || !*csv->rest) return false;
  char *at = strsep(&csv->rest, "\r\n");
  for (csv->count = 0; at && csv->count < GS_CSV_COLUMNS;) {
    at += strspn(at, " ");
    char *quoted = *at == '"' ? (at++, strsep(&at, "\"")) : NULL, *plain = strsep(&at, ",");
    csv->fields[csv->count++] = quoted ? quoted : plain;
  }
  return true;
}
