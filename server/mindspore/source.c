#include "mindspore/source.h"

#include <math.h>

#include "tensor/summary.h"

// From this size on, late releases give the mean of the first slice alone.
enum { SLICED_FROM_ELEMENTS = 20000 };

gs_ms_sight gs_ms_sight_of(gs_tensor *tensor) {
  return (gs_ms_sight){tensor->dtype, tensor->shape, gs_tensor_summary(tensor, NULL), tensor};
}

gs_summary gs_ms_trusted(gs_summary summary, gs_dtype dtype) {
  bool fits_a_float = dtype == GS_FLOAT32 || gs_dtype_size(dtype) < sizeof(float);
  bool is_exact = fits_a_float || fmax(fabs(summary.min), fabs(summary.max)) < 1 << 24;
  summary.std = NAN;
  if (summary.count >= SLICED_FROM_ELEMENTS) summary.mean = NAN;
  // Some releases leave what is not finite out, and others let it spread.
  if (!isfinite(summary.min) || !isfinite(summary.max) || gs_summary_nonfinite(&summary) >= summary.count ||
      !is_exact)
    summary.min = summary.max = summary.mean = NAN;
  if (!isfinite(summary.mean)) summary.mean = NAN;
  return summary;
}

gs_ms_sight gs_ms_try_read_tensor(const gs_ms_source *source, const gs_ms_run *run, gs_id value,
                                  gs_ms_depth depth) {
  gs_ms_sight sight;
  gs_status status = source->look(source->context, run, value, depth, &sight, &(gs_error){0});
  return status == GS_OK ? sight : (gs_ms_sight){0};
}

gs_ms_sight gs_ms_try_read_operand(const gs_ms_source *source, const gs_ms_run *run, gs_id node, gs_id value,
                                   gs_ms_depth depth) {
  if (value == GS_NONE) return (gs_ms_sight){0};
  if (run->root->addresses.items[value].is_infinite)
    return (gs_ms_sight){
        GS_FLOAT32, .summary = {.count = 1, .neginf = 1, .min = NAN, .max = NAN, .mean = NAN, .std = NAN}};
  gs_id updater = gs_ms_updater(run->root->graph, value);
  return gs_ms_try_read_tensor(source, run, value,
                               updater != GS_NONE && node <= updater ? depth | GS_MS_AS_USED : depth);
}

gs_position gs_ms_position(const gs_ms_run *run, gs_id node) {
  const gs_graph *graph = run->root->graph;
  size_t done = node == GS_NONE ? graph->nodes.count : GS_MIN((size_t)node + 1, graph->nodes.count);
  return (gs_position){run->step, run->run, graph, done ? &graph->nodes.items[done - 1] : NULL,
                       .event = 2 * done};
}
