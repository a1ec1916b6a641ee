// As MindSpore writes it, or a spreadsheet saves it again: with quotes, a byte order mark or CRLF.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "mindspore/records.h"

gs_status gs_csv_open(gs_csv *csv, const char *folder, const char *name, gs_arena *arena, gs_error *err) {
  *csv = (gs_csv){0};
  const char *path = gs_arena_format(arena, "%s/%s", folder, name);
  gs_file *file;
  if (!path) return gs_out_of_memory(err);
  if (access(path, F_OK) && errno == ENOENT) return GS_OK;
  if (gs_file_map(path, &file, err) != GS_OK) return gs_error_prefix(err, "%s", path), GS_NOT_FOUND;
  csv->rest = gs_arena_text(arena, (const char *)file->bytes, file->size);
  gs_file_release(file);
  if (csv->rest && !strncmp(csv->rest, "\xEF\xBB\xBF", 3)) csv->rest += 3;
  return csv->rest ? GS_OK : gs_out_of_memory(err);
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
