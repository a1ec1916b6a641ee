// Reductions for looking at a tensor from afar. Any thread may call these; `pool` may be NULL.
// They take tensors that have elements, not sequences.
#ifndef GS_TENSOR_INSPECT_H
#define GS_TENSOR_INSPECT_H

#include "base/pool.h"
#include "tensor/tensor.h"

enum { GS_MAX_TILE_SIDE = 1024, GS_MAX_BINS = 4096 };

// These two mirror ReadTileRequest and Tile in the API, where the fields are described.
typedef struct gs_tile_request {
  bool transposed;
  uint64_t row, column, row_count, column_count, wrap;
  uint32_t max_rows, max_columns;
  bool wide;
} gs_tile_request;

typedef struct gs_tile {
  uint64_t plane_rows, plane_columns, cell_rows, cell_columns;
  uint32_t rows, columns;
  float *min, *max;
  uint32_t *nan, *posinf, *neginf;
  double *wide_min, *wide_max;  // NULL unless they are asked for and needed
} gs_tile;

// On success the caller frees the tile's lists with gs_tile_free.
gs_status gs_tensor_tile(const gs_tensor *tensor, const gs_tile_request *request, gs_pool *pool,
                         gs_tile *out_tile, gs_error *err);
void gs_tile_free(gs_tile *tile);

// Counts the finite elements in from 1 to GS_MAX_BINS equal bins, from the least to the greatest.
void gs_tensor_histogram(gs_tensor *tensor, gs_pool *pool, size_t bins, uint64_t *out_counts);

// Searches from `start`, itself included, and wraps around.
bool gs_tensor_find_nonfinite(const gs_tensor *tensor, size_t start, bool backwards, size_t *out_offset);

// `a` minus `b` as float64. Fails if the shapes differ.
gs_status gs_tensor_difference(const gs_tensor *a, const gs_tensor *b, gs_tensor **out_tensor, gs_error *err);

#endif
