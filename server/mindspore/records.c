#include "mindspore/records.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

char *gs_ms_flatten(gs_arena *arena, const char *name) {
  char *flat = gs_arena_string(arena, name);
  for (char *at = flat; at && (at = strpbrk(at, "/\\. "));) *at = '_';
  return flat;
}

static bool add_record(gs_ms_records *records, gs_ms_record record) {
  return (record.key = gs_ms_flatten(&records->arena, record.name)) && gs_vector_push(&records->list, record);
}

// ---- Files

static char *cut_last_field(char *text) {
  char *dot = strrchr(text, '.');
  return dot ? (*dot = '\0', dot + 1) : NULL;
}

// OP.NAME.TASK.STREAM.TIME.input|output.SLOT.FORMAT[.DTYPE].npy, where NAME may have dots of its own.
static bool parse_name(char *text, gs_ms_record *out) {
  char *direction = NULL, *slot = NULL;
  for (int i = 0;
       i < 5 && (!direction || (strcmp(direction, "input") != 0 && strcmp(direction, "output") != 0)); i++)
    if (slot = direction, !(direction = cut_last_field(text))) return false;
  out->is_input = !strcmp(direction, "input");
  const char *time = cut_last_field(text);
  if (!slot || !time || !cut_last_field(text) || !cut_last_field(text) ||
      (!out->is_input && strcmp(direction, "output") != 0))
    return false;
  out->op = strsep(&text, ".");
  out->name = text;
  return text && gs_parse_integer(time, &out->time) && gs_parse_integer(slot, &out->slot) && out->slot >= 0 &&
         out->slot < 1 << 16;
}

// A name that was too long for the file system has been replaced by digits. The columns come in either order.
static void read_mapping(const char *folder, gs_map *long_names, gs_arena *arena) {
  gs_csv csv;
  for (gs_csv_open(&csv, folder, "mapping.csv", arena, &(gs_error){0}); gs_csv_next(&csv);) {
    bool short_first = isdigit((unsigned char)*csv.fields[0]);
    if (csv.count >= 2) gs_map_put(long_names, csv.fields[!short_first], csv.fields[short_first]);
  }
}

static gs_status read_files(const char *folder, gs_ms_records *records, gs_error *err) {
  DIR *directory = opendir(folder);
  if (!directory) return gs_fail(err, GS_NOT_FOUND, "%s: %s", folder, strerror(errno));
  gs_map long_names = {0};
  read_mapping(folder, &long_names, &records->arena);
  bool room = true;
  for (const struct dirent *entry; room && (entry = readdir(directory));) {
    const char *file = entry->d_name, *full = gs_map_get(&long_names, file);
    if (*file == '.' || gs_ends_with(file, ".csv")) continue;
    gs_ms_record record = {.file = gs_arena_copy(&records->arena, file, strlen(file) + 1, 1)};
    char *text = gs_arena_string(&records->arena, full ? full : file);
    if (text && gs_ends_with(file, ".npy") && parse_name(text, &record))
      room = record.file && add_record(records, record);
    else
      records->foreign_files++;
  }
  closedir(directory);
  gs_map_free(&long_names);
  return room ? GS_OK : gs_out_of_memory(err);
}

// ---- Statistics. Releases and settings differ in their columns.

enum column {
  OP,
  NAME,
  TIME,
  DIRECTION,
  SLOT,
  DTYPE,
  SHAPE,
  MAX,
  MIN,
  MEAN,
  NANS,
  NEGINF,
  POSINF,
  ZEROS,
  COLUMN_LIMIT
};

static const char *const headings[COLUMN_LIMIT] = {"Op Type",
                                                   "Op Name",
                                                   "Timestamp",
                                                   "IO",
                                                   "Slot",
                                                   "Data Type",
                                                   "Shape",
                                                   "Max Value",
                                                   "Min Value",
                                                   "Avg Value",
                                                   "NaN Count",
                                                   "Negative Inf Count",
                                                   "Positive Inf Count",
                                                   "Zero Count"};

// A cell that is missing or no number is unknown, which is not to be taken for a NaN in the tensor.
static double number_in(const char *cell, bool *is_nan) {
  char *end;
  double number = strtod(cell, &end);
  *is_nan |= end > cell && isnan(number);
  return end > cell ? number : NAN;
}

static uint64_t count_in(const char *cell, bool otherwise) {
  int64_t count;
  return gs_parse_integer(cell, &count) && count >= 0 ? (uint64_t)count : otherwise;
}

static bool parse_shape(const char *cell, gs_shape *shape, size_t *out_count) {
  *shape = (gs_shape){0};
  for (char *end; *(cell += strspn(cell, "()[], ")); cell = end) {
    int64_t size = strtoll(cell, &end, 10);
    if (end == cell || shape->rank == GS_MAX_RANK) return false;
    shape->dims[shape->rank++] = size;
  }
  return gs_shape_count(shape, out_count, &(gs_error){0}) == GS_OK;
}

// Without counts, the extremes still show that there is at least one.
static bool parse_row(char *const cells[COLUMN_LIMIT], gs_ms_record *out) {
  for (char *message = cells[DTYPE]; *message; message++) *message = (char)tolower((unsigned char)*message);
  gs_ms_sight *sight = out->sight;
  size_t count;
  sight->dtype = gs_dtype_from_name(cells[DTYPE]);
  out->op = cells[OP], out->name = cells[NAME], out->is_input = !strcmp(cells[DIRECTION], "input");
  out->time = (int64_t)count_in(cells[TIME], 0);
  if (!gs_dtype_in(sight->dtype, GS_ELEMENTS) || !*out->name ||
      !parse_shape(cells[SHAPE], &sight->shape, &count) || !gs_parse_integer(cells[SLOT], &out->slot) ||
      out->slot < 0 || out->slot >= 1 << 16)
    return false;
  bool has_nan = false;
  gs_summary s = {count, .min = number_in(cells[MIN], &has_nan), .max = number_in(cells[MAX], &has_nan),
                  .mean = number_in(cells[MEAN], &(bool){0})};
  s.nan = count_in(cells[NANS], has_nan);
  s.posinf = count_in(cells[POSINF], s.max == INFINITY);
  s.neginf = count_in(cells[NEGINF], s.min == -INFINITY);
  s.zeros = count_in(cells[ZEROS], 0);
  sight->summary = gs_ms_trusted(s, sight->dtype);
  return true;
}

static gs_status read_statistics(const char *folder, gs_ms_records *records, gs_error *err) {
  gs_csv csv;
  GS_TRY(gs_csv_open(&csv, folder, "statistic.csv", &records->arena, err));
  if (!gs_csv_next(&csv)) return GS_OK;
  size_t places[COLUMN_LIMIT], needed = 0;
  for (size_t column = 0; column < COLUMN_LIMIT; column++) {
    places[column] = SIZE_MAX;
    for (size_t i = 0; i < csv.count; i++)
      if (!strcasecmp(csv.fields[i], headings[column])) places[column] = i, needed = GS_MAX(needed, i + 1);
  }
  records->lacks_counts = places[NANS] == SIZE_MAX;
  records->lacks_zeros = places[ZEROS] == SIZE_MAX;
  records->lacks_mean = places[MEAN] == SIZE_MAX;
  while (gs_csv_next(&csv)) {
    char *cells[COLUMN_LIMIT];
    for (size_t column = 0; column < COLUMN_LIMIT; column++)
      cells[column] = places[column] < csv.count ? csv.fields[places[column]] : "";
    gs_ms_record record = {.sight = GS_ARENA_NEW(&records->arena, gs_ms_sight, 1)};
    if (record.sight && (csv.count < needed || !parse_row(cells, &record)))
      records->bad_rows++;
    else if (!record.sight || !add_record(records, record))
      return gs_out_of_memory(err);
  }
  return GS_OK;
}

static int compare_tensors(const gs_ms_record *a, const gs_ms_record *b) {
  int names = strcmp(a->key, b->key);
  return names ? names
               : 4 * GS_ORDER(a->is_input, b->is_input) + 2 * GS_ORDER(a->slot, b->slot) +
                     GS_ORDER(!!a->file, !!b->file);
}

static int compare_records(const void *a, const void *b) {
  int tensors = compare_tensors(a, b);
  return tensors ? tensors : GS_ORDER(((const gs_ms_record *)a)->time, ((const gs_ms_record *)b)->time);
}

bool gs_ms_records_match(const gs_ms_record *a, const gs_ms_record *b) { return !compare_tensors(a, b); }

gs_status gs_ms_records_read(const char *folder, gs_ms_records *records, gs_error *err) {
  gs_status status = read_files(folder, records, err);
  if (status == GS_OK) status = read_statistics(folder, records, err);
  if (records->list.count)
    qsort(records->list.items, records->list.count, sizeof *records->list.items, compare_records);
  return status;
}

void gs_ms_records_free(gs_ms_records *records) {
  gs_vector_free(&records->list);
  gs_arena_free(&records->arena);
  *records = (gs_ms_records){0};
}
