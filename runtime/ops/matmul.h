// The geometry of MatMul and Gemm, which the portable kernel and backends share. Any thread may call these.
#ifndef GS_OPS_MATMUL_H
#define GS_OPS_MATMUL_H

#include "ops/kernel.h"

// A batch of products of [m, k] by [k, n]. Where the right side is one matrix, the batch is folded into `m`.
typedef struct gs_product {
  size_t m, n, k;
  bool transposed[2];  // how each side is stored
  gs_shape batch;
  int64_t batch_strides[2][GS_MAX_RANK];  // in matrices
  gs_shape shape;                         // of the result
} gs_product;

// Reads the node and the inputs' shapes.
gs_status gs_product_of(gs_call *call, gs_product *out_product);

// Where the matrix of one side starts, in elements, for an item of the batch.
size_t gs_product_offset(const gs_product *product, size_t side, size_t item);

// Does the rest of a Gemm, once output 0 holds the product: alpha, beta and C.
gs_status gs_product_finish(gs_call *call);

#endif
