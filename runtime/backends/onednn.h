// What the parts of the oneDNN backend share. A kernel cuts its work into tiles by shape alone, and each tile
// runs single-threaded primitives on one of our threads. Once built, a kernel is read by many threads at
// once.
#ifndef GS_BACKENDS_ONEDNN_H
#define GS_BACKENDS_ONEDNN_H

#include <oneapi/dnnl/dnnl.h>

#include "backends/backend.h"
#include "ops/matmul.h"
#include "ops/window.h"

#define GS_DNNL(call)                              \
  do {                                             \
    dnnl_status_t gs_tried = (call);               \
    if (gs_tried != dnnl_success) return gs_tried; \
  } while (0)

// A memory descriptor is a struct in oneDNN 2, and a handle in 3.
#if DNNL_VERSION_MAJOR < 3
typedef const dnnl_memory_desc_t *gs_onednn_layout;
#else
typedef const_dnnl_memory_desc_t gs_onednn_layout;
#endif

typedef struct gs_onednn_step {
  dnnl_primitive_t primitive;  // NULL for a step that is not needed
  const_dnnl_primitive_desc_t description;
} gs_onednn_step;

// Tiles of one size and padding share a variant.
typedef struct gs_onednn_variant {
  gs_onednn_step enter, compute, leave;  // the first and last change the layout
} gs_onednn_variant;

enum { GS_ONEDNN_VARIANTS = 8 };

typedef struct gs_onednn_family gs_onednn_family;

// A tile is one item of the batch, one band of rows and one slice of the weights.
typedef struct gs_onednn_kernel {
  const gs_onednn_family *family;
  gs_shape shape;  // of the result
  size_t tiles, bands, slices;
  size_t slice_stride;  // in elements of the weights as they are given
  union {
    gs_product product;
    struct {
      gs_convolution convolution;
      int64_t channels;  // of the input
      bool has_bias;
    };
  };
  gs_onednn_variant variants[GS_ONEDNN_VARIANTS];
  gs_onednn_step pack;  // one slice
} gs_onednn_kernel;

struct gs_onednn_family {
  bool (*plan)(gs_call *call, gs_onednn_kernel *kernel);  // sets all but the steps; false to decline
  dnnl_status_t (*build)(gs_onednn_kernel *kernel);       // may be NULL
  dnnl_status_t (*run_tile)(const gs_onednn_kernel *kernel, const gs_tensor *packed, const gs_call *call,
                            size_t tile);
  gs_status (*finish)(gs_call *call);
};

extern const gs_onednn_family gs_onednn_conv, gs_onednn_matmul;

// Keeps oneDNN to the calling thread. NULL if it cannot start.
dnnl_engine_t gs_onednn_enter(void);

// Each thread has one, which lasts as long as it does. A step's scratchpad is at the start of `bytes`.
typedef struct gs_onednn_workspace {
  dnnl_stream_t stream;
  char *bytes;
  size_t size_bytes;
} gs_onednn_workspace;

// NULL when memory runs out.
gs_onednn_workspace *gs_onednn_workspace_of(size_t size_bytes);

static inline size_t gs_onednn_aligned(size_t size_bytes) { return (size_bytes + 63) / 64 * 64; }

// A convolution over one band of rows. The lists have a number for each spatial axis.
typedef struct gs_onednn_convolution {
  gs_onednn_layout source, weights, bias, destination;  // `bias` may be NULL
  const int64_t *strides, *gaps, *before, *after;
} gs_onednn_convolution;

dnnl_status_t gs_onednn_convolve(gs_onednn_step *step, const gs_onednn_convolution *convolution);
dnnl_status_t gs_onednn_reorder(gs_onednn_step *step, gs_onednn_layout from, gs_onednn_layout to);

// The layouts that one kernel is built from. Zero it to start.
typedef struct gs_onednn_layouts {
  dnnl_memory_desc_t items[2 + 5 * GS_ONEDNN_VARIANTS];
  size_t count;
} gs_onednn_layouts;

// With NULL for `strides`, oneDNN chooses. After a failure it gives NULL, of which no step can be made.
gs_onednn_layout gs_onednn_add_layout(gs_onednn_layouts *layouts, const gs_shape *shape,
                                      const int64_t *strides);
void gs_onednn_free_layouts(gs_onednn_layouts *layouts);

// `argument` is such as DNNL_ARG_SRC.
gs_onednn_layout gs_onednn_layout_of(const gs_onednn_step *step, int argument);
size_t gs_onednn_bytes_of(const gs_onednn_step *step, int argument);

// `weights` and `bias` may be NULL.
dnnl_status_t gs_onednn_execute(const gs_onednn_step *step, const gs_onednn_workspace *workspace,
                                const void *source, const void *weights, const void *bias, void *destination);

#endif
