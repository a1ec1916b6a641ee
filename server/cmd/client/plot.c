#include "cmd/client/plot.h"

#include <inttypes.h>
#include <math.h>

#include "report/show.h"

enum { ROWS = 10, LABEL_WIDTH = 11 };

// A character holds two levels, and a column is filled from its point's least value to its greatest.
static void plot_row(const gs_plot_point *points, size_t count, double low, double high, int row) {
  static const char *const blocks[] = {" ", "▄", "▀", "█"};
  double levels_per_unit = high > low ? (2 * ROWS - 1) / (high / 2 - low / 2) / 2 : 0;
  bool labelled = row == 0 || row == ROWS - 1;
  gs_put(GS_FAINT, "%*s %s", LABEL_WIDTH,
         labelled ? gs_phrase_number_beside(row ? high : low, row ? low : high).text : "",
         labelled ? "┤" : "│");
  for (size_t i = 0; i < count; i++) {
    double from = round((points[i].low - low) * levels_per_unit);
    double to = round((points[i].high - low) * levels_per_unit);
    bool lower = from <= 2 * row && 2 * row <= to, upper = from <= 2 * row + 1 && 2 * row + 1 <= to;
    gs_put(points[i].is_nonfinite ? GS_ALARM : GS_NAME, "%s", blocks[lower + 2 * upper]);
  }
  gs_newline();
}

void gs_plot(const gs_plot_point *given, size_t count, int64_t first_step, int64_t last_step) {
  gs_plot_point points[GS_PLOT_COLUMNS], all = {NAN, NAN, false};
  size_t columns = count * (GS_PLOT_COLUMNS / count);
  for (size_t i = 0; i < columns; i++) {
    points[i] = given[i * count / columns];
    all = (gs_plot_point){fmin(all.low, points[i].low), fmax(all.high, points[i].high),
                          all.is_nonfinite || points[i].is_nonfinite};
  }
  for (int row = all.high > all.low ? ROWS : 1; !isnan(all.low) && row--;)
    plot_row(points, columns, all.low, all.high, row);
  gs_put(GS_FAINT, "%*s └", LABEL_WIDTH, "");
  for (size_t i = 0; i < columns; i++)
    gs_put(points[i].is_nonfinite ? GS_ALARM : GS_FAINT, "%s", points[i].is_nonfinite ? "!" : "─");
  gs_newline();
  gs_line(GS_FAINT, "%*s  %-20" PRId64 "%*" PRId64, LABEL_WIDTH, "step", first_step, (int)columns - 20,
          last_step);
  if (all.is_nonfinite) gs_line(GS_ALARM, "! marks steps with NaN or infinite elements");
}
