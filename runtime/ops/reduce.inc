// Row kernels that reduce or accumulate, for each_type.inc. Floats are summed in float64.

#if IS_FLOAT
#define TOTAL double
#define MAGNITUDE(a) fabs((double)(a))
#else
#define TOTAL uint64_t
#define MAGNITUDE(a) (IS_SIGNED && (a) <= 0 ? -WRAPS(a) : WRAPS(a))
#endif

// `finish` turns the fold, `folded`, into the result.
#define REDUCER(name, R, start, term, combine, finish)                                        \
  TUNED static void FN(name)(size_t length, const void *in, void *out, const void *context) { \
    (void)context;                                                                            \
    R folded;                                                                                 \
    GS_FOLD(R, folded, start, (const T *)in, length, term, combine);                          \
    *(T *)out = (T)(finish);                                                                  \
  }

REDUCER(sum, TOTAL, 0, (TOTAL)a, total + value, folded)
REDUCER(sum_of_squares, TOTAL, 0, ((TOTAL)a * (TOTAL)a), total + value, folded)
REDUCER(sum_of_magnitudes, TOTAL, 0, MAGNITUDE(a), total + value, folded)
REDUCER(product, TOTAL, 1, (TOTAL)a, (total * value), folded)
REDUCER(max, T, LOWEST, a, total > value || IS_NAN(total) ? total : value, folded)
REDUCER(min, T, HIGHEST, a, total < value || IS_NAN(total) ? total : value, folded)

#if IS_FLOAT
REDUCER(mean, double, 0, a, total + value, folded / (double)length)
REDUCER(norm, double, 0, ((double)a * a), total + value, sqrt(folded))
REDUCER(log_of_sum, double, 0, a, total + value, log(folded))

static void FN(log_sum_exp)(size_t length, const void *in, void *out, const void *context) {
  T peak;
  FN(max)(length, in, &peak, context);
  double sum;
  GS_FOLD(double, sum, 0, (const T *)in, length, exp((double)a - peak), total + value);
  *(T *)out = isfinite(peak) ? (T)(peak + log(sum)) : peak;
}
#else
REDUCER(mean, TOTAL, 0, (TOTAL)a, total + value, length ? (T)folded / (T)length : 0)
#endif

// As in numpy, NaN beats every number.
static void FN(find_extreme)(size_t length, const void *in, void *out, const void *context) {
  const search *wanted = context;
  const T *x = in;
  size_t best = wanted->last ? length - 1 : 0;
  for (size_t step = 1; step < length && !IS_NAN(x[best]); step++) {
    size_t i = wanted->last ? length - 1 - step : step;
    if (IS_NAN(x[i]) || (wanted->largest ? x[i] > x[best] : x[i] < x[best])) best = i;
  }
  *(int64_t *)out = (int64_t)best;
}

static void FN(accumulate)(size_t length, const void *in, void *out, const void *context) {
  const accumulation *how = context;
  T total = how->multiplies;
  for (size_t step = 0; step < length; step++) {
    size_t i = how->reverse ? length - 1 - step : step;
    T before = total, a = ((const T *)in)[i];
    total = (T)(how->multiplies ? WRAPS(total) * WRAPS(a) : WRAPS(total) + WRAPS(a));
    ((T *)out)[i] = how->exclusive ? before : total;
  }
}

#undef TOTAL
#undef MAGNITUDE
#undef REDUCER
