// Fourier transforms, windows and mel filters, all worked in float64.
#include <complex.h>

#include "ops/reduction.h"
#include "ops/table.h"

typedef struct spectrum {
  size_t length;
  const double complex *roots;  // of unity, `length` of them
  double complex *spare;        // as many
} spectrum;

// Cooley and Tukey's, for any length: transforms the `n` elements of `in` that lie `stride` apart.
static void transform(const spectrum *s, double complex *out, const double complex *in, size_t n,
                      size_t stride) {
  size_t radix = 2;
  if (n == 1) {
    *out = *in;
    return;
  }
  while (n % radix) radix++;
  size_t part = n / radix;
  for (size_t r = 0; r < radix; r++) transform(s, out + r * part, in + r * stride, part, stride * radix);
  for (size_t k = 0; k < n; k++) {
    s->spare[k] = out[k % part];
    for (size_t r = 1; r < radix; r++) s->spare[k] += out[r * part + k % part] * s->roots[r * k % n * stride];
  }
  memcpy(out, s->spare, n * sizeof *out);
}

// `x` is [..., n, 1 or 2]. Gives [..., length, 2]. An inverse of one side first mirrors that.
static gs_tensor *fourier(gs_call *call, gs_tensor *x, int64_t length, bool inverse, bool one_sided) {
  gs_shape shape = x->shape;
  if (call->failure) return x;
  int64_t *dims = shape.dims + shape.rank - 2;
  if (dims[1] != 1 && dims[1] != 2)
    (void)gs_refuse(call, "the last axis must have size 1, or 2 for complex numbers");
  x = gs_do(call, "Pad", gs_as(call, x, GS_FLOAT64), GS_LIST(call, 0, 0, length - dims[0], 2 - dims[1]), NULL,
            GS_LIST(call, -2, -1));
  size_t n = (size_t)length;
  double complex *roots = gs_scratch(call, n, 3 * sizeof *roots);
  gs_tensor *y = gs_new(call, GS_FLOAT64, &x->shape);
  if (y->count == 0) return y;
  spectrum s = {n, roots, roots + n};
  double complex *row = roots + 2 * n, *out = y->data;
  for (size_t k = 0; k < n; k++) roots[k] = cexp((inverse ? 2 : -2) * M_PI * I * (double)k / (double)n);
  for (size_t first = 0; first < y->count / 2; first += n) {
    memcpy(row, gs_at(x, 2 * first), n * sizeof *row);
    for (size_t k = n / 2 + 1; inverse && one_sided && k < n; k++) row[k] = conj(row[n - k]);
    transform(&s, out + first, row, n, 1);
  }
  if (inverse) y = gs_do_number(call, "Div", y, (double)n);
  return !one_sided ? y : inverse ? gs_part(call, y, -1, 0, 1) : gs_part(call, y, -2, 0, length / 2 + 1);
}

static gs_status run_dft(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  size_t rank = x->shape.rank,
         axis = gs_axis(call, gs_argument_integer(call, 2, "axis", call->node->opset < 20 ? 1 : -2), rank);
  GS_REQUIRE(call, axis + 1 < rank,
             "the last axis holds real and imaginary parts, and cannot be transformed");
  bool inverse = gs_flag(call, "inverse", false), one_sided = gs_flag(call, "onesided", false);
  int64_t size = x->shape.dims[axis],
          length = gs_argument_size(call, 1, "dft_length", inverse && one_sided ? 2 * (size - 1) : size);
  gs_axes axes = 1u << axis | 1u << (rank - 1);
  call->results[0] = x->dtype;
  return gs_give(
      call, 0,
      gs_axes_from_end(call, fourier(call, gs_axes_to_end(call, x, axes), length, inverse, one_sided), axes));
}

static gs_status run_stft(gs_call *call) {
  gs_tensor *x = gs_as(call, call->inputs[0], GS_FLOAT64), *window = gs_input(call, 2);
  if (x->shape.rank == 2) x = gs_do(call, "Unsqueeze", x, GS_LIST(call, 2));
  GS_REQUIRE_SHAPE(call, x, x->shape.rank == 3, "the signal", "be [batch, time, 1 or 2]");
  int64_t step = gs_argument_size(call, 1, "frame_step", 0), samples = x->shape.dims[1];
  int64_t length = gs_argument_size(call, 3, "frame_length", window ? (int64_t)window->count : samples);
  GS_REQUIRE(call, length <= samples, "a frame is longer than the signal");
  gs_tensor *starts =
      gs_do(call, "Range", GS_LIST(call, 0), GS_LIST(call, samples - length + 1), GS_LIST(call, step));
  gs_tensor *places = gs_do(call, "Add", gs_do(call, "Unsqueeze", starts, GS_LIST(call, 1)),
                            gs_do(call, "Range", GS_LIST(call, 0), GS_LIST(call, length), GS_LIST(call, 1)));
  gs_tensor *frames = gs_do_with(call, "Gather", GS_WITH(GS_INT("axis", 1)), x, places);
  if (window)
    frames = gs_do(call, "Mul", frames, gs_view(call, gs_as(call, window, GS_FLOAT64), GS_SHAPE(length, 1)));
  call->results[0] = call->inputs[0]->dtype;
  return gs_give(call, 0, fourier(call, frames, length, false, gs_flag(call, "onesided", true)));
}

// A sum of cosines, whose weights are the row's detail.
static gs_status run_window(gs_call *call) {
  const double *weights = call->op->detail;
  int64_t size = gs_argument_integer(call, 0, NULL, 0);
  call->results[0] = gs_argument_dtype(call, "output_datatype", GS_FLOAT32, GS_NUMBERS);
  GS_TRY(gs_output(call, GS_FLOAT64, GS_SHAPE(size)));
  double turn = 2 * M_PI / (double)(size - !gs_flag(call, "periodic", true)), *y = call->outputs[0]->data;
  for (int64_t i = 0; i < size; i++)
    y[i] = weights[0] - weights[1] * cos(turn * (double)i) + weights[2] * cos(2 * turn * (double)i);
  return GS_OK;
}

static double mel_of(double hertz) { return 2595 * log10(1 + hertz / 700); }

static gs_status run_mel_weight_matrix(gs_call *call) {
  int64_t bands = gs_argument_size(call, 0, "num_mel_bins", 0),
          length = gs_argument_size(call, 1, "dft_length", 0);
  double rate = (double)gs_argument_size(call, 2, "sample_rate", 0),
         lowest = mel_of(gs_argument_number(call, 3, NULL, 0));
  double spacing = (mel_of(gs_argument_number(call, 4, NULL, 0)) - lowest) / (double)(bands + 2);
  call->results[0] = gs_argument_dtype(call, "output_datatype", GS_FLOAT32, GS_NUMBERS);
  GS_TRY(gs_output(call, GS_FLOAT64, GS_SHAPE(length / 2 + 1, bands)));
  for (int64_t band = 0; band < bands; band++) {
    double edges[3];  // the bins at which its triangle starts, peaks and ends
    for (int64_t i = 0; i < 3; i++)
      edges[i] = floor((double)(length + 1) * 700 *
                       (pow(10, (lowest + (double)(band + i) * spacing) / 2595) - 1) / rate);
    for (int64_t bin = 0; bin <= length / 2; bin++) {
      double at = (double)bin, edge = edges[at < edges[1] ? 0 : 2];
      double weight = at == edges[1]                   ? 1
                      : at < edges[0] || at > edges[2] ? 0
                                                       : fabs((at - edge) / (edges[1] - edge));
      ((double *)call->outputs[0]->data)[bin * bands + band] = weight;
    }
  }
  return GS_OK;
}

#define WINDOW(name, ...)                                                               \
  GS_OP(name, 17, 1, 1, "periodic:int output_datatype:int", GS_INTEGERS, 0, run_window, \
        ((const double[]){__VA_ARGS__}))

const gs_op gs_ops_signal[] = {
    GS_OP("DFT", 17, 1, 3, "inverse:int onesided:int axis<20:int axis@20:in2", GS_FLOATS, 0, run_dft, NULL),
    GS_OP("STFT", 17, 2, 4, "onesided:int", GS_FLOATS, 0, run_stft, NULL),
    WINDOW("HannWindow", 0.5, 0.5, 0),
    WINDOW("HammingWindow", 25.0 / 46, 21.0 / 46, 0),
    WINDOW("BlackmanWindow", 0.42, 0.5, 0.08),
    GS_OP("MelWeightMatrix", 17, 5, 5, "output_datatype:int", GS_INTEGERS, 0, run_mel_weight_matrix, NULL),
    {0},
};
