// What a call promises an executor. The operators' values are tested in tests/conformance.
#include "ops/op.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

// cmocka needs those first.
#include <cmocka.h>

#include "tensor/convert.h"
#include "tensor/summary.h"

static gs_tensor *filled(gs_dtype dtype, const gs_shape *shape, double value) {
  gs_tensor *tensor;
  assert_int_equal(gs_tensor_create(NULL, dtype, shape, &tensor, &(gs_error){0}), GS_OK);
  for (size_t i = 0; i < tensor->count; i++) gs_element_set(dtype, tensor->data, i, value);
  return tensor;
}

// Takes both inputs.
static gs_tensor *apply(const char *op, gs_tensor *a, gs_tensor *b, gs_call options) {
  gs_node node = {.name = op, .op = op, .domain = "", .opset = GS_NEWEST_OPSET};
  gs_tensor *output = NULL, *inputs[] = {a, b};
  gs_error err;
  gs_call call = {.op = gs_op_find(&node),
                  .node = &node,
                  .inputs = inputs,
                  .input_count = 2,
                  .outputs = &output,
                  .output_count = 1,
                  .shapes_only = options.shapes_only,
                  .wants_finiteness = options.wants_finiteness,
                  .err = &err};
  assert_int_equal(gs_op_apply(&call, NULL, NULL), GS_OK);
  gs_tensor_release(a);
  gs_tensor_release(b);
  return output;
}

static void rows_are_found_by_domain_and_opset(void **state) {
  (void)state;
  assert_int_equal(gs_op_find(&(gs_node){.op = "Scan", .domain = "", .opset = 8})->since, 8);
  assert_int_equal(gs_op_find(&(gs_node){.op = "Scan", .domain = "", .opset = 21})->since, 9);
  assert_null(gs_op_find(&(gs_node){.op = "Gelu", .domain = "", .opset = 19}));
  assert_null(gs_op_find(&(gs_node){.op = "Gelu", .domain = "other", .opset = 20}));
}

static void looking_ahead_computes_only_what_may_be_a_shape(void **state) {
  (void)state;
  for (int64_t size = 4; size <= 400; size *= 100) {
    gs_tensor *y = apply("MatMul", filled(GS_FLOAT16, GS_SHAPE(size, 3), 1),
                         filled(GS_FLOAT16, GS_SHAPE(3, 2), 1), (gs_call){.shapes_only = true});
    assert_int_equal(y->dtype, GS_FLOAT16);
    assert_true(gs_shape_equal(&y->shape, GS_SHAPE(size, 2)));
    assert_true(gs_element_get(y->dtype, y->data, 0) == (size == 4 ? 3 : 0));
    gs_tensor_release(y);
  }
}

static void an_overflow_is_noticed_wherever_it_lies(void **state) {
  (void)state;
  enum { COUNT = 100003 };
  static const size_t places[] = {0, 511, 512, 40000, COUNT - 1, COUNT};
  for (size_t trial = 0; trial < 2 * GS_COUNT(places); trial++) {
    size_t i = trial / 2;
    gs_dtype dtype = trial % 2 ? GS_FLOAT16 : GS_FLOAT32;
    gs_tensor *x = filled(dtype, GS_SHAPE(COUNT), 1);
    if (places[i] < COUNT) gs_element_set(dtype, x->data, places[i], gs_dtype_table[dtype].highest);
    gs_tensor *y = apply("Mul", x, filled(dtype, GS_SCALAR, 2), (gs_call){.wants_finiteness = true});
    assert_int_equal(gs_tensor_is_finite(y, NULL), places[i] == COUNT);
    gs_tensor_release(y);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(rows_are_found_by_domain_and_opset),
      cmocka_unit_test(looking_ahead_computes_only_what_may_be_a_shape),
      cmocka_unit_test(an_overflow_is_noticed_wherever_it_lies),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
