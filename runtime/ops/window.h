// Sliding windows: their geometry, and the one walk that convolutions and pools share. Any thread may call
// these.
#ifndef GS_OPS_WINDOW_H
#define GS_OPS_WINDOW_H

#include "ops/kernel.h"

#define GS_WINDOW_SIGNATURE "auto_pad:NOTSET|SAME_UPPER|SAME_LOWER|VALID pads:ints strides:ints"
#define GS_CONV_SIGNATURE GS_WINDOW_SIGNATURE " kernel_shape:ints dilations:ints group:int"

// Along each spatial axis, tap t of position p lies at p * stride + t * dilation - before in the image.
typedef struct gs_window {
  gs_shape image, kernel, positions;  // spatial axes only
  int64_t strides[GS_MAX_RANK], dilations[GS_MAX_RANK], before[GS_MAX_RANK], after[GS_MAX_RANK];
} gs_window;

// The axes after the batch and the channels. Fails if there are none.
gs_shape gs_spatial_shape(gs_call *call, const gs_tensor *tensor);
gs_shape gs_planes_shape(gs_call *call, int64_t batch, int64_t channels, const gs_shape *spatial);

// From a layout with the channels last, and back to it, if `is_last`.
gs_tensor *gs_channels_first(gs_call *call, gs_tensor *tensor, bool is_last);
gs_tensor *gs_channels_last(gs_call *call, gs_tensor *tensor, bool is_last);

// Both read the node's strides, dilations and padding. The first finds the positions in an image. The second
// is for operators that go the other way, and finds the image.
gs_status gs_window_over(gs_call *call, const gs_shape *image, const gs_shape *kernel, gs_window *out_window);
gs_status gs_window_from(gs_call *call, const gs_shape *positions, const gs_shape *kernel,
                         gs_window *out_window);

// One tap at `count` positions in a row, all inside the image. In the image they are the last stride apart.
typedef struct gs_stretch {
  size_t tap, position, pixel, count;
} gs_stretch;

// Every tap of every position, except those in the padding. It is the same for each plane.
typedef struct gs_walk {
  const gs_stretch *items;  // a temporary; each position's taps come in order
  size_t count;
  size_t step;
  size_t taps, positions, pixels;  // in one plane
} gs_walk;

gs_walk gs_window_walk(gs_call *call, const gs_window *window);

// The pixel under a tap of a position, and the position that has a pixel under a tap. Both are false if there
// is none.
bool gs_window_pixel(const gs_window *window, const int64_t *position, size_t tap, int64_t *out_pixel);
bool gs_window_position(const gs_window *window, const int64_t *pixel, size_t tap, int64_t *out_position);

// Conv's window and result, from the node and the inputs' shapes.
typedef struct gs_convolution {
  gs_window window;
  int64_t groups;
  gs_shape shape;
} gs_convolution;

gs_status gs_convolution_of(gs_call *call, gs_convolution *out_convolution);

// Does the rest of a FusedConv, once output 0 holds the convolution (fused.c). A Conv has none.
gs_status gs_convolution_finish(gs_call *call);

#endif
