// Conv through oneDNN. Each tile moves its own rows into oneDNN's layout and back, so they stay in its cache
// and no tile waits for another.
#include "backends/onednn.h"

enum { LEAST_TILE_PRODUCTS = 1 << 22, WANTED_TILES = 4 };

static int64_t reach_of(const gs_window *window) {
  return (window->kernel.dims[0] - 1) * window->dilations[0] + 1;
}

// Large images are cut into bands, and large weights into slices of output channels.
static bool plan(gs_call *call, gs_onednn_kernel *kernel) {
  const gs_tensor *x = call->inputs[0], *w = call->inputs[1];
  const gs_window *window = &kernel->convolution.window;
  size_t count;
  if (gs_convolution_of(call, &kernel->convolution) != GS_OK || window->image.rank > 3 ||
      gs_shape_count(&kernel->convolution.shape, &count, call->err) != GS_OK || count > INT32_MAX / 4)
    return false;
  // oneDNN mishandles a window that lies wholly in the padding. After a huge stride, version 3 can compile
  // nothing more.
  for (size_t axis = 0; axis < window->image.rank; axis++) {
    int64_t reach = (window->kernel.dims[axis] - 1) * window->dilations[axis] + 1;
    if (GS_MAX(window->before[axis], window->after[axis]) >= reach ||
        reach > window->image.dims[axis] + window->before[axis] ||
        GS_MAX(window->dilations[axis], window->strides[axis]) > window->image.dims[axis])
      return false;
  }
  kernel->shape = kernel->convolution.shape;
  kernel->channels = x->shape.dims[1];
  kernel->has_bias = gs_input(call, 2);
  size_t images = (size_t)x->shape.dims[0], outputs = (size_t)w->shape.dims[0];
  size_t products = count / images * (w->count / outputs), rows = (size_t)window->positions.dims[0];
  bool weights_are_larger = w->count > (x->count + count) / images && kernel->convolution.groups == 1;
  kernel->bands = kernel->slices = 1;
  for (size_t parts = 2; parts <= GS_ONEDNN_VARIANTS && products / parts >= LEAST_TILE_PRODUCTS; parts *= 2) {
    bool fits_cache = (x->count + count) / images / (parts / 2) < 1 << 17;
    if (images * parts > WANTED_TILES && fits_cache) break;
    if (weights_are_larger && outputs % (kernel->slices * 128) == 0)
      kernel->slices *= 2;
    else if (rows / (2 * kernel->bands) >= 3 &&
             window->before[0] + window->after[0] < (int64_t)(rows / (2 * kernel->bands)) * 2)
      kernel->bands *= 2;
  }
  kernel->tiles = images * kernel->bands * kernel->slices;
  kernel->slice_stride = w->count / kernel->slices;
  return true;
}

typedef struct band {
  int64_t first_row, rows;              // of the output
  int64_t first_input_row, input_rows;  // within the image
  int64_t before, after;                // padding
} band;

static band band_of(const gs_onednn_kernel *kernel, size_t index) {
  const gs_window *window = &kernel->convolution.window;
  int64_t total = window->positions.dims[0], bands = (int64_t)kernel->bands;
  int64_t first = total * (int64_t)index / bands, end = total * (int64_t)(index + 1) / bands;
  int64_t top = first * window->strides[0] - window->before[0];
  int64_t bottom = (end - 1) * window->strides[0] - window->before[0] + reach_of(window);
  // A whole number of strides lets oneDNN use its fast kernels for 1x1 weights.
  int64_t taken = GS_MIN(GS_MAX(bottom, top + (end - first) * window->strides[0]), window->image.dims[0]);
  return (band){
      first, end - first, GS_MAX(top, 0), taken - GS_MAX(top, 0), GS_MAX(-top, 0), GS_MAX(bottom - taken, 0)};
}

// The layout of some of the channels and rows of one image.
static gs_onednn_layout part_of(gs_onednn_layouts *layouts, const gs_shape *plane, int64_t channels,
                                int64_t rows, bool chosen) {
  gs_shape shape = {2 + plane->rank, {1, channels}};
  memcpy(shape.dims + 2, plane->dims, plane->rank * sizeof(int64_t));
  int64_t strides[GS_MAX_RANK];
  gs_shape_strides(&shape, strides);
  shape.dims[2] = rows;
  return gs_onednn_add_layout(layouts, &shape, chosen ? NULL : strides);
}

static gs_onednn_layout weights_layout(gs_onednn_layouts *layouts, const gs_onednn_kernel *kernel,
                                       bool chosen) {
  int64_t groups = kernel->convolution.groups, strides[GS_MAX_RANK];
  const gs_shape *taps = &kernel->convolution.window.kernel;
  gs_shape shape = {groups > 1, {groups}};
  shape.dims[shape.rank++] = kernel->shape.dims[1] / groups / (int64_t)kernel->slices;
  shape.dims[shape.rank++] = kernel->channels / groups;
  for (size_t axis = 0; axis < taps->rank; axis++) shape.dims[shape.rank++] = taps->dims[axis];
  gs_shape_strides(&shape, strides);
  return gs_onednn_add_layout(layouts, &shape, chosen ? NULL : strides);
}

static dnnl_status_t build_band(gs_onednn_kernel *kernel, gs_onednn_layouts *layouts, size_t index,
                                gs_onednn_layout weights) {
  gs_window window = kernel->convolution.window;
  gs_onednn_variant *variant = &kernel->variants[index];
  band rows = band_of(kernel, index);
  int64_t outputs = kernel->shape.dims[1] / (int64_t)kernel->slices;
  window.before[0] = rows.before;
  window.after[0] = rows.after;
  for (size_t axis = 0; axis < window.image.rank; axis++) window.dilations[axis]--;  // oneDNN counts the gaps

  gs_onednn_convolution c = {
      part_of(layouts, &window.image, kernel->channels, rows.input_rows, true),
      weights,
      kernel->has_bias ? gs_onednn_add_layout(layouts, GS_SHAPE(outputs), (const int64_t[]){1}) : NULL,
      part_of(layouts, &window.positions, outputs, rows.rows, true),
      window.strides,
      window.dilations,
      window.before,
      window.after};
  if (kernel->has_bias && !c.bias) return dnnl_out_of_memory;
  GS_DNNL(gs_onednn_convolve(&variant->compute, &c));
  GS_DNNL(gs_onednn_reorder(&variant->enter,
                            part_of(layouts, &window.image, kernel->channels, rows.input_rows, false),
                            gs_onednn_layout_of(&variant->compute, DNNL_ARG_SRC)));
  return gs_onednn_reorder(&variant->leave, gs_onednn_layout_of(&variant->compute, DNNL_ARG_DST),
                           part_of(layouts, &window.positions, outputs, rows.rows, false));
}

// The first band chooses the layout of the weights for all.
static dnnl_status_t build_with(gs_onednn_kernel *kernel, gs_onednn_layouts *layouts) {
  gs_onednn_layout packed = weights_layout(layouts, kernel, true);
  for (size_t index = 0; index < kernel->bands; index++) {
    GS_DNNL(build_band(kernel, layouts, index, packed));
    packed = gs_onednn_layout_of(&kernel->variants[0].compute, DNNL_ARG_WEIGHTS);
  }
  return gs_onednn_reorder(&kernel->pack, weights_layout(layouts, kernel, false), packed);
}

static dnnl_status_t build(gs_onednn_kernel *kernel) {
  gs_onednn_layouts layouts = {0};
  dnnl_status_t status = build_with(kernel, &layouts);
  gs_onednn_free_layouts(&layouts);
  return status;
}

static const void *rows_of(const gs_tensor *tensor, size_t image, size_t channel, int64_t row) {
  const gs_shape *shape = &tensor->shape;
  size_t plane = image * (size_t)shape->dims[1] + channel;
  return gs_at(tensor, (plane * (size_t)shape->dims[2] + (size_t)row) * gs_shape_span(shape, 3, shape->rank));
}

static dnnl_status_t run_tile(const gs_onednn_kernel *kernel, const gs_tensor *packed, const gs_call *call,
                              size_t tile) {
  size_t slice = tile % kernel->slices, index = tile / kernel->slices % kernel->bands;
  size_t image = tile / kernel->slices / kernel->bands,
         channel = slice * (size_t)kernel->shape.dims[1] / kernel->slices;
  const gs_onednn_variant *variant = &kernel->variants[index];
  band rows = band_of(kernel, index);

  size_t from = gs_onednn_bytes_of(&variant->enter, DNNL_ARG_SCRATCHPAD) +
                gs_onednn_bytes_of(&variant->compute, DNNL_ARG_SCRATCHPAD) +
                gs_onednn_bytes_of(&variant->leave, DNNL_ARG_SCRATCHPAD);
  size_t to = from + gs_onednn_bytes_of(&variant->compute, DNNL_ARG_SRC);
  const gs_onednn_workspace *space =
      gs_onednn_workspace_of(to + gs_onednn_bytes_of(&variant->compute, DNNL_ARG_DST));
  if (!space) return dnnl_out_of_memory;
  GS_DNNL(gs_onednn_execute(&variant->enter, space, rows_of(call->inputs[0], image, 0, rows.first_input_row),
                            NULL, NULL, space->bytes + from));
  GS_DNNL(gs_onednn_execute(&variant->compute, space, space->bytes + from,
                            gs_at(packed, slice * (size_t)packed->shape.dims[1]),
                            kernel->has_bias ? gs_at(call->inputs[2], channel) : NULL, space->bytes + to));
  return gs_onednn_execute(&variant->leave, space, space->bytes + to, NULL, NULL,
                           (void *)rows_of(call->outputs[0], image, channel, rows.first_row));
}

const gs_onednn_family gs_onednn_conv = {plan, build, run_tile, gs_convolution_finish};
