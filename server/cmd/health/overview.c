// The record at a glance: plots and a heat map for people, or every tile as JSON.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cmd/client/plot.h"
#include "cmd/health/tiles.h"
#include "report/show.h"
#include "rpc/payload.h"

enum { JSON_COLUMNS = 1000, MAP_COLUMNS = 48, MOST_ROWS = 24 };

static void emit_series(gs_health_kind kind, const gs_pb_health_tile *tile, size_t series) {
  json_t *low = json_array(), *high = json_array(), *nonfinite = json_array();
  for (size_t column = 0; column < tile->columns; column++) {
    gs_extremes cell = gs_tile_cell(tile, series, column);
    json_array_append_new(low, cell.saw & GS_SAW_FINITE ? gs_json_number(cell.low) : json_null());
    json_array_append_new(high, cell.saw & GS_SAW_FINITE ? gs_json_number(cell.high) : json_null());
    if (cell.saw > GS_SAW_FINITE)
      json_array_append_new(nonfinite,
                            json_pack("[I o]", GS_JSON_INT(column), gs_json_number(gs_cell_value(cell))));
  }
  gs_emit("health", "s:s s:s s:I s:I s:o s:o s:o", "kind", gs_health_kind_names[kind], "name",
          tile->names[series], "first_step", GS_JSON_INT(tile->first_step), "stride",
          GS_JSON_INT(tile->stride), "min", low, "max", high, "nonfinite", nonfinite);
}

// ---- For people

// One series of a tile.
typedef struct summary {
  size_t series;
  gs_extremes all, first, latest;
  size_t latest_column, nonfinite_column;
  double oddness;
} summary;

static summary summarise(const gs_pb_health_tile *tile, size_t series) {
  summary s = {.series = series};
  for (size_t column = 0; column < tile->columns; column++) {
    gs_extremes cell = gs_tile_cell(tile, series, column);
    if (!cell.saw) continue;
    if (!s.all.saw) s.first = cell;
    if (s.all.saw <= GS_SAW_FINITE) s.nonfinite_column = column;
    gs_extremes_fold(&s.all, cell);
    s.latest = cell, s.latest_column = column;
  }
  return s;
}

static gs_phrase phrase_extremes(gs_extremes cell) {
  gs_phrase phrase = {""};
  if (cell.saw & GS_SAW_FINITE && cell.high - cell.low > 0.01 * fabsf(cell.high))
    gs_append(phrase.text, sizeof phrase.text, "%.3g to %.3g", cell.low, cell.high);
  else if (cell.saw & GS_SAW_FINITE)
    gs_append(phrase.text, sizeof phrase.text, "%.3g", cell.high);
  if (cell.saw > GS_SAW_FINITE)
    gs_append_item(phrase.text, sizeof phrase.text, gs_phrase_number(gs_cell_value(cell)).text);
  return phrase;
}

static void put_title(gs_health_kind kind, const char *name) {
  const char *title = gs_health_kind_names[kind];
  gs_put(GS_BOLD, "%s", title);
  if (*name && strcmp(name, title) != 0) gs_put(GS_NAME, " %s", name);
}

static void plot_series(const gs_pb_health_extent *extent, const gs_pb_health_tile *tile, size_t series) {
  gs_plot_point points[GS_PLOT_COLUMNS];
  for (size_t column = 0; column < tile->columns; column++) {
    gs_extremes cell = gs_tile_cell(tile, series, column);
    bool is_finite = cell.saw & GS_SAW_FINITE;
    points[column] =
        (gs_plot_point){is_finite ? cell.low : NAN, is_finite ? cell.high : NAN, cell.saw > GS_SAW_FINITE};
  }
  gs_plot(points, tile->columns, tile->first_step,
          GS_MIN(extent->last_step, tile->first_step + tile->columns * tile->stride - 1));
}

static int by_latest(const void *a, const void *b) {
  float x = ((const summary *)a)->latest.high, y = ((const summary *)b)->latest.high;
  return (x > y) - (x < y);
}

static int by_oddness(const void *a, const void *b) {
  const summary *x = a, *y = b;
  return x->oddness != y->oddness ? (x->oddness < y->oddness) * 2 - 1 : (x->series > y->series) * 2 - 1;
}

static int by_place(const void *a, const void *b) {
  return (((const summary *)a)->series > ((const summary *)b)->series) * 2 - 1;
}

static double decades(double a, double b) { return fabs(log10(fmax(a, 1e-45) / fmax(b, 1e-45))); }

// Brings to the front, in their order, the series that are not finite, have stopped, have moved most, or lie
// furthest from the others.
static void choose_odd_rows(summary *rows, size_t count, size_t columns) {
  qsort(rows, count, sizeof *rows, by_latest);
  double median = rows[count / 2].latest.high;
  for (summary *s = rows; s < rows + count; s++)
    s->oddness = decades(s->latest.high, median) + decades(s->all.high, s->first.high) +
                 decades(s->latest.high, s->first.high) + 1000 * (s->all.saw > GS_SAW_FINITE) +
                 100 * (s->latest_column < columns * 3 / 4);
  qsort(rows, count, sizeof *rows, by_oddness);
  qsort(rows, MOST_ROWS, sizeof *rows, by_place);
}

static const char *shade(gs_extremes cell, double low, double high) {
  static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (cell.saw != GS_SAW_FINITE || !(cell.high > 0))
    return !cell.saw ? " " : cell.saw > GS_SAW_FINITE ? "!" : "0";
  double share = decades(cell.high, low) / fmax(decades(high, low), 1);
  return bars[(size_t)fmin(share * 8, 7)];
}

static gs_status draw_map(gs_invocation *call, gs_health_kind kind, const gs_pb_health_tile *tile,
                          gs_error *err) {
  summary *rows = GS_ARENA_NEW(&call->arena, summary, tile->n_names);
  if (!rows) return gs_out_of_memory(err);
  double low = INFINITY, high = 0;
  for (size_t series = 0; series < tile->n_names; series++) {
    rows[series] = summarise(tile, series);
    for (size_t column = 0; column < tile->columns; column++) {
      double value = gs_tile_cell(tile, series, column).high;
      if (value > 0) low = fmin(low, value), high = fmax(high, value);
    }
  }
  size_t count = gs_flag_given(call, "all") ? tile->n_names : GS_MIN(tile->n_names, MOST_ROWS);
  if (count < tile->n_names) choose_odd_rows(rows, tile->n_names, tile->columns);
  put_title(kind, "");
  gs_put(GS_FAINT, " from step %" PRId64 ", %s a column", tile->first_step,
         gs_amount((uint64_t)tile->stride, "step").text);
  if (high > 0) gs_put(GS_FAINT, "; log scale from ▁ %.3g to █ %.3g", low, fmax(high, 10 * low));
  gs_newline();
  gs_table table = {0};
  for (const summary *s = rows; s < rows + count; s++) {
    char strip[4 * MAP_COLUMNS] = "";
    for (size_t column = 0; column < tile->columns; column++)
      gs_append(strip, sizeof strip, "%s", shade(gs_tile_cell(tile, s->series, column), low, high));
    gs_cell(&table, GS_NAME, "  %s", tile->names[s->series]);
    gs_cell(&table, s->all.saw > GS_SAW_FINITE ? GS_ALARM : GS_PLAIN, "%s", strip);
    gs_cell(&table, GS_PLAIN, "%s", s->all.saw ? phrase_extremes(s->latest).text : "none");
    int64_t step = tile->first_step + (int64_t)s->nonfinite_column * tile->stride;
    if (s->all.saw > GS_SAW_FINITE && tile->stride == 1)
      gs_cell(&table, GS_ALARM, "first not finite at step %" PRId64, step);
    else if (s->all.saw > GS_SAW_FINITE)
      gs_cell(&table, GS_ALARM, "first not finite in steps %" PRId64 " to %" PRId64, step,
              step + tile->stride - 1);
    gs_end_row(&table);
  }
  gs_table_print(&table);
  if (count < tile->n_names)
    gs_line(GS_FAINT, "  These %zu stand out most of %zu; --all shows the rest.", count, tile->n_names);
  return GS_OK;
}

static gs_status show_kind(const gs_run_health *run, gs_health_kind kind, gs_error *err) {
  gs_invocation *call = run->call;
  const gs_pb_health_extent *extent = run->extents[kind];
  bool is_map = !call->json && kind >= GS_HEALTH_GRADIENT_NORM;
  gs_pb_health_tile *tile;
  GS_TRY(gs_read_health(run, kind, extent->first_step, extent->last_step,
                        call->json ? JSON_COLUMNS
                        : is_map   ? MAP_COLUMNS
                                   : GS_PLOT_COLUMNS,
                        &tile, err));
  gs_status status = is_map ? draw_map(call, kind, tile, err) : GS_OK;
  for (size_t series = 0; !is_map && series < tile->n_names; series++) {
    summary s = summarise(tile, series);
    if (call->json) emit_series(kind, tile, series);
    if (call->json || !s.all.saw) continue;
    put_title(kind, tile->names[series]);
    gs_line(GS_PLAIN, "  %s in all; lately %s", phrase_extremes(s.all).text, phrase_extremes(s.latest).text);
    if (gs_flag_given(call, "of") || kind == GS_HEALTH_LOSS) plot_series(extent, tile, series);
  }
  gs_message_free(tile);
  return status;
}

gs_status gs_show_health(const gs_run_health *run, gs_error *err) {
  char others[200] = "";
  bool has_map = false;
  for (gs_health_kind kind = 0; kind < GS_HEALTH_KINDS; kind++) {
    if (!run->extents[kind]) continue;
    if (has_map)
      gs_append_item(others, sizeof others, gs_health_kind_names[kind]);
    else
      GS_TRY(show_kind(run, kind, err));
    has_map |= !run->call->json && kind >= GS_HEALTH_GRADIENT_NORM;
  }
  if (*others) gs_line(GS_FAINT, "With --of, there is also %s.", others);
  return GS_OK;
}
