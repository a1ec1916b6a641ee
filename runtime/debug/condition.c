#include "debug/condition.h"

#include <math.h>

#include "base/vector.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

const char *const gs_quantity_names[GS_QUANTITY_LIMIT] = {
    [GS_QUANTITY_NAN] = "nan",
    [GS_QUANTITY_INF] = "inf",
    [GS_QUANTITY_NONFINITE] = "nonfinite",
    [GS_QUANTITY_OVERFLOW] = "overflow",
    [GS_QUANTITY_MIN] = "min",
    [GS_QUANTITY_MAX] = "max",
    [GS_QUANTITY_MEAN] = "mean",
    [GS_QUANTITY_STD] = "std",
    [GS_QUANTITY_ABSMAX] = "absmax",
    [GS_QUANTITY_RMS] = "rms",
    [GS_QUANTITY_RANGE] = "range",
    [GS_QUANTITY_ZEROS] = "zeros",
    [GS_QUANTITY_ABSMEAN] = "absmean",
    [GS_QUANTITY_WITHIN] = "within",
    [GS_QUANTITY_CHANGE] = "change",
    [GS_QUANTITY_STEP] = "step",
    [GS_QUANTITY_RUN] = "run",
    [GS_QUANTITY_ITERATION] = "iteration",
    [GS_QUANTITY_SPIKE] = "spike",
    [GS_QUANTITY_FAULT] = "fault",
    [GS_QUANTITY_MISTAKE] = "mistake",
};

const char *const gs_relation_names[GS_RELATION_LIMIT] = {
    [GS_BELOW] = "<",     [GS_AT_MOST] = "<=", [GS_ABOVE] = ">",
    [GS_AT_LEAST] = ">=", [GS_EQUAL] = "==",   [GS_UNEQUAL] = "!="};

enum { BLOCK = 1024, LANES = 8 };

// Gives the block at `start` as float64, padded with NaN to a whole number of lanes.
static size_t load_block(const gs_tensor *tensor, size_t start, double block[BLOCK]) {
  size_t count = GS_MIN(tensor->count - start, BLOCK);
  gs_convert(GS_FLOAT64, block, tensor->dtype, (char *)tensor->data + start * gs_dtype_size(tensor->dtype),
             count);
  while (count % LANES) block[count++] = NAN;
  return count;
}

// Of the elements, or of their differences from `minus`; those that are not finite are left out.
static double mean_magnitude(gs_tensor *tensor, const gs_tensor *minus) {
  double x[BLOCK], y[BLOCK], sums[LANES] = {0}, counts[LANES] = {0};
  GS_EACH (member, gs_tensor_members(&tensor))
    for (size_t start = 0; start < (*member)->count; start += BLOCK) {
      size_t count = load_block(*member, start, x);
      if (minus)
        for (size_t i = load_block(minus, start, y); i--;) x[i] -= y[i];
      for (size_t i = 0; i < count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) {
          double magnitude = fabs(x[i + lane]);
          sums[lane] += magnitude < INFINITY ? magnitude : 0;
          counts[lane] += magnitude < INFINITY;
        }
    }
  for (size_t lane = 1; lane < LANES; lane++) sums[0] += sums[lane], counts[0] += counts[lane];
  return sums[0] / counts[0];
}

static double fraction_within(gs_tensor *tensor, double low, double high) {
  double x[BLOCK];
  size_t inside = 0, total = 0;
  GS_EACH (member, gs_tensor_members(&tensor)) {
    total += (*member)->count;
    for (size_t start = 0; start < (*member)->count; start += BLOCK)
      for (size_t i = load_block(*member, start, x); i--;) inside += (x[i] >= low) & (x[i] <= high);
  }
  return (double)inside / (double)total;
}

static double relative_change(const gs_subject *s) {
  if (!s->previous || !gs_shape_equal(&s->tensor->shape, &s->previous->shape)) return NAN;
  double difference = mean_magnitude(s->tensor, s->previous);
  return difference == 0 ? 0 : difference / mean_magnitude(s->previous, NULL);
}

static bool operands_are_finite(const gs_subject *s) {
  for (size_t i = 0; i < s->operand_count; i++)
    if (s->operands[i] && !gs_tensor_is_finite(s->operands[i], s->pool)) return false;
  return s->operand_count > 0 || s->has_finite_operands;
}

static double from_summary(gs_quantity quantity, const gs_subject *s) {
  gs_summary summary = s->tensor ? gs_tensor_summary(s->tensor, s->pool) : *s->summary;
  double infinities = (double)(summary.posinf + summary.neginf);
  switch (quantity) {
  case GS_QUANTITY_NAN: return (double)summary.nan;
  case GS_QUANTITY_INF: return infinities;
  case GS_QUANTITY_NONFINITE: return (double)gs_summary_nonfinite(&summary);
  case GS_QUANTITY_OVERFLOW: return infinities && operands_are_finite(s) ? infinities : 0;
  case GS_QUANTITY_MIN: return summary.min;
  case GS_QUANTITY_MAX: return summary.max;
  case GS_QUANTITY_MEAN: return summary.mean;
  case GS_QUANTITY_STD: return summary.std;
  case GS_QUANTITY_ABSMAX: return gs_summary_absmax(&summary);
  case GS_QUANTITY_RMS: return gs_summary_rms(&summary);
  case GS_QUANTITY_RANGE: return summary.max - summary.min;
  default: return (double)summary.zeros / (double)summary.count;
  }
}

static double measure(const gs_test *test, const gs_subject *s) {
  if (test->quantity == GS_QUANTITY_STEP) return (double)s->step;
  if (test->quantity == GS_QUANTITY_RUN) return (double)s->run;
  if (test->quantity == GS_QUANTITY_ITERATION) return s->iteration < 0 ? NAN : (double)s->iteration;
  if (test->quantity == GS_QUANTITY_SPIKE) return s->spike ? *s->spike : NAN;
  if (!s->tensor && s->summary && test->quantity <= GS_QUANTITY_ZEROS) return from_summary(test->quantity, s);
  if (!s->tensor || test->quantity >= GS_QUANTITY_SPIKE) return NAN;
  if (test->quantity <= GS_QUANTITY_OVERFLOW && gs_tensor_is_finite(s->tensor, s->pool)) return 0;
  if (test->quantity <= GS_QUANTITY_ZEROS) return from_summary(test->quantity, s);
  if (s->tensor->is_summary_only) return s->measure_elsewhere ? s->measure_elsewhere(test, s) : NAN;
  if (test->quantity == GS_QUANTITY_ABSMEAN) return mean_magnitude(s->tensor, NULL);
  return test->quantity == GS_QUANTITY_WITHIN ? fraction_within(s->tensor, test->low, test->high)
                                              : relative_change(s);
}

// Kleene's three values: `and` is the lesser of two, `or` the greater, and `not` the negative.
typedef enum truth { NO = -1, UNKNOWN = 0, YES = 1 } truth;

static truth compare(const gs_test *test, double actual) {
  if (isnan(actual)) return UNKNOWN;
  const bool holds[GS_RELATION_LIMIT] = {
      [GS_BELOW] = actual < test->threshold,   [GS_AT_MOST] = actual <= test->threshold,
      [GS_ABOVE] = (actual > test->threshold), [GS_AT_LEAST] = actual >= test->threshold,
      [GS_EQUAL] = actual == test->threshold,  [GS_UNEQUAL] = actual != test->threshold};
  return holds[test->relation] ? YES : NO;
}

static truth evaluate(const gs_expression *e, const gs_subject *s) {
  if (e->form == GS_TEST) return compare(e->test, measure(e->test, s));
  truth left = evaluate(e->left, s);
  if (e->form == GS_NOT) return -left;
  if (left == (e->form == GS_AND ? NO : YES)) return left;
  truth right = evaluate(e->right, s);
  return e->form == GS_AND ? GS_MIN(left, right) : GS_MAX(left, right);
}

// It applies, but only a summary is at hand.
static bool needs_elements(const gs_test *test, const gs_subject *s) {
  if (test->quantity != GS_QUANTITY_ABSMEAN && test->quantity != GS_QUANTITY_WITHIN) return false;
  if (s->tensor ? !s->tensor->is_summary_only : !s->summary) return false;
  gs_summary summary = s->tensor ? gs_tensor_summary(s->tensor, NULL) : *s->summary;
  return summary.count > gs_summary_nonfinite(&summary) && isnan(measure(test, s));
}

const gs_test *gs_condition_unmeasured(const gs_condition *condition, const gs_subject *subject) {
  const uint32_t of_elements = 1u << GS_QUANTITY_ABSMEAN | 1u << GS_QUANTITY_WITHIN;
  bool has_elements = subject->tensor && !subject->tensor->is_summary_only;
  if (has_elements || !(condition->quantities & of_elements) || evaluate(condition->root, subject) != UNKNOWN)
    return NULL;
  for (size_t i = 0; i < condition->test_count; i++)
    if (needs_elements(&condition->tests[i], subject)) return &condition->tests[i];
  return NULL;
}

bool gs_condition_holds(const gs_condition *condition, const gs_subject *subject) {
  return evaluate(condition->root, subject) == YES;
}

void gs_condition_read(const gs_condition *condition, const gs_subject *subject, gs_reading *out_readings) {
  for (size_t i = 0; i < condition->test_count; i++) {
    const gs_test *test = &condition->tests[i];
    double actual = measure(test, subject);
    out_readings[i] = (gs_reading){test, actual, compare(test, actual) == YES};
  }
}
