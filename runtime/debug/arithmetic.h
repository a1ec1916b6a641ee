// Why an operator gave a NaN or an infinity, in words. Any thread may call this.
#ifndef GS_DEBUG_ARITHMETIC_H
#define GS_DEBUG_ARITHMETIC_H

#include "graph/lookup.h"

// The first two operands and the result; how many operands there are, and how many of them are of each sort.
typedef struct gs_arithmetic {
  double a, b, result;
  size_t count, minus_infinite, infinite, zeros;
} gs_arithmetic;

typedef struct gs_explanation {
  const char *why;  // NULL for an overflow
  const char *remedy;
} gs_explanation;

gs_explanation gs_explain_arithmetic(const gs_node *node, const gs_arithmetic *facts);

static inline bool gs_sums_products(const gs_node *node) {
  return gs_node_is(node, "MatMul Gemm Conv ConvTranspose");
}

#endif
