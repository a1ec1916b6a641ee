#include <inttypes.h>
#include <math.h>

#include "cmd/client/remote.h"
#include "cmd/client/report.h"
#include "cmd/commands/commands.h"
#include "rpc/trend.h"

#define QUANTITIES "min|max|mean|std|rms|absmax|zeros"  // as a gs_trend has them
enum { MEAN = 2, RMS = 4, PLOT_COLUMNS = 72, PLOT_ROWS = 10, LABEL_WIDTH = 11 };

static void report_pin(const gs_invocation *call, const gs_pb_pin *pin) {
  if (call->json)
    gs_emit("pin", "s:I s:s s:s", "id", GS_JSON_INT(pin->id), "root", pin->root, "tensor", pin->tensor);
  else
    gs_line(GS_NAME, "%s%s%s", pin->root, *pin->root ? ":" : "", pin->tensor);
}

static void emit_point(const gs_pb_pin *pin, const gs_trend *t) {
  json_t *ranges = json_object();
  for (size_t i = 0; i < GS_TREND_QUANTITIES; i++)
    json_object_set_new(
        ranges, gs_trend_quantity_names[i],
        json_pack("[o o]", gs_json_number(t->ranges[i].low), gs_json_number(t->ranges[i].high)));
  gs_emit("history", "s:s s:I s:I s:I s:I s:o", "tensor", pin->tensor, "first_step",
          GS_JSON_INT(t->first_step), "last_step", GS_JSON_INT(t->last_step), "samples",
          GS_JSON_INT(t->samples), "nonfinite", GS_JSON_INT(t->nonfinite), "*", ranges);
}

// A character holds two levels, and a column is filled from its point's least value to its greatest.
static void plot_row(const gs_trend *points, size_t count, int quantity, double low, double high, int row) {
  static const char *const blocks[] = {" ", "▄", "▀", "█"};
  double levels_per_unit = high > low ? (2 * PLOT_ROWS - 1) / (high / 2 - low / 2) / 2 : 0;
  bool labelled = row == 0 || row == PLOT_ROWS - 1;
  gs_put(GS_FAINT, "%*s %s", LABEL_WIDTH,
         labelled ? gs_phrase_number_beside(row ? high : low, row ? low : high).text : "",
         labelled ? "┤" : "│");
  for (size_t i = 0; i < count; i++) {
    double from = round((points[i].ranges[quantity].low - low) * levels_per_unit);
    double to = round((points[i].ranges[quantity].high - low) * levels_per_unit);
    bool lower = from <= 2 * row && 2 * row <= to, upper = from <= 2 * row + 1 && 2 * row + 1 <= to;
    gs_put(points[i].nonfinite ? GS_ALARM : GS_NAME, "%s", blocks[lower + 2 * upper]);
  }
  gs_newline();
}

static void plot(const gs_pb_history *history, int quantity) {
  gs_trend points[PLOT_COLUMNS], all = gs_trend_decode(history->points[0]);
  size_t count = GS_MIN(history->n_points, PLOT_COLUMNS), columns = count * (PLOT_COLUMNS / count);
  for (size_t i = 0; i < columns; i++) points[i] = gs_trend_decode(history->points[i * count / columns]);
  for (size_t i = 1; i < count; i++) gs_trend_merge(&all, &points[i * columns / count]);
  if (quantity < 0)
    quantity =
        all.ranges[0].low == all.ranges[MEAN].low && all.ranges[1].high == all.ranges[MEAN].high ? MEAN : RMS;
  gs_line(GS_FAINT, "%s over %s", gs_trend_quantity_names[quantity], gs_amount(all.samples, "sample").text);
  double low = all.ranges[quantity].low, high = all.ranges[quantity].high;
  for (int row = high > low ? PLOT_ROWS : 1; !isnan(low) && row--;)
    plot_row(points, columns, quantity, low, high, row);
  gs_put(GS_FAINT, "%*s └", LABEL_WIDTH, "");
  for (size_t i = 0; i < columns; i++)
    gs_put(points[i].nonfinite ? GS_ALARM : GS_FAINT, "%s", points[i].nonfinite ? "!" : "─");
  gs_newline();
  gs_line(GS_FAINT, "%*s  %-20" PRId64 "%*" PRId64, LABEL_WIDTH, "step", all.first_step, (int)columns - 20,
          all.last_step);
  if (all.nonfinite) gs_line(GS_ALARM, "! marks steps with NaN or infinite elements");
}

static gs_status list_pins(gs_invocation *call, gs_error *err) {
  gs_pb_pin_list *list;
  GS_TRY(gs_ask(call, "ListPins", &GS_PB(target_request, .target = gs_target_flag(call)), &list, err));
  for (size_t i = 0; i < list->n_pins; i++) report_pin(call, list->pins[i]);
  if (!call->json && !list->n_pins) gs_line(GS_FAINT, "No tensor is pinned.");
  return GS_OK;
}

static gs_status run(gs_invocation *call, gs_error *err) {
  int quantity = -1;
  GS_TRY(gs_flag_choice(call, "of", QUANTITIES, &quantity, err));
  bool unpin = gs_flag_given(call, "unpin");
  if (!call->operands.count)
    return unpin ? gs_usage(call, err, "--unpin needs TENSOR") : list_pins(call, err);
  gs_pb_pin *pin;
  GS_TRY(gs_ask(call, "AddPin",
                &GS_PB(pin, .target = gs_target_flag(call), .tensor = (char *)call->operands.items[0]), &pin,
                err));
  if (*pin->warning) gs_warn("%s", pin->warning);
  if (unpin) return gs_ask(call, "RemovePin", &GS_PB(id_request, .id = pin->id), NULL, err);
  gs_pb_history *history;
  GS_TRY(gs_ask(call, "GetHistory",
                &GS_PB(history_request, .pin = pin->id, .max_points = call->json ? 0 : PLOT_COLUMNS),
                &history, err));
  report_pin(call, pin);
  for (size_t i = 0; call->json && i < history->n_points; i++) {
    gs_trend trend = gs_trend_decode(history->points[i]);
    emit_point(pin, &trend);
  }
  if (!call->json && history->n_points) plot(history, quantity);
  if (!call->json && !history->n_points) gs_line(GS_FAINT, "Pinned. Let the target run, and ask again.");
  return GS_OK;
}

static const gs_flag flags[] = {
    {"of", "QUANTITY", QUANTITIES " (default: mean for a scalar, else rms)"},
    {"unpin", NULL, "stop recording it, and forget its history"},
    {0},
};

const gs_command gs_command_history = {
    .name = "history",
    .operands = "[TENSOR]",
    .most_operands = 1,
    .summary = "pin a tensor and plot its summary over steps, or list the pins",
    .example = "history loss",
    .flags = {flags, gs_target_flags},
    .run = run,
};
