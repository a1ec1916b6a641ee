// Pools over whole planes, for each_type.inc.

// Inlined with a constant step, the loop vectorises.
static inline void FN(pool_stretch)(bool takes_max, T *restrict y, const T *x, size_t step, size_t count) {
  if (takes_max)
    for (size_t i = 0; i < count; i++) y[i] = y[i] > x[i * step] || isnan(y[i]) ? y[i] : x[i * step];
  else
    for (size_t i = 0; i < count; i++) y[i] += x[i * step];
}

TUNED static void FN(pool_planes)(void *context, size_t first, size_t end) {
  const pooling *job = context;
  const gs_walk *walk = &job->walk;
  for (size_t plane = first; plane < end; plane++) {
    const T *x = (const T *)job->from + plane * walk->pixels;
    T *y = (T *)job->to + plane * walk->positions;
    for (size_t i = 0; i < walk->positions; i++) y[i] = job->takes_max ? LOWEST : 0;
    GS_EACH (s, *walk) {
      if (walk->step == 1)
        FN(pool_stretch)(job->takes_max, y + s->position, x + s->pixel, 1, s->count);
      else if (walk->step == 2)
        FN(pool_stretch)(job->takes_max, y + s->position, x + s->pixel, 2, s->count);
      else
        FN(pool_stretch)(job->takes_max, y + s->position, x + s->pixel, walk->step, s->count);
    }
  }
}
