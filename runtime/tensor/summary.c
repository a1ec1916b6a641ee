// Each block is summed in the hope that it is finite and well-conditioned. If it turns out not to be, it
// is done again with care while it is still in the cache, so memory is read once either way.
#include "tensor/summary.h"

#include <math.h>

#include "tensor/convert.h"
#include "tensor/scan.h"

enum {
  BLOCK = GS_SCAN_BLOCK,
  SMALLEST_FLOAT_BLOCK = 1024,  // below this, float64 sums cost little
  SMALLEST_TILE = 8 * BLOCK,
  MOST_TILES = 64,
};

enum { KNOWN_FINITE = 1, SUMMARY_CLAIMED = 2, SUMMARY_READY = 4 };

// The wider exponent of long double holds the squares of any float64.
typedef struct tally {
  uint64_t finite, nan, posinf, neginf, zeros;
  double min, max;
  long double mean, deviations;  // the sum of squared distances from the mean
} tally;

static const tally nothing = {.min = INFINITY, .max = -INFINITY};

// Chan, Golub and LeVeque's pairwise update.
static void merge(tally *a, const tally *b) {
  if (b->finite) {
    long double share = (long double)b->finite / (long double)(a->finite + b->finite),
                gap = b->mean - a->mean;
    a->deviations += b->deviations + gap * gap * share * (long double)a->finite;
    a->mean += gap * share;
    a->min = GS_MIN(a->min, b->min);
    a->max = GS_MAX(a->max, b->max);
  }
  a->finite += b->finite;
  a->nan += b->nan;
  a->posinf += b->posinf;
  a->neginf += b->neginf;
  a->zeros += b->zeros;
}

static tally tally_of_sums(const gs_sums *sums, size_t count, double pivot) {
  tally out = {.finite = count, .zeros = sums->zeros, .min = sums->min, .max = sums->max, .mean = sums->min};
  if (sums->min == sums->max) return out;
  double offset = sums->sum / (double)count;
  out.mean = pivot + offset;
  out.deviations = GS_MAX(sums->squares - sums->sum * offset, 0);
  return out;
}

// False if the deviations are the small difference of two large sums.
static bool well_conditioned(const gs_sums *sums, const tally *result) {
  return sums->min == sums->max || result->deviations * 16 >= sums->squares;
}

// False if squares have overflowed, or may have vanished, or an element is not finite.
static bool in_range(const gs_sums *sums, double smallest) {
  double absmax = GS_MAX(-sums->min, sums->max);
  return isfinite(sums->squares) && (absmax >= smallest || absmax == 0);
}

// For finite float64 elements whose squares do not fit.
static tally tally_extremes(const double *x, size_t count, const gs_sums *sums) {
  tally out = {.finite = count, .zeros = sums->zeros, .min = sums->min, .max = sums->max};
  for (size_t i = 0; i < count; i++) out.mean += x[i];
  out.mean /= (long double)count;
  for (size_t i = 0; i < count; i++) out.deviations += (x[i] - out.mean) * (x[i] - out.mean);
  return out;
}

static tally tally_finite_doubles(const double *x, size_t count, gs_sums sums) {
  if (!in_range(&sums, 1e-130)) return tally_extremes(x, count, &sums);
  tally out = tally_of_sums(&sums, count, 0);
  if (well_conditioned(&sums, &out)) return out;
  sums = gs_scan_doubles(x, count, (double)out.mean);
  return tally_of_sums(&sums, count, (double)out.mean);
}

static tally tally_as_doubles(gs_dtype dtype, const void *data, size_t count) {
  double block[BLOCK];
  const double *x = data;
  if (dtype != GS_FLOAT64) {
    gs_convert(GS_FLOAT64, block, dtype, data, count);
    x = block;
  }
  gs_sums sums = gs_scan_doubles(x, count, 0);
  if (isfinite(sums.squares)) return tally_finite_doubles(x, count, sums);

  size_t finite = 0, posinf = 0, neginf = 0;
  for (size_t i = 0; i < count; i++) {
    double element = block[finite] = x[i];
    finite += isfinite(element) != 0;
    posinf += element == INFINITY;
    neginf += element == -INFINITY;
  }
  tally out = finite ? tally_finite_doubles(block, finite, gs_scan_doubles(block, finite, 0)) : nothing;
  out.nan = count - finite - posinf - neginf;
  out.posinf = posinf;
  out.neginf = neginf;
  return out;
}

static tally tally_block(gs_dtype dtype, const void *data, size_t count) {
  if (count >= SMALLEST_FLOAT_BLOCK && (dtype == GS_FLOAT32 || gs_dtype_size(dtype) <= 2)) {
    gs_sums sums = gs_scan_floats(dtype, data, count);
    if (in_range(&sums, 1e-15)) {
      tally out = tally_of_sums(&sums, count, 0);
      if (well_conditioned(&sums, &out)) return out;
    }
  }
  return tally_as_doubles(dtype, data, count);
}

typedef struct pass {
  gs_dtype dtype;
  const char *data;
  size_t count, tile_size, tiles;
  tally *tallies;
  atomic_bool nonfinite;
} pass;

static void plan_pass(pass *p) {
  size_t blocks = (p->count + BLOCK - 1) / BLOCK;
  p->tile_size = GS_MAX((blocks + MOST_TILES - 1) / MOST_TILES * BLOCK, SMALLEST_TILE);
  p->tiles = (p->count + p->tile_size - 1) / p->tile_size;
}

static void tally_tile(void *context, size_t tile) {
  pass *p = context;
  tally total = nothing;
  size_t end = GS_MIN((tile + 1) * p->tile_size, p->count);
  for (size_t start = tile * p->tile_size; start < end; start += BLOCK) {
    tally block =
        tally_block(p->dtype, p->data + start * gs_dtype_size(p->dtype), GS_MIN(end - start, BLOCK));
    merge(&total, &block);
  }
  p->tallies[tile] = total;
}

static gs_summary summary_of(const tally *t) {
  gs_summary out = {
      t->finite + t->nan + t->posinf + t->neginf, t->nan, t->posinf, t->neginf, t->zeros, NAN, NAN, NAN, NAN};
  if (!t->finite) return out;
  out.min = t->min;
  out.max = t->max;
  out.mean = (double)t->mean;
  out.std = (double)sqrtl(t->deviations / (long double)t->finite);
  return out;
}

gs_summary gs_summarise(gs_dtype dtype, const void *data, size_t count, gs_pool *pool) {
  tally tallies[MOST_TILES], total = nothing;
  pass p = {.dtype = dtype, .data = data, .count = count, .tallies = tallies};
  plan_pass(&p);
  gs_pool_for(pool, p.tiles, tally_tile, &p);
  for (size_t tile = 0; tile < p.tiles; tile++) merge(&total, &tallies[tile]);
  return summary_of(&total);
}

gs_summary gs_summary_merge(const gs_summary *a, const gs_summary *b) {
  tally total = nothing;
  const gs_summary *parts[] = {a, b};
  for (size_t i = 0; i < GS_COUNT(parts); i++) {
    const gs_summary *s = parts[i];
    uint64_t finite = s->count - gs_summary_nonfinite(s);
    merge(&total, &(tally){finite, s->nan, s->posinf, s->neginf, s->zeros, s->min, s->max, s->mean,
                           (long double)s->std * s->std * (long double)finite});
  }
  return summary_of(&total);
}

double gs_summary_absmax(const gs_summary *summary) { return fmax(fabs(summary->min), fabs(summary->max)); }
double gs_summary_rms(const gs_summary *summary) { return hypot(summary->mean, summary->std); }

static gs_tensor *holder_of(gs_tensor *tensor) { return tensor->base ? tensor->base : tensor; }

// Two threads may compute one summary at once. The first to finish keeps it.
static void keep_summary(gs_tensor *holder, const gs_summary *summary) {
  if (atomic_fetch_or(&holder->known, SUMMARY_CLAIMED) & SUMMARY_CLAIMED) return;
  holder->summary = *summary;
  atomic_fetch_or(&holder->known, SUMMARY_READY | (gs_summary_nonfinite(summary) ? 0 : KNOWN_FINITE));
}

gs_status gs_tensor_of_summary(gs_dtype dtype, const gs_shape *shape, const gs_summary *summary,
                               gs_tensor **out_tensor, gs_error *err) {
  GS_TRY(gs_tensor_wrap(dtype, shape, "", NULL, NULL, out_tensor, err));
  (*out_tensor)->is_summary_only = true;
  keep_summary(*out_tensor, summary);
  return GS_OK;
}

gs_summary gs_tensor_summary(gs_tensor *tensor, gs_pool *pool) {
  gs_tensor *holder = holder_of(tensor);
  if (atomic_load(&holder->known) & SUMMARY_READY) return holder->summary;
  gs_summary summary = summary_of(&nothing);
  if (gs_tensor_has_elements(tensor))
    summary = gs_summarise(tensor->dtype, tensor->data, tensor->count, pool);
  for (size_t i = 0; tensor->dtype == GS_SEQUENCE && i < tensor->count; i++) {
    gs_summary member = gs_tensor_summary(((gs_tensor **)tensor->data)[i], pool);
    summary = gs_summary_merge(&summary, &member);
  }
  keep_summary(holder, &summary);
  return summary;
}

static void scan_tile(void *context, size_t tile) {
  pass *p = context;
  // The end of a tensor was written last, and so is the likeliest to be in the cache.
  size_t start = (p->tiles - 1 - tile) * p->tile_size;
  if (!gs_scan_is_finite(p->dtype, p->data + start * gs_dtype_size(p->dtype),
                         GS_MIN(p->count - start, p->tile_size)))
    atomic_store(&p->nonfinite, true);
}

static bool known_finite(gs_tensor *tensor) {
  return (!gs_dtype_is_float(tensor->dtype) && tensor->dtype != GS_SEQUENCE) ||
         atomic_load(&holder_of(tensor)->known) & KNOWN_FINITE;
}

bool gs_tensor_is_finite(gs_tensor *tensor, gs_pool *pool) {
  if (known_finite(tensor)) return true;
  if (tensor->dtype == GS_SEQUENCE || atomic_load(&holder_of(tensor)->known) & SUMMARY_READY) {
    gs_summary summary = gs_tensor_summary(tensor, pool);
    return !gs_summary_nonfinite(&summary);
  }
  pass p = {.dtype = tensor->dtype, .data = tensor->data, .count = tensor->count};
  plan_pass(&p);
  gs_pool_for(pool, p.tiles, scan_tile, &p);
  if (atomic_load(&p.nonfinite)) return false;
  atomic_fetch_or(&holder_of(tensor)->known, KNOWN_FINITE);
  return true;
}

void gs_tensor_mark_finite(gs_tensor *tensor) { atomic_fetch_or(&holder_of(tensor)->known, KNOWN_FINITE); }

void gs_tensor_inherit_finiteness(gs_tensor *tensor, gs_tensor *const *sources, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (sources[i] && !known_finite(sources[i])) return;
  if (count && !known_finite(tensor)) atomic_fetch_or(&holder_of(tensor)->known, KNOWN_FINITE);
}

void gs_tensor_inherit_summary(gs_tensor *tensor, gs_tensor *source) {
  gs_tensor *from = holder_of(source), *to = holder_of(tensor);
  if (from != to && atomic_load(&from->known) & SUMMARY_READY) keep_summary(to, &from->summary);
}
