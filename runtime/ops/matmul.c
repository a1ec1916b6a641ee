#include "ops/matmul.h"

#include "ops/broadcast.h"
#include "ops/table.h"

enum { ROW_BLOCK = 64, COLUMN_BLOCK = 256, DEPTH_BLOCK = 32 };

#define GS_TEMPLATE "ops/matmul.inc"
#include "ops/each_type.inc"

// Quantised convolutions multiply int32 in earnest, so that has a copy of its own.
#undef WRAPS
#undef TUNED
#define T uint32_t
#define WRAPS(x) (x)
#define FN(name) name##_u32
#define TUNED GS_CLONED
#include "ops/matmul.inc"

static bool is_gemm(const gs_call *call) { return *(const bool *)call->op->detail; }

gs_status gs_product_of(gs_call *call, gs_product *out_product) {
  gs_shape a = call->inputs[0]->shape, b = call->inputs[1]->shape;
  bool fits = is_gemm(call) ? a.rank == 2 && b.rank == 2 : a.rank && b.rank;
  gs_product product = {.transposed = {is_gemm(call) && gs_flag(call, "transA", false),
                                       is_gemm(call) && gs_flag(call, "transB", false)}};
  bool has_rows = a.rank > 1, has_columns = b.rank > 1;
  if (fits) {
    if (product.transposed[0]) a = *GS_SHAPE(a.dims[1], a.dims[0]);
    if (product.transposed[1]) b = *GS_SHAPE(b.dims[1], b.dims[0]);
    product.k = (size_t)a.dims[--a.rank];
    product.m = has_rows ? (size_t)a.dims[--a.rank] : 1;
    product.n = has_columns ? (size_t)b.dims[--b.rank] : 1;
    fits = product.k == (size_t)b.dims[--b.rank];
  }
  GS_REQUIRE(call, fits, "cannot multiply %s%s by %s%s", GS_SHAPE_OF(call->inputs[0]),
             product.transposed[0] ? " transposed" : "", GS_SHAPE_OF(call->inputs[1]),
             product.transposed[1] ? " transposed" : "");
  product.batch = a;
  gs_broadcast_shape(call, &product.batch, &b);
  product.shape = product.batch;
  gs_shape_append(call, &product.shape, &(int64_t){(int64_t)product.m}, has_rows);
  gs_shape_append(call, &product.shape, &(int64_t){(int64_t)product.n}, has_columns);
  GS_TRY(call->failure);
  GS_TRY(gs_shape_count(&product.shape, &(size_t){0}, call->err));
  if (gs_shape_span(&b, 0, b.rank) == 1) {
    product.m *= gs_shape_span(&a, 0, a.rank);
    product.batch.rank = 0;
  } else {
    gs_broadcast_strides(&a, &product.batch, product.batch_strides[0]);
    gs_broadcast_strides(&b, &product.batch, product.batch_strides[1]);
  }
  *out_product = product;
  return GS_OK;
}

size_t gs_product_offset(const gs_product *product, size_t side, size_t item) {
  int64_t index[GS_MAX_RANK], matrix = 0;
  gs_shape_unravel(&product->batch, item, index);
  for (size_t axis = 0; axis < product->batch.rank; axis++)
    matrix += index[axis] * product->batch_strides[side][axis];
  return (size_t)matrix * product->k * (side ? product->n : product->m);
}

static gs_tensor *scaled(gs_call *call, gs_tensor *tensor, const char *attribute) {
  float factor = gs_attribute_float(call->node, attribute, 1);
  if (factor == 1) return tensor;
  gs_tensor *wide = gs_dtype_is_float(tensor->dtype) ? tensor : gs_as(call, tensor, GS_FLOAT64);
  return gs_as(call, gs_do_number(call, "Mul", wide, factor), tensor->dtype);
}

gs_status gs_product_finish(gs_call *call) {
  if (!is_gemm(call)) return GS_OK;
  gs_tensor *y = scaled(call, call->outputs[0], "alpha"), *c = gs_input(call, 2);
  if (c && gs_attribute_float(call->node, "beta", 1) != 0) {
    y = gs_do(call, "Add", y, scaled(call, gs_as(call, c, y->dtype), "beta"));
    GS_REQUIRE_SHAPE(call, c, gs_shape_equal(&y->shape, &call->outputs[0]->shape), "C",
                     "broadcast to the product");
  }
  return gs_give(call, 0, y);
}

typedef void multiplier(size_t rows, size_t columns, size_t k, size_t n, const void *a, const void *b,
                        void *c);

typedef struct multiplying {
  gs_product product;
  const gs_tensor *a, *b, *c;
  size_t row_blocks, column_blocks;
  multiplier *multiply;
} multiplying;

static void multiply_blocks(void *context, size_t first, size_t end) {
  const multiplying *job = context;
  const gs_product *p = &job->product;
  for (size_t block = first; block < end; block++) {
    size_t column = block % job->column_blocks * COLUMN_BLOCK,
           item = block / job->column_blocks / job->row_blocks;
    size_t row = block / job->column_blocks % job->row_blocks * ROW_BLOCK;
    job->multiply(GS_MIN(ROW_BLOCK, p->m - row), GS_MIN(COLUMN_BLOCK, p->n - column), p->k, p->n,
                  gs_at(job->a, gs_product_offset(p, 0, item) + row * p->k),
                  gs_at(job->b, gs_product_offset(p, 1, item) + column),
                  gs_at(job->c, (item * p->m + row) * p->n + column));
  }
}

static gs_status run_product(gs_call *call) {
  static multiplier *const by_dtype[] = {
      [GS_FLOAT32] = multiply_f32, [GS_FLOAT64] = multiply_f64, [GS_INT32] = multiply_u32,
      [GS_UINT32] = multiply_u32,  [GS_INT64] = multiply_i64,   [GS_UINT64] = multiply_u64};
  gs_tensor *a = call->inputs[0], *b = call->inputs[1];
  multiplying job = {.multiply = by_dtype[a->dtype]};
  const gs_product *p = &job.product;
  GS_TRY(gs_product_of(call, &job.product));
  GS_TRY(gs_output(call, a->dtype, &p->shape));
  job.a = p->transposed[0] ? gs_do(call, "Transpose", a) : a;
  job.b = p->transposed[1] ? gs_do(call, "Transpose", b) : b;
  job.c = call->outputs[0];
  GS_TRY(call->failure);
  job.row_blocks = (p->m + ROW_BLOCK - 1) / ROW_BLOCK;
  job.column_blocks = (p->n + COLUMN_BLOCK - 1) / COLUMN_BLOCK;
  size_t blocks = job.c->count / (p->m * p->n) * job.row_blocks * job.column_blocks;
  memset(job.c->data, 0, gs_tensor_bytes(job.c));
  if (p->k) gs_for_ranges(call->pool, blocks, job.c->count / blocks * p->k / 16, multiply_blocks, &job);
  return gs_product_finish(call);
}

static void from_row_and_column(gs_query *query) {
  gs_product p;
  if (gs_product_of(query->call, &p) != GS_OK) return;
  size_t column = query->offset % p.n, row = query->offset / p.n % p.m, item = query->offset / p.n / p.m;
  size_t a = gs_product_offset(&p, 0, item), b = gs_product_offset(&p, 1, item);
  for (size_t i = 0; i < p.k; i++) {
    gs_source_add(query, 0, a + (p.transposed[0] ? i * p.m + row : row * p.k + i));
    gs_source_add(query, 1, b + (p.transposed[1] ? column * p.k + i : i * p.n + column));
  }
  if (gs_attribute_float(query->call->node, "beta", 1) != 0) gs_source_add_broadcast(query, 2, NULL);
}

#define MULTIPLIABLE \
  (GS_FLOATS | GS_ONLY(GS_INT32) | GS_ONLY(GS_UINT32) | GS_ONLY(GS_INT64) | GS_ONLY(GS_UINT64))

const gs_op gs_ops_matmul[] = {
    GS_OP("MatMul", 1, 2, 2, "", MULTIPLIABLE, GS_OP_WIDENS | GS_OP_ONE_TYPE, run_product, GS_NO,
          from_row_and_column),
    GS_OP("Gemm", 1, 2, 3, "alpha:float beta:float transA:int transB:int broadcast<7:int C<11!:in2 C@11:in2",
          MULTIPLIABLE, GS_OP_WIDENS | GS_OP_ONE_TYPE, run_product, GS_YES, from_row_and_column),
    {0},
};
