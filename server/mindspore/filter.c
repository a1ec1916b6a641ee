// A job reports a tensor that is not finite to every numeric condition, as an error, so no filter loses
// those.
#include "mindspore/filter.h"

#include <float.h>
#include <math.h>

enum condition {
  HAS_NAN = 0,
  HAS_INFINITY = 1,
  DEVIATION_ABOVE = 11,
  DEVIATION_BELOW = 12,
  NOT_FINITE = 13,
  TOO_LARGE = 15,
  TOO_SMALL = 16,
  MOSTLY_ZERO = 17,
  CHANGE_ABOVE = 18,
  CHANGE_BELOW = 19,
  UNCHANGED = 20,
  RANGE = 21,
};

// Places among the parameters: of TOO_LARGE and TOO_SMALL, and of RANGE.
enum { ABSMEAN, MAX, MIN, MEAN };
enum { LOW, HIGH, SHARE_BELOW, SHARE_ABOVE, SPREAD_BELOW, SPREAD_ABOVE };

static const char *const parameter_names[][GS_MS_MOST_PARAMETERS] = {
    [DEVIATION_ABOVE] = {"param"},
    [DEVIATION_BELOW] = {"param"},
    [GS_MS_CAPTURE_ONLY] = {"zero_percentage_ge", "max_gt", "min_lt"},
    [TOO_LARGE] = {"abs_mean_gt", "max_gt", "min_gt", "mean_gt"},
    [TOO_SMALL] = {"abs_mean_lt", "max_lt", "min_lt", "mean_lt"},
    [MOSTLY_ZERO] = {"zero_percentage_ge"},
    [CHANGE_ABOVE] = {"abs_mean_update_ratio_gt", "epsilon"},
    [CHANGE_BELOW] = {"abs_mean_update_ratio_lt", "epsilon"},
    [UNCHANGED] = {"rtol", "atol", "equal_nan"},  // all disabled, since releases differ in their order
    [RANGE] = {"range_start_inclusive", "range_end_inclusive", "range_percentage_lt", "range_percentage_gt",
               "max_min_lt", "max_min_gt"},
};

gs_ms_pb_condition *gs_ms_filter_encode(const gs_ms_filter *filter, gs_ms_condition_message *room) {
  room->message = GS_MS_PB(condition, .number = filter->condition, .parameters = room->list);
  bool has_bounds = filter->condition == RANGE && filter->parameter <= SHARE_ABOVE;
  for (int i = 0; i < GS_MS_MOST_PARAMETERS && parameter_names[filter->condition][i]; i++) {
    bool is_bound = has_bounds && i <= HIGH, enabled = is_bound || i == filter->parameter;
    double value = !is_bound ? filter->threshold : i == LOW ? filter->low : filter->high;
    *(room->list[room->message.n_parameters++] = &room->parameters[i]) =
        GS_MS_PB(condition__parameter, .name = (char *)parameter_names[filter->condition][i],
                 .disabled = !enabled, .value = enabled ? fmax(fmin(value, DBL_MAX), -DBL_MAX) : 0);
  }
  return &room->message;
}

bool gs_ms_condition_waits(int32_t condition) { return condition >= CHANGE_ABOVE && condition <= UNCHANGED; }

// No filters at all stands for one that passes everything.
static const gs_ms_filters everything = {0};

static gs_ms_filters one(int32_t condition, int parameter, double threshold) {
  return (gs_ms_filters){{{condition, parameter, threshold, 0, 0}}, 1};
}

static gs_ms_filters either(gs_ms_filters a, const gs_ms_filters *b) {
  if (!a.count || !b->count) return everything;
  GS_EACH (filter, *b) a.items[a.count++] = *filter;
  return a;
}

// The job's comparisons are strict, and its sums are rounded differently.
static double eased(double threshold, bool above, double share) {
  double margin = fmax(fabs(threshold) * share, DBL_MIN);
  return isinf(threshold) ? threshold : above ? threshold - margin : threshold + margin;
}

static gs_ms_filters for_share(const gs_test *test, bool above) {
  double percent = eased(100 * test->threshold, above, 1e-9);
  if (above && test->quantity == GS_QUANTITY_ZEROS) return one(MOSTLY_ZERO, 0, fmax(percent, 0));
  gs_ms_filters filters = one(RANGE, above ? SHARE_ABOVE : SHARE_BELOW, percent);
  if (test->quantity == GS_QUANTITY_WITHIN)
    filters.items[0].low = test->low, filters.items[0].high = test->high;
  return filters;
}

static gs_ms_filters for_count(const gs_test *test, gs_relation relation, gs_ms_powers powers) {
  double t = test->threshold;
  bool needs_some = relation == GS_ABOVE     ? t >= 0
                    : relation == GS_UNEQUAL ? t == 0
                                             : relation >= GS_AT_LEAST && t > 0;
  if (!needs_some) return everything;
  gs_quantity quantity = test->quantity;
  gs_ms_filters filters = one(quantity == GS_QUANTITY_NAN         ? HAS_NAN
                              : quantity == GS_QUANTITY_NONFINITE ? NOT_FINITE
                                                                  : HAS_INFINITY,
                              -1, 0);
  if (quantity == GS_QUANTITY_OVERFLOW && powers.reports_overflow)
    filters.items[filters.count++] = (gs_ms_filter){.condition = GS_MS_HARDWARE_OVERFLOW, .parameter = -1};
  return filters;
}

static gs_ms_filters for_test(const gs_test *test, gs_relation relation, gs_ms_powers powers) {
  if (test->quantity == GS_QUANTITY_FAULT) return one(NOT_FINITE, -1, 0);
  if (test->quantity <= GS_QUANTITY_OVERFLOW) return for_count(test, relation, powers);
  if (relation == GS_UNEQUAL) return everything;
  bool above =
      relation == GS_ABOVE || relation == GS_AT_LEAST || (relation == GS_EQUAL && test->threshold > 0);
  bool is_strict = relation == GS_ABOVE || relation == GS_BELOW;
  double exact = is_strict ? test->threshold : eased(test->threshold, above, DBL_EPSILON),
         t = eased(test->threshold, above, 1e-6);
  int32_t size = above ? TOO_LARGE : TOO_SMALL;
  switch (test->quantity) {
  case GS_QUANTITY_MIN: return one(size, MIN, exact);
  case GS_QUANTITY_MAX: return one(size, MAX, exact);
  case GS_QUANTITY_MEAN: return one(size, MEAN, t);
  case GS_QUANTITY_ABSMEAN: return one(size, ABSMEAN, t);
  case GS_QUANTITY_RMS:  // it lies between absmean and absmax
  case GS_QUANTITY_ABSMAX: {
    if (test->quantity == GS_QUANTITY_ABSMAX && is_strict) t = exact;
    gs_ms_filters negative = one(TOO_SMALL, MIN, -t);
    return above ? either(one(TOO_LARGE, MAX, t), &negative) : one(TOO_SMALL, ABSMEAN, eased(t, false, 1e-6));
  }
  // The job has a sample's deviation, which is up to the root of 2 times ours.
  case GS_QUANTITY_STD: return above ? one(DEVIATION_ABOVE, 0, t) : one(DEVIATION_BELOW, 0, t * M_SQRT2);
  case GS_QUANTITY_RANGE: return one(RANGE, above ? SPREAD_ABOVE : SPREAD_BELOW, exact);
  case GS_QUANTITY_ZEROS:
  case GS_QUANTITY_WITHIN: return for_share(test, above);
  case GS_QUANTITY_CHANGE:  // the job adds 1e-9 to the divisor
    if (!powers.knows_change) return everything;
    if (!above && test->threshold <= 0) return one(UNCHANGED, -1, 0);
    return one(above ? CHANGE_ABOVE : CHANGE_BELOW, 0, eased(test->threshold, above, 1e-3));
  default: return everything;
  }
}

static gs_ms_filters for_expression(const gs_expression *e, bool negated, gs_ms_powers powers) {
  static const gs_relation opposites[] = {
      [GS_BELOW] = GS_AT_LEAST, [GS_AT_MOST] = GS_ABOVE, [GS_ABOVE] = GS_AT_MOST,
      [GS_AT_LEAST] = GS_BELOW, [GS_EQUAL] = GS_UNEQUAL, [GS_UNEQUAL] = GS_EQUAL};
  if (e->form == GS_TEST)
    return for_test(e->test, negated ? opposites[e->test->relation] : e->test->relation, powers);
  if (e->form == GS_NOT) return for_expression(e->left, !negated, powers);
  gs_ms_filters left = for_expression(e->left, negated, powers),
                right = for_expression(e->right, negated, powers);
  if ((e->form == GS_OR) != negated) return either(left, &right);
  return left.count ? left : right;
}

gs_ms_filters gs_ms_filters_for(const gs_condition *condition, gs_ms_powers powers) {
  gs_ms_filters filters = condition ? for_expression(condition->root, false, powers) : everything;
  return filters.count ? filters : one(MOSTLY_ZERO, 0, 0);
}
