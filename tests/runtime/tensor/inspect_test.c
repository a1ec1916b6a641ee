#include "tensor/inspect.h"

#include "support/unit.h"
#include "tensor/convert.h"

static void check_cell(const gs_tensor *tensor, const gs_tile_request *request, const gs_tile *tile,
                       size_t cell) {
  uint64_t width = request->transposed ? tile->plane_rows : tile->plane_columns, counts[3] = {0};
  uint64_t row = request->row + cell / tile->columns * tile->cell_rows,
           column = request->column + cell % tile->columns * tile->cell_columns;
  uint64_t row_end =
      request->row_count ? GS_MIN(request->row + request->row_count, tile->plane_rows) : tile->plane_rows;
  double low = NAN, high = NAN;
  for (uint64_t r = row; r < GS_MIN(row + tile->cell_rows, row_end); r++)
    for (uint64_t c = column; c < GS_MIN(column + tile->cell_columns, tile->plane_columns); c++) {
      size_t offset = request->transposed ? c * width + r : r * width + c;
      if (offset >= tensor->count) continue;
      double x = gs_element_get(tensor->dtype, tensor->data, offset);
      if (isfinite(x))
        low = fmin(low, x), high = fmax(high, x);
      else
        counts[isnan(x) ? 0 : x > 0 ? 1 : 2]++;
    }
  assert_true(tile->nan[cell] == counts[0] && tile->posinf[cell] == counts[1] &&
              tile->neginf[cell] == counts[2]);
  assert_true(isnan(low) ? isnan(tile->min[cell]) && isnan(tile->max[cell])
                         : tile->min[cell] == low && tile->max[cell] == high);
}

static void tiles_match_a_cell_by_cell_count(void **state) {
  (void)state;
  gs_pool *pool;
  assert_ok(gs_pool_create(2, &pool, &err));
  for (int round = 0; round < 120; round++) {
    int64_t wide = 1 + (int64_t)random_below(round % 10 ? 300 : 20000), narrow = 1 + (int64_t)random_below(9);
    gs_tensor *tensor;
    assert_ok(gs_tensor_create(NULL, round % 3 ? GS_FLOAT32 : GS_FLOAT16,
                               round % 4 ? GS_SHAPE(narrow, wide) : GS_SHAPE(wide, narrow), &tensor, &err));
    for (size_t i = 0; i < tensor->count; i++)
      gs_element_set(
          tensor->dtype, tensor->data, i,
          random_below(400) ? (double)random_below(999) - 500 : (double[]){NAN, INFINITY, -INFINITY}[i % 3]);
    gs_tile_request request = {random_below(2),
                               random_below(2),
                               random_below(2),
                               random_below(2) * 5,
                               0,
                               random_below(4) ? 0 : 37,
                               1 + (uint32_t)random_below(12),
                               1 + (uint32_t)random_below(12),
                               .wide = false};
    gs_tile tile;
    assert_ok(gs_tensor_tile(tensor, &request, pool, &tile, &err));
    assert_true(tile.rows <= request.max_rows && tile.columns <= request.max_columns);
    assert_true(request.column + tile.columns * tile.cell_columns >= tile.plane_columns);
    for (size_t cell = 0; cell < (size_t)tile.rows * tile.columns; cell++)
      check_cell(tensor, &request, &tile, cell);
    gs_tile_free(&tile);
    gs_tensor_release(tensor);
  }
  gs_pool_destroy(pool);
}

static void histograms_and_searches_pass_over_the_right_elements(void **state) {
  (void)state;
  gs_tensor *tensor;
  assert_ok(gs_tensor_from(GS_FLOAT64, GS_SHAPE(7),
                           (double[]){-1e308, NAN, 1, 1e308, -INFINITY, 6e307, -1e307}, &tensor, &err));
  uint64_t counts[4];
  gs_tensor_histogram(tensor, NULL, 4, counts);
  assert_memory_equal(counts, ((uint64_t[]){1, 1, 1, 2}), sizeof counts);
  static const size_t cases[][3] = {{0, false, 1}, {1, false, 1}, {5, false, 1},
                                    {3, true, 1},  {4, true, 4},  {0, true, 4}};
  for (size_t i = 0, offset; i < GS_COUNT(cases); i++) {
    assert_true(gs_tensor_find_nonfinite(tensor, cases[i][0], cases[i][1], &offset));
    assert_int_equal(offset, cases[i][2]);
  }
  gs_tensor_release(tensor);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(tiles_match_a_cell_by_cell_count),
                                     cmocka_unit_test(histograms_and_searches_pass_over_the_right_elements)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
