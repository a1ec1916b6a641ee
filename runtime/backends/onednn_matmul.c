// MatMul and Gemm through oneDNN. The weights are read where they lie, so a mapped model is never copied.
#include "backends/onednn.h"

enum { LEAST_PRODUCTS = 1 << 13, LEAST_TILE_PRODUCTS = 1 << 22, WANTED_TILES = 4 };

static bool plan(gs_call *call, gs_onednn_kernel *kernel) {
  const gs_product *p = &kernel->product;
  if (gs_product_of(call, &kernel->product) != GS_OK) return false;
  size_t items = gs_shape_span(&p->batch, 0, p->batch.rank);
  if (p->m * p->n > INT32_MAX / 4 || p->m * p->n * p->k < LEAST_PRODUCTS) return false;
  // With few rows, the cost is in reading the weights.
  size_t products = GS_MAX(p->m, 32) * p->n * p->k;
  kernel->shape = p->shape;
  kernel->bands = kernel->slices = 1;
  for (size_t parts = 2; parts <= 64 && products / parts >= LEAST_TILE_PRODUCTS; parts *= 2) {
    size_t rows = p->m / kernel->bands, columns = p->n / kernel->slices;
    if (items * parts > WANTED_TILES && GS_MAX(rows, columns) < 1024) break;
    *(rows > 2 * columns ? &kernel->bands : &kernel->slices) *= 2;
  }
  kernel->tiles = items * kernel->bands * kernel->slices;
  return true;
}

// Where a part starts, on a whole vector.
static size_t start_of(size_t part, size_t parts, size_t size) {
  return part == parts ? size : size * part / parts / 16 * 16;
}

static dnnl_status_t run_tile(const gs_onednn_kernel *kernel, const gs_tensor *packed, const gs_call *call,
                              size_t tile) {
  (void)packed;
  const gs_product *p = &kernel->product;
  size_t slice = tile % kernel->slices, band = tile / kernel->slices % kernel->bands,
         item = tile / kernel->slices / kernel->bands;
  size_t row = start_of(band, kernel->bands, p->m), rows = start_of(band + 1, kernel->bands, p->m) - row;
  size_t column = start_of(slice, kernel->slices, p->n),
         columns = start_of(slice + 1, kernel->slices, p->n) - column;
  const float *a = call->inputs[0]->data, *b = call->inputs[1]->data;
  float *c = call->outputs[0]->data;
  gs_onednn_enter();
  return dnnl_sgemm(p->transposed[0] ? 'T' : 'N', p->transposed[1] ? 'T' : 'N', (dnnl_dim_t)rows,
                    (dnnl_dim_t)columns, (dnnl_dim_t)p->k, 1,
                    a + gs_product_offset(p, 0, item) + row * (p->transposed[0] ? 1 : p->k),
                    (dnnl_dim_t)(p->transposed[0] ? p->m : p->k),
                    b + gs_product_offset(p, 1, item) + column * (p->transposed[1] ? p->k : 1),
                    (dnnl_dim_t)(p->transposed[1] ? p->k : p->n), 0, c + (item * p->m + row) * p->n + column,
                    (dnnl_dim_t)p->n);
}

const gs_onednn_family gs_onednn_matmul = {plan, NULL, run_tile, gs_product_finish};
