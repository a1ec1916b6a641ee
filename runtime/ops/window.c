#include "ops/window.h"

enum { NOT_SET, SAME_UPPER, SAME_LOWER, VALID };

gs_shape gs_spatial_shape(gs_call *call, const gs_tensor *tensor) {
  gs_shape spatial = {0};
  if (tensor->shape.rank < 3)
    (void)gs_refuse(call, "shape %s lacks a batch, channels or a spatial axis", GS_SHAPE_OF(tensor));
  else
    gs_shape_append(call, &spatial, tensor->shape.dims + 2, tensor->shape.rank - 2);
  return spatial;
}

gs_shape gs_planes_shape(gs_call *call, int64_t batch, int64_t channels, const gs_shape *spatial) {
  gs_shape shape = *GS_SHAPE(batch, channels);
  gs_shape_append(call, &shape, spatial->dims, spatial->rank);
  return shape;
}

// Reads `count` numbers that default to, and may not be below, `least`. The limit keeps later sums in range.
static void read_list(gs_call *call, const char *name, size_t count, int64_t least, int64_t *out) {
  gs_integers list = gs_argument_integers(call, GS_NO_INPUT, name);
  if (list.count && list.count != count)
    (void)gs_refuse(call, "%s has %zu numbers, and needs %zu", name, list.count, count);
  for (size_t i = 0; i < count; i++) {
    out[i] = i < list.count ? list.items[i] : least;
    if (out[i] < least || out[i] > 1 << 30) (void)gs_refuse(call, "%s cannot hold %" PRId64, name, out[i]);
  }
}

static gs_status read_window(gs_call *call, size_t rank, const gs_shape *kernel, gs_window *window,
                             int *out_padding) {
  int64_t pads[2 * GS_MAX_RANK];
  *window = (gs_window){.image.rank = rank, .kernel = *kernel, .positions.rank = rank};
  *out_padding = gs_argument_choice(call, "auto_pad");
  read_list(call, "strides", rank, 1, window->strides);
  read_list(call, "dilations", rank, 1, window->dilations);
  read_list(call, "pads", 2 * rank, 0, pads);
  bool fits = rank && kernel->rank == rank;
  for (size_t axis = 0; fits && axis < rank; axis++) {
    fits = kernel->dims[axis] >= 1 && kernel->dims[axis] <= 1 << 30;
    if (*out_padding == NOT_SET) window->before[axis] = pads[axis], window->after[axis] = pads[rank + axis];
  }
  GS_REQUIRE(call, fits, "a kernel of shape %s does not suit %zu spatial axes", gs_shape_format(kernel).text,
             rank);
  gs_integers stated = gs_argument_integers(call, GS_NO_INPUT, "kernel_shape");
  GS_REQUIRE(
      call,
      !stated.count || (stated.count == rank && !memcmp(stated.items, kernel->dims, rank * sizeof(int64_t))),
      "kernel_shape is not %s, as the weights have it", gs_shape_format(kernel).text);
  return gs_shape_count(kernel, &(size_t){0}, call->err);
}

static int64_t extent(const gs_window *window, size_t axis) {
  return (window->kernel.dims[axis] - 1) * window->dilations[axis] + 1;
}

// The odd element goes after for SAME_UPPER, and otherwise before.
static void share_padding(gs_window *window, size_t axis, int64_t total, int padding) {
  int64_t half = total >> 1;
  window->before[axis] = padding == SAME_UPPER ? half : total - half;
  window->after[axis] = total - window->before[axis];
}

gs_status gs_window_over(gs_call *call, const gs_shape *image, const gs_shape *kernel,
                         gs_window *out_window) {
  int padding;
  GS_TRY(read_window(call, image->rank, kernel, out_window, &padding));
  GS_TRY(gs_shape_count(image, &(size_t){0}, call->err));
  out_window->image = *image;
  for (size_t axis = 0; axis < image->rank; axis++) {
    int64_t size = image->dims[axis], stride = out_window->strides[axis], reach = extent(out_window, axis);
    if (padding == SAME_UPPER || padding == SAME_LOWER)
      share_padding(out_window, axis, GS_MAX(((size + stride - 1) / stride - 1) * stride + reach - size, 0),
                    padding);
    int64_t before = out_window->before[axis], room = size + before + out_window->after[axis] - reach;
    bool rounds_up = padding == NOT_SET && gs_flag(call, "ceil_mode", false);
    if (rounds_up) room += stride - 1;
    GS_REQUIRE(call, room >= 0, "a window of %" PRId64 " does not fit an axis of %" PRId64, reach, size);
    int64_t last = room / stride;
    out_window->positions.dims[axis] = last + !(rounds_up && last * stride >= size + before);
  }
  return gs_shape_count(&out_window->positions, &(size_t){0}, call->err);
}

gs_status gs_window_from(gs_call *call, const gs_shape *positions, const gs_shape *kernel,
                         gs_window *out_window) {
  int padding;
  int64_t extra[GS_MAX_RANK];
  size_t rank = positions->rank;
  read_list(call, "output_padding", rank, 0, extra);
  GS_TRY(read_window(call, rank, kernel, out_window, &padding));
  gs_integers asked = gs_argument_integers(call, GS_NO_INPUT, "output_shape");
  GS_REQUIRE(call, !asked.count || asked.count >= rank, "output_shape has too few axes");
  out_window->positions = *positions;
  for (size_t axis = 0; axis < rank; axis++) {
    int64_t stride = out_window->strides[axis], stretched = gs_times(call, positions->dims[axis], stride);
    int64_t size = asked.count ? asked.items[asked.count - rank + axis] : stretched;
    GS_REQUIRE(call, size >= 0 && GS_MAX(size, stretched) < INT64_C(1) << 48,
               "the output cannot have that size");
    int64_t whole = stretched - stride + extent(out_window, axis) + extra[axis];
    if (asked.count || padding == SAME_UPPER || padding == SAME_LOWER)
      share_padding(out_window, axis, GS_MAX(whole - size, 0), padding);
    else
      size = whole - out_window->before[axis] - out_window->after[axis];
    out_window->image.dims[axis] = size;
  }
  return gs_shape_count(&out_window->image, &(size_t){0}, call->err);
}

// False if that tap of that row of positions lies wholly in the padding.
static bool find_stretch(const gs_window *window, size_t tap, size_t row, gs_stretch *out) {
  size_t last = window->image.rank - 1;
  int64_t width = window->positions.dims[last], taps[GS_MAX_RANK], position[GS_MAX_RANK], pixel = 0;
  gs_shape_unravel(&window->kernel, tap, taps);
  gs_shape_unravel(&window->positions, row * (size_t)width, position);
  for (size_t axis = 0; axis < last; axis++) {
    int64_t at =
        position[axis] * window->strides[axis] + taps[axis] * window->dilations[axis] - window->before[axis];
    if (at < 0 || at >= window->image.dims[axis]) return false;
    pixel = (pixel + at) * window->image.dims[axis + 1];
  }
  int64_t stride = window->strides[last], start = taps[last] * window->dilations[last] - window->before[last];
  int64_t first = start < 0 ? (stride - 1 - start) / stride : 0;
  int64_t end = GS_MIN((window->image.dims[last] - start + stride - 1) / stride, width);
  *out = (gs_stretch){tap, row * (size_t)width + (size_t)first, (size_t)(pixel + start + first * stride),
                      (size_t)(end - first)};
  return first < end;
}

gs_walk gs_window_walk(gs_call *call, const gs_window *window) {
  size_t rank = window->image.rank;
  gs_walk walk = {.step = (size_t)window->strides[rank - 1],
                  .taps = gs_shape_span(&window->kernel, 0, rank),
                  .positions = gs_shape_span(&window->positions, 0, rank),
                  .pixels = gs_shape_span(&window->image, 0, rank)};
  size_t rows = walk.positions ? gs_shape_span(&window->positions, 0, rank - 1) : 0;
  gs_stretch *items =
      gs_scratch(call, (size_t)gs_times(call, (int64_t)rows, (int64_t)walk.taps), sizeof *items);
  for (size_t row = 0; row < rows && !call->failure; row++)
    for (size_t tap = 0; tap < walk.taps; tap++)
      walk.count += find_stretch(window, tap, row, &items[walk.count]);
  walk.items = items;
  return walk;
}

bool gs_window_pixel(const gs_window *window, const int64_t *position, size_t tap, int64_t *out_pixel) {
  gs_shape_unravel(&window->kernel, tap, out_pixel);
  for (size_t axis = 0; axis < window->image.rank; axis++) {
    out_pixel[axis] = position[axis] * window->strides[axis] + out_pixel[axis] * window->dilations[axis] -
                      window->before[axis];
    if (out_pixel[axis] < 0 || out_pixel[axis] >= window->image.dims[axis]) return false;
  }
  return true;
}

bool gs_window_position(const gs_window *window, const int64_t *pixel, size_t tap, int64_t *out_position) {
  gs_shape_unravel(&window->kernel, tap, out_position);
  for (size_t axis = 0; axis < window->image.rank; axis++) {
    int64_t distance = pixel[axis] + window->before[axis] - out_position[axis] * window->dilations[axis];
    out_position[axis] = distance / window->strides[axis];
    if (distance < 0 || distance % window->strides[axis] ||
        out_position[axis] >= window->positions.dims[axis])
      return false;
  }
  return true;
}

// Each axis after the batch comes from `turns` places further on, going round.
static gs_tensor *turn_axes(gs_call *call, gs_tensor *tensor, size_t turns) {
  gs_shape order = {.rank = tensor->shape.rank};
  for (size_t axis = 1; axis < order.rank; axis++)
    order.dims[axis] = (int64_t)(1 + (axis - 1 + turns) % (order.rank - 1));
  return gs_permute(call, tensor, &order);
}

gs_tensor *gs_channels_first(gs_call *call, gs_tensor *tensor, bool is_last) {
  return is_last ? turn_axes(call, tensor, tensor->shape.rank - 2) : tensor;
}

gs_tensor *gs_channels_last(gs_call *call, gs_tensor *tensor, bool is_last) {
  return is_last ? turn_axes(call, tensor, 1) : tensor;
}
