// The portable matrix product, for each_type.inc.

// Adds to `rows` by `columns` elements of c. Each gets its terms in the order of k, however the work is cut.
TUNED static void FN(multiply)(size_t rows, size_t columns, size_t k, size_t n, const void *left,
                               const void *right, void *out) {
  const T *a = left, *b = right;
  for (size_t first = 0; first < k; first += DEPTH_BLOCK) {
    size_t end = GS_MIN(first + DEPTH_BLOCK, k);
    for (size_t row = 0; row < rows; row++) {
      T *restrict c = (T *)out + row * n;
      const T *x = a + row * k;
      size_t i = first;
      for (; i + 4 <= end; i += 4) {
        const T x0 = x[i], x1 = x[i + 1], x2 = x[i + 2], x3 = x[i + 3], *w = b + i * n;
        for (size_t j = 0; j < columns; j++)
          c[j] = (T)(WRAPS(c[j]) + WRAPS(x0) * WRAPS(w[j]) + WRAPS(x1) * WRAPS(w[n + j]) +
                     WRAPS(x2) * WRAPS(w[2 * n + j]) + WRAPS(x3) * WRAPS(w[3 * n + j]));
      }
      for (; i < end; i++)
        for (size_t j = 0; j < columns; j++) c[j] = (T)(WRAPS(c[j]) + WRAPS(x[i]) * WRAPS(b[i * n + j]));
    }
  }
}
