// Broadcasting, and the one walker that every elementwise operator goes through. Any thread may call these.
#ifndef GS_OPS_BROADCAST_H
#define GS_OPS_BROADCAST_H

#include "ops/kernel.h"

enum { GS_MAX_ARITY = 3 };

// Grows `shape` to what it and `other` broadcast to.
void gs_broadcast_shape(gs_call *call, gs_shape *shape, const gs_shape *other);

// The step in a tensor of `shape` for each axis of `result`: 0 where it is repeated.
void gs_broadcast_strides(const gs_shape *shape, const gs_shape *result, int64_t strides[GS_MAX_RANK]);

// Sees plain arrays of its own types: the walker repeats and converts operands, a block at a time.
typedef void gs_formula(size_t count, void *out, const void *const *in, const float *parameters);

typedef struct gs_mapping {
  gs_formula *formula;
  float parameters[2];
  size_t arity;
  const gs_tensor *operands[GS_MAX_ARITY];
  gs_dtype reads[GS_MAX_ARITY], writes;
} gs_mapping;

// Makes the call's output, of `dtype` and the shape that the operands broadcast to, and fills it.
gs_status gs_broadcast(gs_call *call, const gs_mapping *mapping, gs_dtype dtype);

// For templates: defines FN(name), a formula that gives an R. The expression sees operands `a`, `b` and `c`
// of type T, as many as `arity`, and the parameters `alpha` and `beta`.
#define GS_FORMULA(name, arity, R, expression)                                                               \
  TUNED static void FN(name)(size_t count, void *out, const void *const *in, const float *parameters) {      \
    typedef R result;                                                                                        \
    result *restrict y = out;                                                                                \
    const T *first = in[0], *second = in[(arity) > 1], *third = in[(arity)-1];                               \
    const float alpha __attribute__((unused)) = parameters[0], beta __attribute__((unused)) = parameters[1]; \
    for (size_t i = 0; i < count; i++) {                                                                     \
      const T a = first[i], b __attribute__((unused)) = second[i], c __attribute__((unused)) = third[i];     \
      y[i] = (result)(expression);                                                                           \
    }                                                                                                        \
  }

// The `detail` of an elementwise operator.
typedef struct gs_elementwise {
  gs_formula *formulas[GS_WORKING_LIMIT];
  bool gives_bool;
  struct {
    const char *attribute;
    float otherwise;
  } parameters[2];
} gs_elementwise;

// Applies a rule in the working type of the first operand.
gs_status gs_elementwise_apply(gs_call *call, const gs_elementwise *rule, gs_tensor *const *operands,
                               size_t arity);

// The kernel that applies the row's rule to all the inputs.
gs_status gs_elementwise_run(gs_call *call);

#endif
