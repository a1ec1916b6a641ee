// A watch's condition, and its evaluation on one tensor. Any thread may call these.
#ifndef GS_DEBUG_CONDITION_H
#define GS_DEBUG_CONDITION_H

#include "base/pool.h"
#include "tensor/tensor.h"

enum { GS_MAX_TESTS = 32, GS_SPIKE_SCORE = 6 };  // `spike` alone means `spike > 6`

typedef enum gs_quantity {
  // Counts of elements. Each of these is a test by itself: "more than 0".
  GS_QUANTITY_NAN,
  GS_QUANTITY_INF,
  GS_QUANTITY_NONFINITE,
  GS_QUANTITY_OVERFLOW,
  // From the summary.
  GS_QUANTITY_MIN,
  GS_QUANTITY_MAX,
  GS_QUANTITY_MEAN,
  GS_QUANTITY_STD,
  GS_QUANTITY_ABSMAX,
  GS_QUANTITY_RMS,
  GS_QUANTITY_RANGE,
  GS_QUANTITY_ZEROS,
  // Each takes a pass of its own.
  GS_QUANTITY_ABSMEAN,
  GS_QUANTITY_WITHIN,
  GS_QUANTITY_CHANGE,
  // From the position.
  GS_QUANTITY_STEP,
  GS_QUANTITY_RUN,
  GS_QUANTITY_ITERATION,
  // From what the watch has seen of the tensor before. It is a test by itself too.
  GS_QUANTITY_SPIKE,
  // Verdicts on a whole run, so each is a watch by itself.
  GS_QUANTITY_FAULT,
  GS_QUANTITY_MISTAKE,
  GS_QUANTITY_LIMIT
} gs_quantity;

typedef enum gs_relation {
  GS_BELOW,
  GS_AT_MOST,
  GS_ABOVE,
  GS_AT_LEAST,
  GS_EQUAL,
  GS_UNEQUAL,
  GS_RELATION_LIMIT
} gs_relation;

extern const char *const gs_quantity_names[GS_QUANTITY_LIMIT];
extern const char *const gs_relation_names[GS_RELATION_LIMIT];

typedef struct gs_test {
  gs_quantity quantity;
  const char *label;  // "absmax", or "within(0, 1)"
  gs_relation relation;
  double threshold;
  double low, high;  // of `within`
} gs_test;

typedef struct gs_expression {
  enum { GS_TEST, GS_NOT, GS_AND, GS_OR } form;
  const struct gs_expression *left, *right;
  const gs_test *test;
} gs_expression;

typedef struct gs_condition {
  const gs_expression *root;
  const gs_test *tests;
  size_t test_count;
  uint32_t quantities;  // a bit for each that it uses
} gs_condition;

#define GS_POSITION_QUANTITIES (1u << GS_QUANTITY_STEP | 1u << GS_QUANTITY_RUN | 1u << GS_QUANTITY_ITERATION)

// What a condition is asked of. It borrows everything.
typedef struct gs_subject {
  gs_tensor *tensor;           // may be NULL
  gs_tensor *previous;         // the parameter that `tensor` replaces, or NULL
  gs_tensor *const *operands;  // what `tensor` was computed from; may hold NULLs
  size_t operand_count;
  int64_t step, run;
  int64_t iteration;    // of the innermost loop, or -1
  const double *spike;  // its score, or NULL where no history is kept
  gs_pool *pool;
  // For a target that has statistics alone. This stands in for a NULL `tensor`, as far as it can.
  const gs_summary *summary;
  bool has_finite_operands;  // known without `operands`
  // For `absmean`, `within` and `change` of a summary-only tensor; without it they do not apply.
  double (*measure_elsewhere)(const gs_test *test, const struct gs_subject *subject);
} gs_subject;

// A quantity that does not apply (`max` with no finite element, `change` with no update, `iteration`
// outside a loop) makes its test neither true nor false, so that `not` does not turn it into a hit.
bool gs_condition_holds(const gs_condition *condition, const gs_subject *subject);

// For a condition that does not hold: a test that might have made it, had the elements been at hand; or NULL.
const gs_test *gs_condition_unmeasured(const gs_condition *condition, const gs_subject *subject);

typedef struct gs_reading {
  const gs_test *test;
  double actual;  // NaN where the quantity does not apply
  bool holds;
} gs_reading;

// One for each test.
void gs_condition_read(const gs_condition *condition, const gs_subject *subject, gs_reading *out_readings);

#endif
