// The including file defines NAME, TARGET, VECTOR_BYTES, the element type T, and MASK, an integer as wide.
// It may define LEAST, GREATEST and ADD_SQUARE as single instructions; and, for elements that are stored in
// another type, STORED, with LOAD for a vector of them and WIDEN for one. All but TARGET and VECTOR_BYTES
// are undefined at the end.

#ifndef LEAST
#define SELECT(condition, a, b) (vector)(((mask)(a) & (condition)) | ((mask)(b) & ~(condition)))
#define LEAST(a, b) SELECT((a) < (b), a, b)
#define GREATEST(a, b) SELECT((a) > (b), a, b)
#endif
#ifndef STORED
#define STORED T
#define LOAD(at) (*(const vector *)(at))
#define WIDEN(element) (element)
#endif
#ifndef ADD_SQUARE
#define ADD_SQUARE(total, x) ((total) + (x) * (x))
#endif

TARGET static inline gs_sums NAME(const STORED *x, size_t count, T pivot) {
  typedef T vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T))));
  typedef MASK mask __attribute__((vector_size(VECTOR_BYTES)));
  enum { LANES = VECTOR_BYTES / sizeof(T), STRIDE = 4 * LANES };

  // Four vectors a turn, combined in pairs, keep the chains of dependent additions short.
  const vector zero = {0};
  vector low = zero + INFINITY, high = zero - INFINITY, sum = zero, squares[2] = {zero, zero};
  mask zeros = {0};
  size_t i = 0;
  for (; i + STRIDE <= count; i += STRIDE) {
    const STORED *at = x + i;
    vector a = LOAD(at), b = LOAD(at + LANES), c = LOAD(at + STRIDE / 2), d = LOAD(at + STRIDE - LANES);
    for (size_t line = 0; line < STRIDE * sizeof *x; line += 64)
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
    double element = WIDEN(x[i]), offset = element - pivot;
    out.min = GS_MIN(out.min, element);
    out.max = GS_MAX(out.max, element);
    out.sum += offset;
    out.squares += offset * offset;
    out.zeros += element == 0;
  }
  return out;
}

#undef NAME
#undef T
#undef MASK
#undef STORED
#undef LOAD
#undef WIDEN
#undef SELECT
#undef LEAST
#undef GREATEST
#undef ADD_SQUARE
