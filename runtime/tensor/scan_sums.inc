// The including file defines NAME, TARGET, VECTOR_BYTES, the element type T, and MASK, an integer as wide.
// It may define LEAST, GREATEST and ADD_SQUARE as single instructions. All but TARGET and VECTOR_BYTES
// are undefined at the end.

#ifndef LEAST
#define SELECT(condition, a, b) (vector)(((mask)(a) & (condition)) | ((mask)(b) & ~(condition)))
#define LEAST(a, b) SELECT((a) < (b), a, b)
#define GREATEST(a, b) SELECT((a) > (b), a, b)
#endif
#ifndef ADD_SQUARE
#define ADD_SQUARE(total, x) ((total) + (x) * (x))
#endif

TARGET static inline gs_sums NAME(const T *x, size_t count, T pivot) {
  typedef T vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T))));
  typedef MASK mask __attribute__((vector_size(VECTOR_BYTES)));
  enum { LANES = VECTOR_BYTES / sizeof(T), STRIDE = 4 * LANES };

  // Four vectors a turn, combined in pairs, keep the chains of dependent additions short.
  const vector zero = {0};
  vector low = zero + INFINITY, high = zero - INFINITY, sum = zero, squares[2] = {zero, zero};
  mask zeros = {0};
  size_t i = 0;
  for (; i + STRIDE <= count; i += STRIDE) {
    const vector *at = (const vector *)(x + i);
    vector a = at[0], b = at[1], c = at[2], d = at[3];
    for (size_t line = 0; line < STRIDE * sizeof(T); line += 64)
      __builtin_prefetch((const char *)at + PREFETCH_BYTES + line);
    low = LEAST(low, LEAST(LEAST(a, b), LEAST(c, d)));
    high = GREATEST(high, GREATEST(GREATEST(a, b), GREATEST(c, d)));
    zeros -= (a == zero) + (b == zero) + (c == zero) + (d == zero);
    a -= pivot, b -= pivot, c -= pivot, d -= pivot;
    sum += (a + b) + (c + d);
    squares[0] = ADD_SQUARE(ADD_SQUARE(squares[0], a), b);
    squares[1] = ADD_SQUARE(ADD_SQUARE(squares[1], c), d);
  }

  gs_sums out = {.min = INFINITY, .max = -INFINITY};
  for (size_t lane = 0; lane < LANES; lane++) {
    out.min = GS_MIN(out.min, low[lane]);
    out.max = GS_MAX(out.max, high[lane]);
    out.sum += sum[lane];
    out.squares += (double)squares[0][lane] + squares[1][lane];
    out.zeros += (uint64_t)zeros[lane];
  }
  for (; i < count; i++) {
    double offset = (double)x[i] - pivot;
    out.min = GS_MIN(out.min, x[i]);
    out.max = GS_MAX(out.max, x[i]);
    out.sum += offset;
    out.squares += offset * offset;
    out.zeros += x[i] == 0;
  }
  return out;
}

#undef NAME
#undef T
#undef MASK
#undef SELECT
#undef LEAST
#undef GREATEST
#undef ADD_SQUARE
