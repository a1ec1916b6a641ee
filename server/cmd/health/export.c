// Every value that the server has, in a .csv or an .npz.
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cmd/health/tiles.h"
#include "report/show.h"
#include "rpc/payload.h"
#include "tensor/convert.h"
#include "tensor/npy.h"

typedef GS_VECTOR(double) numbers;

// What an .npz gets of one series.
typedef struct arrays {
  const char *name;
  numbers values, extremes;
} arrays;

typedef struct exporting {
  const gs_run_health *run;
  FILE *csv;  // NULL for an .npz
  GS_VECTOR(arrays) series;
  gs_named_tensors tensors;
  uint64_t values, extremes;
} exporting;

// A spreadsheet would take some names for formulas.
static void put_name(FILE *csv, const char *name) {
  fputs(*name && strchr("=+-@\t\r", *name) ? "\"'" : "\"", csv);
  for (; *name; name++) *name == '"' ? fputs("\"\"", csv) : fputc(*name, csv);
  fputc('"', csv);
}

static gs_element_text text_of(double value) {
  return gs_element_format(GS_FLOAT32, &(float){(float)value}, 0);
}

static bool push_all(numbers *list, const double *items, size_t count) {
  if (!gs_vector_reserve(list, count)) return false;
  for (size_t i = 0; i < count; i++) list->items[list->count++] = items[i];
  return true;
}

static bool put_cell(exporting *e, gs_health_kind kind, const gs_pb_health_tile *tile, size_t series,
                     size_t column) {
  gs_extremes cell = gs_tile_cell(tile, series, column);
  if (!cell.saw) return true;
  int64_t step = tile->first_step + (int64_t)column * tile->stride;
  bool is_finite = cell.saw & GS_SAW_FINITE;
  bool is_exact = tile->stride == 1 && !(cell.saw & (cell.saw - 1)) && cell.low == cell.high;
  double value = gs_cell_value(cell), low = is_finite ? cell.low : NAN, high = is_finite ? cell.high : NAN;
  e->values += is_exact, e->extremes += !is_exact;
  if (!e->csv && is_exact)
    return push_all(&e->series.items[series].values, (double[]){(double)step, value}, 2);
  if (!e->csv)
    return push_all(&e->series.items[series].extremes,
                    (double[]){(double)step, (double)tile->stride, low, high, isfinite(value) ? 0 : value},
                    5);
  fprintf(e->csv, "%" PRId64 ",%s,", step, gs_health_kind_names[kind]);
  put_name(e->csv, tile->names[series]);
  fprintf(e->csv, ",%s,%" PRId64 ",%s,%s\n", is_exact || !isfinite(value) ? text_of(value).text : "",
          tile->stride, is_exact || !is_finite ? "" : text_of(low).text,
          is_exact || !is_finite ? "" : text_of(high).text);
  return true;
}

static bool put_tile(exporting *e, gs_health_kind kind, const gs_pb_health_tile *tile) {
  gs_arena *arena = &e->run->call->arena;
  bool fits = true;
  while (fits && e->series.count < tile->n_names) {
    const char *name = tile->names[e->series.count], *title = gs_health_kind_names[kind];
    arrays added = {.name = *name && strcmp(name, title) != 0 ? gs_arena_format(arena, "%s/%s", title, name)
                                                              : title};
    fits = added.name && gs_vector_push(&e->series, added);
  }
  for (size_t column = 0; column < tile->columns; column++)
    for (size_t series = 0; fits && series < tile->n_names; series++)
      fits = put_cell(e, kind, tile, series, column);
  return fits;
}

// Takes the list's numbers.
static gs_status add_array(exporting *e, const char *name, numbers *list, int64_t width, gs_error *err) {
  gs_tensor *tensor;
  gs_shape shape = {.rank = 2, .dims = {(int64_t)list->count / width, width}};
  if (!list->count) return GS_OK;
  GS_TRY(gs_tensor_wrap(GS_FLOAT64, &shape, list->items, free, list->items, &tensor, err));
  *list = (numbers){0};
  bool is_added = name && gs_named_tensors_add(&e->tensors, name, tensor);
  gs_tensor_release(tensor);
  return is_added ? GS_OK : gs_out_of_memory(err);
}

static gs_status export_kind(exporting *e, gs_health_kind kind, gs_error *err) {
  const gs_pb_health_extent *extent = e->run->extents[kind];
  uint32_t steps = gs_steps_in_a_tile(extent->series);
  gs_status status = GS_OK;
  for (int64_t first = extent->first_step; status == GS_OK && first <= extent->last_step;) {
    int64_t last = GS_MIN(first + steps - 1, extent->last_step);
    if (first < extent->exact_from) last = GS_MIN(last, extent->exact_from - 1);
    gs_pb_health_tile *tile;
    if ((status = gs_read_health(e->run, kind, first, last, steps, &tile, err)) != GS_OK) break;
    if (!put_tile(e, kind, tile)) status = gs_out_of_memory(err);
    first = GS_MAX(tile->first_step + tile->columns * tile->stride, last + 1);
    gs_message_free(tile);
    gs_show_progress(gs_health_kind_names[kind], first, extent->last_step + 1);
  }
  GS_EACH (each, e->series) {
    if (status == GS_OK) status = add_array(e, each->name, &each->values, 2, err);
    if (status == GS_OK && each->extremes.count)
      status = add_array(e, gs_arena_format(&e->run->call->arena, "extremes/%s", each->name), &each->extremes,
                         5, err);
    gs_vector_free(&each->values);
    gs_vector_free(&each->extremes);
  }
  gs_vector_free(&e->series);
  return status;
}

gs_status gs_export_health(const gs_run_health *run, const char *path, gs_error *err) {
  exporting e = {.run = run};
  if (gs_ends_with(path, ".csv") && !(e.csv = fopen(path, "we")))
    return gs_fail(err, GS_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
  if (e.csv) fputs("step,kind,name,value,steps,min,max\n", e.csv);
  gs_status status = GS_OK;
  for (gs_health_kind kind = 0; status == GS_OK && kind < GS_HEALTH_KINDS; kind++)
    if (run->extents[kind]) status = export_kind(&e, kind, err);
  gs_erase_progress();
  bool has_failed = e.csv && ferror(e.csv);
  if (e.csv && (fclose(e.csv) || has_failed) && status == GS_OK)
    status = gs_fail(err, GS_UNAVAILABLE, "cannot write %s: %s", path, strerror(errno));
  if (!e.csv && status == GS_OK) status = gs_npz_save(path, &e.tensors, err);
  gs_named_tensors_free(&e.tensors);
  GS_TRY(status);
  if (run->call->json)
    gs_emit("saved", "s:o s:I s:I", "file", gs_json_text(path), "values", GS_JSON_INT(e.values), "extremes",
            GS_JSON_INT(e.extremes));
  else
    gs_line(GS_PLAIN, "Wrote %s to %s.", gs_amount(e.values, "value").text, path);
  if (e.extremes && !run->call->json)
    gs_line(GS_WARNING, "It also has %s, where the server has kept only the extremes.",
            gs_amount(e.extremes, "range").text);
  return GS_OK;
}
