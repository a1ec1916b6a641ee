// Row kernels that normalise, for each_type.inc.

// A NaN is passed over here, and then spreads through the sum.
static inline T FN(peak_of)(size_t length, const T *x) {
  T peak;
  GS_FOLD(T, peak, LOWEST, x, length, a, value > total ? value : total);
  return peak;
}

TUNED static void FN(softmax)(size_t length, const void *in, void *out, const void *context) {
  const T *x = in, peak = FN(peak_of)(length, x);
  T *restrict y = out, sum;
  for (size_t i = 0; i < length; i++) y[i] = gs_exp(x[i] - peak);
  GS_FOLD(T, sum, 0, y, length, a, total + value);
  if (*(const bool *)context) {
    const T logarithm = (T)log((double)sum);
    for (size_t i = 0; i < length; i++) y[i] = x[i] - peak - logarithm;
  } else {
    const T scale = 1 / sum;
    for (size_t i = 0; i < length; i++) y[i] *= scale;
  }
}

TUNED static void FN(standardize)(size_t length, const void *in, void *out, const void *context) {
  const standardizing *how = context;
  const T *x = in, *scale = how->scale, *bias = how->bias;
  T *restrict y = out, sum = 0, squares;
  if (how->centred) GS_FOLD(T, sum, 0, x, length, a, total + value);
  const T mean = sum / (T)length;
  GS_FOLD(T, squares, 0, x, length, (a - mean) * (a - mean), total + value);
  // A variance that overflows would make the row zeros, and nothing would show that they are wrong.
  const T inverse = isinf(squares) ? (T)NAN : (T)(1 / sqrt((double)squares / (double)length + how->epsilon));
  if (scale && bias)
    for (size_t i = 0; i < length; i++) y[i] = (x[i] - mean) * inverse * scale[i] + bias[i];
  else
    for (size_t i = 0; i < length; i++) y[i] = (x[i] - mean) * inverse;
}
