#include "debug/spike/batch.h"

#include <math.h>

#include "debug/state.h"
#include "tensor/convert.h"

static void read_inputs(gs_debugger *d, const gs_root_state *root, gs_batch *batch) {
  GS_EACH (value, root->graph->values) {
    gs_observation seen = {.root = root->graph, .value = value};
    if (value->kind != GS_INPUT || value->block || batch->count == GS_COUNT(batch->items) ||
        d->abilities.read(d->abilities.context, &seen, GS_NOW, &(gs_error){0}) != GS_OK)
      continue;
    gs_debugger_fetch(d, &seen.tensor, 1);
    gs_tensor_release(seen.previous);
    if (seen.step == d->position.step && seen.run == root->run && gs_tensor_has_elements(seen.tensor) &&
        seen.tensor->shape.rank && seen.tensor->count)
      batch->items[batch->count++] = seen;
    else
      gs_tensor_release(seen.tensor);
  }
}

void gs_batch_read(gs_debugger *d, gs_batch *out) {
  out->count = 0;
  if (!d->abilities.read) return;
  read_inputs(d, d->root, out);
  GS_EACH (root, d->roots)
    if (*root != d->root && (*root)->run_serial && (*root)->step == d->position.step)
      read_inputs(d, *root, out);
}

void gs_batch_release(gs_batch *batch) {
  while (batch->count) gs_tensor_release(batch->items[--batch->count].tensor);
}

static int compare_falling(const void *a, const void *b) {
  return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

static double magnitude_at(const gs_tensor *tensor, size_t offset) {
  double magnitude = fabs(gs_element_get(tensor->dtype, tensor->data, offset));
  return isfinite(magnitude) ? magnitude : 0;  // as of a mask
}

bool gs_find_outlier(const gs_tensor *tensor, size_t rows, gs_outlier *out) {
  double *sizes = rows > 2 && tensor->count && tensor->count % rows == 0 ? calloc(rows, sizeof *sizes) : NULL;
  if (!sizes) return false;
  size_t length = tensor->count / rows, row = 0, few = 1;
  double total = 0, most = 0;
  for (size_t i = 0; i < tensor->count; i++) sizes[i / length] += magnitude_at(tensor, i) / (double)length;
  for (size_t i = 0; i < rows; i++) total += sizes[i], row = sizes[i] > sizes[row] ? i : row;
  size_t offset = row * length;
  for (size_t i = offset; i < (row + 1) * length; i++)
    offset = magnitude_at(tensor, i) > magnitude_at(tensor, offset) ? i : offset;

  qsort(sizes, rows, sizeof *sizes, compare_falling);
  while (few < rows && sizes[few] >= sizes[0] / 10) few++;
  if (few > rows / 8) few = 1;
  for (size_t i = 0; i < few; i++) most += sizes[i];
  *out = (gs_outlier){row, offset, sizes[0], sizes[rows / 2], most / total, few};
  free(sizes);
  return true;
}
