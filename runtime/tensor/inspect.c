#include "tensor/inspect.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tensor/convert.h"
#include "tensor/scan.h"
#include "tensor/summary.h"

enum { BLOCK = 2048 };

static const void *element_at(const gs_tensor *tensor, size_t offset) {
  return (const char *)tensor->data + offset * gs_dtype_size(tensor->dtype);
}

static uint64_t divide_up(uint64_t a, uint64_t b) { return a / b + (a % b != 0); }

// ---- Tiles. All is worked out in the tensor's own orientation; only a cell's place in the lists turns.

typedef struct extent {
  uint64_t plane, first, count, per_cell, cells;
  size_t cell_stride;
} extent;

typedef struct tiling {
  const gs_tensor *tensor;
  extent down, across;
  gs_tile *tile;
} tiling;

// The extremes of up to a block of columns over one band of rows. Rows of a narrow plane are taken several
// at a time, so lane i stands for column `first_column + i % width`.
typedef struct lanes {
  size_t band, first_column, width;
  float low[BLOCK], high[BLOCK];
} lanes;

static size_t cell_of(const tiling *t, const lanes *l, size_t lane) {
  return l->band * t->down.cell_stride +
         (l->first_column + lane % l->width) / t->across.per_cell * t->across.cell_stride;
}

static void take_run(const tiling *t, lanes *l, size_t offset, size_t count) {
  float block[BLOCK];
  const float *x = element_at(t->tensor, offset);
  if (t->tensor->dtype != GS_FLOAT32 || !gs_scan_is_finite(GS_FLOAT32, x, count)) {
    gs_convert(GS_FLOAT32, block, t->tensor->dtype, x, count);
    x = block;
    bool finite = gs_scan_is_finite(GS_FLOAT32, block, count);
    for (size_t i = 0; !finite && i < count; i++) {
      if (isfinite(block[i])) continue;
      if (t->tensor->dtype == GS_FLOAT64 && isfinite(((const double *)t->tensor->data)[offset + i])) {
        block[i] = copysignf(FLT_MAX, block[i]);
        continue;
      }
      uint32_t *counts = isnan(block[i]) ? t->tile->nan : block[i] > 0 ? t->tile->posinf : t->tile->neginf;
      uint32_t *counter = &counts[cell_of(t, l, i)];
      *counter += *counter < UINT32_MAX;
      block[i] = NAN;  // loses both comparisons below
    }
  }
  for (size_t i = 0; i < count; i++) {
    l->low[i] = GS_MIN(x[i], l->low[i]);
    l->high[i] = GS_MAX(x[i], l->high[i]);
  }
}

static void reduce_band(void *context, size_t band) {
  const tiling *t = context;
  size_t first_row = t->down.first + band * t->down.per_cell;
  size_t end_row = GS_MIN(first_row + t->down.per_cell, t->down.first + t->down.count);
  lanes l = {.band = band};
  for (l.first_column = 0; l.first_column < t->across.count; l.first_column += BLOCK) {
    l.width = GS_MIN(t->across.count - l.first_column, BLOCK);
    size_t rows_at_once = l.width == t->across.plane ? GS_MIN(BLOCK / l.width, end_row - first_row) : 1;
    size_t lane_count = rows_at_once * l.width;
    for (size_t i = 0; i < lane_count; i++) l.low[i] = INFINITY, l.high[i] = -INFINITY;
    for (size_t row = first_row; row < end_row; row += rows_at_once) {
      size_t offset = row * t->across.plane + t->across.first + l.first_column;
      if (offset >= t->tensor->count) break;  // a wrapped vector's last row is short
      take_run(t, &l, offset,
               GS_MIN(GS_MIN(rows_at_once, end_row - row) * l.width, t->tensor->count - offset));
    }
    for (size_t i = 0; i < lane_count;) {
      size_t cell = cell_of(t, &l, i), column = i % l.width;
      size_t end =
          i + GS_MIN(t->across.per_cell - (l.first_column + column) % t->across.per_cell, l.width - column);
      float low = t->tile->min[cell], high = t->tile->max[cell];
      for (; i < end; i++) low = GS_MIN(l.low[i], low), high = GS_MAX(l.high[i], high);
      t->tile->min[cell] = low;
      t->tile->max[cell] = high;
    }
  }
}

// The extremes again, for a type whose values float32 cannot hold.
static void reduce_band_wide(void *context, size_t band) {
  const tiling *t = context;
  size_t first_row = t->down.first + band * t->down.per_cell;
  size_t end_row = GS_MIN(first_row + t->down.per_cell, t->down.first + t->down.count);
  for (size_t row = first_row; row < end_row; row++) {
    size_t start = row * t->across.plane + t->across.first;
    size_t length = GS_MIN(t->across.count, t->tensor->count - GS_MIN(start, t->tensor->count));
    double block[BLOCK];
    for (size_t i = 0; i < length; i++) {
      if (i % BLOCK == 0)
        gs_convert(GS_FLOAT64, block, t->tensor->dtype, element_at(t->tensor, start + i),
                   GS_MIN(length - i, BLOCK));
      size_t cell = band * t->down.cell_stride + i / t->across.per_cell * t->across.cell_stride;
      double x = block[i % BLOCK], *min = &t->tile->wide_min[cell], *max = &t->tile->wide_max[cell];
      if (isfinite(x) && !(*min <= x)) *min = x;
      if (isfinite(x) && !(*max >= x)) *max = x;
    }
  }
}

static extent plan_extent(uint64_t plane, uint64_t first, uint64_t count, uint32_t most_cells) {
  extent e = {.plane = plane, .first = GS_MIN(first, plane)};
  e.count = count ? GS_MIN(count, plane - e.first) : plane - e.first;
  e.per_cell = GS_MAX(divide_up(e.count, most_cells), 1);
  e.cells = divide_up(e.count, e.per_cell);
  return e;
}

gs_status gs_tensor_tile(const gs_tensor *tensor, const gs_tile_request *request, gs_pool *pool,
                         gs_tile *out_tile, gs_error *err) {
  if (!request->max_rows || !request->max_columns ||
      GS_MAX(request->max_rows, request->max_columns) > GS_MAX_TILE_SIDE)
    return gs_fail(err, GS_INVALID_ARGUMENT,
                   "a tile has from 1 to %d cells a side, not %" PRIu32 " by %" PRIu32, GS_MAX_TILE_SIDE,
                   request->max_rows, request->max_columns);
  uint64_t width = tensor->shape.rank ? (uint64_t)tensor->shape.dims[tensor->shape.rank - 1] : 1;
  if (request->wrap) width = GS_MIN(request->wrap, tensor->count);
  uint64_t height = width ? divide_up(tensor->count, width) : 0;
  bool turned = request->transposed;
  extent rows = plan_extent(turned ? width : height, request->row, request->row_count, request->max_rows);
  extent columns =
      plan_extent(turned ? height : width, request->column, request->column_count, request->max_columns);
  rows.cell_stride = columns.cells;
  columns.cell_stride = 1;

  size_t cells = rows.cells * columns.cells;
  float *extremes = malloc((2 * cells + 1) * sizeof *extremes);
  uint32_t *counts = calloc(3 * cells + 1, sizeof *counts);
  bool is_wide = request->wide && tensor->dtype != GS_FLOAT32 && gs_dtype_size(tensor->dtype) >= 4;
  double *wide = is_wide ? malloc((2 * cells + 1) * sizeof *wide) : NULL;
  if (!extremes || !counts || (is_wide && !wide)) {
    free(wide);
    free(extremes);
    free(counts);
    return gs_out_of_memory(err);
  }
  *out_tile = (gs_tile){rows.plane,
                        columns.plane,
                        rows.per_cell,
                        columns.per_cell,
                        (uint32_t)rows.cells,
                        (uint32_t)columns.cells,
                        extremes,
                        extremes + cells,
                        counts,
                        counts + cells,
                        counts + 2 * cells,
                        wide,
                        wide ? wide + cells : NULL};
  for (size_t i = 0; i < cells; i++) out_tile->min[i] = INFINITY, out_tile->max[i] = -INFINITY;
  tiling t = {tensor, turned ? columns : rows, turned ? rows : columns, out_tile};
  gs_pool_for(pool, t.down.cells, reduce_band, &t);
  for (size_t i = 0; i < cells; i++)
    if (out_tile->min[i] > out_tile->max[i]) out_tile->min[i] = out_tile->max[i] = NAN;
  for (size_t i = 0; wide && i < 2 * cells; i++) wide[i] = NAN;
  if (wide) gs_pool_for(pool, t.down.cells, reduce_band_wide, &t);
  return GS_OK;
}

void gs_tile_free(gs_tile *tile) {
  free(tile->min);
  free(tile->nan);
  free(tile->wide_min);
  *tile = (gs_tile){0};
}

// ---- Histograms

enum { HISTOGRAM_TILE = 1 << 20 };

typedef struct binning {
  const gs_tensor *tensor;
  double half_min, half_range;  // halved, so that the range of a float64 cannot overflow
  size_t bins;
  uint64_t *counts;
} binning;

static void bin_tile(void *context, size_t tile) {
  const binning *b = context;
  uint32_t counts[GS_MAX_BINS + 2] = {0};  // then one for the greatest element, and one for the non-finite
  size_t end = GS_MIN((tile + 1) * HISTOGRAM_TILE, b->tensor->count);
  double bins = (double)b->bins, x[BLOCK];
  for (size_t start = tile * HISTOGRAM_TILE; start < end; start += BLOCK) {
    size_t count = GS_MIN(end - start, BLOCK);
    gs_convert(GS_FLOAT64, x, b->tensor->dtype, element_at(b->tensor, start), count);
    for (size_t i = 0; i < count; i++) x[i] = (x[i] / 2 - b->half_min) / b->half_range * bins;
    for (size_t i = 0; i < count; i++) counts[(int32_t)GS_MIN(fabs(x[i]), bins + 1)]++;
  }
  counts[b->bins - 1] += counts[b->bins];
  for (size_t bin = 0; bin < b->bins; bin++)
    __atomic_fetch_add(&b->counts[bin], counts[bin], __ATOMIC_RELAXED);
}

void gs_tensor_histogram(gs_tensor *tensor, gs_pool *pool, size_t bins, uint64_t *out_counts) {
  assert(bins && bins <= GS_MAX_BINS);
  memset(out_counts, 0, bins * sizeof *out_counts);
  gs_summary summary = gs_tensor_summary(tensor, pool);
  binning b = {tensor, summary.min / 2, summary.max / 2 - summary.min / 2, bins, out_counts};
  if (b.half_range > 0)
    gs_pool_for(pool, divide_up(tensor->count, HISTOGRAM_TILE), bin_tile, &b);
  else
    out_counts[0] = summary.count - gs_summary_nonfinite(&summary);
}

// ---- The rest

static bool find_between(const gs_tensor *tensor, size_t first, size_t end, bool backwards,
                         size_t *out_offset) {
  for (size_t done = 0; done < end - first; done += BLOCK) {
    size_t count = GS_MIN(end - first - done, BLOCK), start = backwards ? end - done - count : first + done;
    if (gs_scan_is_finite(tensor->dtype, element_at(tensor, start), count)) continue;
    for (size_t i = 0; i < count; i++) {
      *out_offset = backwards ? start + count - 1 - i : start + i;
      if (!isfinite(gs_element_get(tensor->dtype, tensor->data, *out_offset))) return true;
    }
  }
  return false;
}

bool gs_tensor_find_nonfinite(const gs_tensor *tensor, size_t start, bool backwards, size_t *out_offset) {
  size_t count = tensor->count, split = start < count ? start + backwards : count;
  if (backwards)
    return find_between(tensor, 0, split, true, out_offset) ||
           find_between(tensor, split, count, true, out_offset);
  return find_between(tensor, split, count, false, out_offset) ||
         find_between(tensor, 0, split, false, out_offset);
}

gs_status gs_tensor_difference(const gs_tensor *a, const gs_tensor *b, gs_tensor **out_tensor,
                               gs_error *err) {
  if (!gs_shape_equal(&a->shape, &b->shape))
    return gs_fail(err, GS_FAILED_PRECONDITION, "the shapes differ: %s and %s",
                   gs_shape_format(&a->shape).text, gs_shape_format(&b->shape).text);
  GS_TRY(gs_tensor_create(NULL, GS_FLOAT64, &a->shape, out_tensor, err));
  double *difference = (*out_tensor)->data, subtrahend[BLOCK];
  for (size_t start = 0; start < a->count; start += BLOCK) {
    size_t count = GS_MIN(a->count - start, BLOCK);
    gs_convert(GS_FLOAT64, difference + start, a->dtype, element_at(a, start), count);
    gs_convert(GS_FLOAT64, subtrahend, b->dtype, element_at(b, start), count);
    for (size_t i = 0; i < count; i++) difference[start + i] -= subtrahend[i];
  }
  return GS_OK;
}
