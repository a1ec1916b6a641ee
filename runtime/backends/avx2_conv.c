// Dense convolutions on a processor that has AVX2 and no AVX-512. It reads and writes tensors as they lie,
// where oneDNN changes their layout twice at each node; and it fetches weights while it works, which oneDNN
// waits for.
//
// Once the image is padded, term k of position p is the element at `starts[p] + steps[k]`, whatever the rank,
// strides and dilations. A few positions by 16 output channels are summed in registers, in the order of k.
#include "backends/backend.h"
#include "base/cpu.h"

#ifdef GS_AVX2
#include <immintrin.h>

#include "ops/window.h"

enum {
  LANES = 16,            // output channels
  GROUP = 6,             // positions, whose sums take 12 of the 16 registers
  CHUNK = 144,           // terms, whose weights stay in the first cache
  MOST_POSITIONS = 240,  // in a tile
  LEAST_TILE_PRODUCTS = 1 << 22,
};

// A tile is a band of one image's positions, by a slice of the panels. A panel is the weights of 16 output
// channels, term by term.
typedef struct job {
  gs_convolution convolution;
  gs_shape padded;  // one channel
  size_t plane;     // from one to the next: an odd number of cache lines, so that they fall in different sets
  size_t channels, terms, positions, panels, bands, slices;

  const gs_call *call;
  const float *weights;
  float *images;                    // padded
  uint32_t *starts, *steps, *rows;  // `rows` has where each row of a channel goes in the padded one
} job;

// False for what is malformed too, so that the portable kernel says why.
static bool plan(const gs_call *call, job *j) {
  gs_call probe = *call;
  probe.err = &(gs_error){0};
  const gs_window *window = &j->convolution.window;
  if (gs_convolution_of(&probe, &j->convolution) != GS_OK || j->convolution.groups != 1) return false;
  j->padded = window->image;
  for (size_t axis = 0; axis < window->image.rank; axis++) {
    if (GS_MAX(window->before[axis], window->after[axis]) > window->image.dims[axis]) return false;
    j->padded.dims[axis] += window->before[axis] + window->after[axis];
  }
  const gs_shape *w = &call->inputs[1]->shape;
  j->plane = ((gs_shape_span(&j->padded, 0, j->padded.rank) + 15) / 16 | 1) * 16;
  j->channels = (size_t)w->dims[1];
  j->terms = gs_shape_span(w, 1, w->rank);
  j->positions = gs_shape_span(&window->positions, 0, window->positions.rank);
  j->panels = ((size_t)w->dims[0] + LANES - 1) / LANES;
  j->bands = (j->positions + MOST_POSITIONS - 1) / MOST_POSITIONS;
  size_t products = GS_MIN(j->positions, MOST_POSITIONS) * j->terms * LANES * j->panels;
  j->slices = GS_MIN(GS_MAX(products / LEAST_TILE_PRODUCTS + 1, j->bands > 1 ? 2 : 1), j->panels);
  // With one tap, each term would be in another cache line.
  return j->terms > j->channels && w->dims[0] >= LANES && j->positions >= GROUP &&
         j->plane <= INT32_MAX / j->channels;
}

static bool accepts(const gs_backend *self, const gs_call *call) {
  (void)self;
  return gs_cpu_has_avx2() && !__builtin_cpu_supports("avx512f") && gs_is_convolution(call) &&
         gs_has_float_factors(call) && plan(call, &(job){0});
}

static gs_status pack(const gs_backend *self, const void *kernel, const gs_call *call,
                      gs_tensor **out_packed) {
  (void)self, (void)kernel;
  gs_tensor *w = call->inputs[1];
  size_t outputs = (size_t)w->shape.dims[0], terms = w->count / outputs,
         panels = (outputs + LANES - 1) / LANES;
  GS_TRY(gs_tensor_create(NULL, GS_FLOAT32, GS_SHAPE((int64_t)panels, (int64_t)terms, LANES), out_packed,
                          call->err));
  float *out = (*out_packed)->data;
  for (size_t panel = 0; panel < panels; panel++)
    for (size_t term = 0; term < terms; term++)
      for (size_t lane = 0; lane < LANES; lane++)
        *out++ = ((const float *)w->data)[GS_MIN(panel * LANES + lane, outputs - 1) * terms + term];
  gs_put_weights_aside(w);
  return GS_OK;
}

// The offsets in the padded channels of a grid of points, so far apart along each axis, for so many channels.
// Either list may be NULL.
static uint32_t *lay_out(gs_call *call, const job *j, const gs_shape *grid, const int64_t *apart,
                         const int64_t *first, size_t channels) {
  uint32_t *out =
      gs_new(call, GS_UINT32, GS_SHAPE((int64_t)(channels * gs_shape_span(grid, 0, grid->rank))))->data;
  if (call->failure) return out;
  int64_t strides[GS_MAX_RANK];
  gs_shape_strides(&j->padded, strides);
  size_t count = 1;
  *out = 0;
  for (size_t axis = 0; first && axis < grid->rank; axis++) *out += (uint32_t)(first[axis] * strides[axis]);
  for (size_t axis = grid->rank + 1; axis--;) {
    size_t size = axis ? (size_t)grid->dims[axis - 1] : channels;
    size_t step = axis ? (size_t)strides[axis - 1] * (size_t)(apart ? apart[axis - 1] : 1) : j->plane;
    for (size_t i = count; i < count * size; i++) out[i] = out[i - count] + (uint32_t)step;
    count *= size;
  }
  return out;
}

static void pad_channels(void *context, size_t first, size_t end) {
  const job *j = context;
  const gs_shape *image = &j->convolution.window.image;
  size_t width = (size_t)image->dims[image->rank - 1], rows = gs_shape_span(image, 0, image->rank - 1);
  const float *in = (const float *)gs_at(j->call->inputs[0], first * rows * width);
  for (size_t channel = first; channel < end; channel++) {
    float *out = memset(j->images + channel * j->plane, 0, j->plane * sizeof *out);
    for (size_t row = 0; row < rows; row++, in += width) memcpy(out + j->rows[row], in, width * sizeof *out);
  }
}

// Inlined with a constant `count`, it keeps the sums in registers. It may prefetch an eighth of a chunk.
GS_AVX2 static inline __attribute__((always_inline)) void add_terms(size_t count, __m256 (*sums)[2],
                                                                    const float *const *x,
                                                                    const uint32_t *steps, const float *w,
                                                                    size_t terms, bool prefetches,
                                                                    const float *ahead) {
  __m256 s[GROUP][2];
  for (size_t i = 0; i < count; i++) s[i][0] = sums[i][0], s[i][1] = sums[i][1];
#pragma GCC unroll 4
  for (size_t term = 0; term < terms; term++, w += LANES) {
    if (prefetches) __builtin_prefetch(ahead + term * (LANES / 8), 0, 2);
    __m256 low = _mm256_load_ps(w), high = _mm256_load_ps(w + 8);
    for (size_t i = 0; i < count; i++) {
      __m256 each = _mm256_broadcast_ss(x[i] + steps[term]);
      s[i][0] = _mm256_fmadd_ps(each, low, s[i][0]);
      s[i][1] = _mm256_fmadd_ps(each, high, s[i][1]);
    }
  }
  for (size_t i = 0; i < count; i++) sums[i][0] = s[i][0], sums[i][1] = s[i][1];
}

// Groups have six positions or five, so that little is wasted. One that has fewer repeats its last.
GS_AVX2 static void sum_panel(const job *j, __m256 (*sums)[2], const float *image, const uint32_t *starts,
                              size_t count, const float *w) {
  size_t groups = (count + GROUP - 1) / GROUP, full = count - GS_MIN(count, groups * (GROUP - 1));
  for (size_t first = 0; first < j->terms; first += CHUNK) {
    size_t terms = GS_MIN(CHUNK, j->terms - first);
    const float *chunk = w + first * LANES, *next_chunk = chunk + terms * LANES;
    for (size_t group = 0, at = 0; group < groups; group++) {
      const float *x[GROUP], *ahead = next_chunk + GS_MIN(group, 7) * terms * LANES / 8;
      for (size_t i = 0; i < GROUP; i++) x[i] = image + starts[GS_MIN(at + i, count - 1)];
      if (group < full && group >= 8)
        add_terms(GROUP, sums + at, x, j->steps + first, chunk, terms, false, NULL);
      else if (group < full)
        add_terms(GROUP, sums + at, x, j->steps + first, chunk, terms, true, ahead);
      else
        add_terms(GROUP - 1, sums + at, x, j->steps + first, chunk, terms, true, ahead);
      at += group < full ? GROUP : GROUP - 1;
    }
  }
}

// From [position, lane] to rows of the output, four by four.
GS_AVX2 static void store_panel(float *out, size_t stride, const float *sums, size_t count, size_t lanes) {
  for (size_t lane = 0; lane < lanes; lane += 4) {
    size_t at = 0;
    for (; lane + 4 <= lanes && at + 4 <= count; at += 4) {
      __m128 rows[4];
      for (size_t i = 0; i < 4; i++) rows[i] = _mm_load_ps(sums + (at + i) * LANES + lane);
      _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
      for (size_t i = 0; i < 4; i++) _mm_storeu_ps(out + (lane + i) * stride + at, rows[i]);
    }
    for (; at < count; at++)
      for (size_t i = lane; i < GS_MIN(lane + 4, lanes); i++) out[i * stride + at] = sums[at * LANES + i];
  }
}

// Another core may have written these rows. Met one by one in the sums, each line would be a long wait.
static void prefetch_rows(const float *first, size_t rows, size_t stride, size_t length) {
  for (size_t row = 0; row < rows; row++)
    for (size_t i = 0; i < length + 15; i += 16) __builtin_prefetch(first + row * stride + i, 0, 2);
}

GS_AVX2 static void run_tile(void *context, size_t tile) {
  const job *j = context;
  const gs_tensor *bias = gs_input(j->call, 2);
  size_t band = tile % j->bands, slice = tile / j->bands % j->slices, item = tile / j->bands / j->slices;
  size_t first = j->positions * band / j->bands, count = j->positions * (band + 1) / j->bands - first;
  size_t outputs = (size_t)j->convolution.shape.dims[1];
  const float *image = j->images + item * j->channels * j->plane;
  size_t reach = j->starts[first + count - 1] - j->starts[first] + j->steps[j->terms / j->channels - 1];
  prefetch_rows(image + j->starts[first], j->channels, j->plane, reach);
  for (size_t panel = j->panels * slice / j->slices; panel < j->panels * (slice + 1) / j->slices; panel++) {
    size_t channel = panel * LANES, lanes = GS_MIN(LANES, outputs - channel);
    __m256 sums[MOST_POSITIONS + GROUP][2], start[2] = {0};
    if (bias) memcpy(start, gs_at(bias, channel), lanes * sizeof(float));
    for (size_t i = 0; i < GS_COUNT(sums); i++) sums[i][0] = start[0], sums[i][1] = start[1];
    float *out = (float *)j->call->outputs[0]->data + (item * outputs + channel) * j->positions + first;
    sum_panel(j, sums, image, j->starts + first, count, j->weights + channel * j->terms);
    store_panel(out, j->positions, (const float *)sums, count, lanes);
  }
}

static gs_status run(const gs_backend *self, const void *kernel, const gs_tensor *packed, gs_call *call) {
  (void)self, (void)kernel;
  job j = {.call = call, .weights = packed->data};
  plan(call, &j);
  GS_TRY(gs_call_output(call, 0, GS_FLOAT32, &j.convolution.shape));
  const gs_window *window = &j.convolution.window;
  size_t images = (size_t)call->inputs[0]->shape.dims[0];
  gs_shape rows = window->image;
  rows.dims[rows.rank - 1] = 1;
  j.images = gs_new(call, GS_FLOAT32, GS_SHAPE((int64_t)(images * j.channels), (int64_t)j.plane))->data;
  j.starts = lay_out(call, &j, &window->positions, window->strides, NULL, 1);
  j.steps = lay_out(call, &j, &window->kernel, window->dilations, NULL, j.channels);
  j.rows = lay_out(call, &j, &rows, NULL, window->before, 1);
  GS_TRY(call->failure);
  gs_for_ranges(call->pool, images * j.channels, j.plane, pad_channels, &j);
  gs_pool_for(call->pool, images * j.bands * j.slices, run_tile, &j);
  return gs_convolution_finish(call);
}

const gs_backend gs_backend_avx2 = {.name = "avx2", .accepts = accepts, .pack = pack, .run = run};
#else
static bool accepts(const gs_backend *self, const gs_call *call) { return (void)self, (void)call, false; }

const gs_backend gs_backend_avx2 = {.name = "avx2", .accepts = accepts};
#endif
