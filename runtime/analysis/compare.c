#include "analysis/compare.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "cause/mask.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { BLOCK = 512, FEW = 8 };

static const double CLOSE = 0.05, LOST = 0.5;

static size_t load(double block[BLOCK], const gs_tensor *tensor, size_t first) {
  size_t count = GS_MIN(BLOCK, tensor->count - first);
  gs_convert(GS_FLOAT64, block, tensor->dtype,
             (const char *)tensor->data + first * gs_dtype_size(tensor->dtype), count);
  return count;
}

double gs_magnitude_of(gs_tensor *tensor) {
  gs_summary summary = gs_tensor_summary(tensor, NULL);
  if (!gs_is_mask_level(tensor->dtype, summary.min)) return fmax(gs_summary_absmax(&summary), 0);
  double largest = 0, block[BLOCK];
  for (size_t first = 0; first < tensor->count; first += BLOCK)
    for (size_t i = 0, count = load(block, tensor, first); i < count; i++)
      if (isfinite(block[i]) && !gs_is_mask_level(tensor->dtype, block[i]))
        largest = fmax(largest, fabs(block[i]));
  return largest;
}

// ---- The largest difference

static gs_difference compare_sequences(gs_tensor *ours, gs_tensor *theirs, gs_tolerance tolerance) {
  gs_difference widest = {.agrees = true, .axis = -1, .channel = -1};
  for (size_t i = 0; ours->dtype == GS_SEQUENCE && widest.agrees && i < ours->count; i++) {
    gs_difference difference =
        gs_compare_tensors(((gs_tensor **)ours->data)[i], ((gs_tensor **)theirs->data)[i], tolerance);
    if (!difference.agrees || difference.error > widest.error) widest = difference;
  }
  return widest;
}

gs_difference gs_compare_tensors(gs_tensor *ours, gs_tensor *theirs, gs_tolerance tolerance) {
  gs_difference difference = {.axis = -1, .channel = -1};
  bool are_dense = gs_tensor_has_elements(ours) && gs_tensor_has_elements(theirs);
  if (ours->count != theirs->count || (!are_dense && ours->dtype != theirs->dtype))
    return (gs_difference){.shapes_differ = true, .error = INFINITY, .axis = -1, .channel = -1};
  if (!are_dense) return compare_sequences(ours, theirs, tolerance);
  if (ours->dtype == theirs->dtype) {
    if ((difference.agrees = !memcmp(ours->data, theirs->data, gs_tensor_bytes(ours)))) return difference;
    if (!gs_dtype_is_float(ours->dtype)) difference.error = DBL_EPSILON;  // a double may not tell them apart
  }
  double scale = gs_magnitude_of(theirs), a[BLOCK], b[BLOCK];
  if (scale == 0) scale = gs_magnitude_of(ours);
  if (scale == 0) scale = 1;
  for (size_t first = 0; first < ours->count; first += BLOCK) {
    load(a, ours, first);
    for (size_t i = 0, count = load(b, theirs, first); i < count; i++) {
      double distance = fabs(a[i] - b[i]);
      if (distance <= difference.error * scale || a[i] == b[i] || (isnan(a[i]) && isnan(b[i])) ||
          gs_is_same_mask(ours->dtype, a[i], theirs->dtype, b[i]))
        continue;
      double error = isfinite(distance) ? distance / fmax(scale, fabs(b[i])) : INFINITY;
      if (error <= difference.error) continue;
      difference.error = error;
      difference.worst = first + i;
    }
  }
  difference.agrees = difference.error <= tolerance.relative + tolerance.absolute / scale;
  return difference;
}

bool gs_may_agree(gs_tensor *ours, gs_tensor *theirs, gs_tolerance tolerance) {
  gs_summary a = gs_tensor_summary(ours, NULL), b = gs_tensor_summary(theirs, NULL);
  if (a.nan != b.nan) return false;
  if (a.neginf || b.neginf || gs_may_be_clamped_mask(a.min) || gs_may_be_clamped_mask(b.min)) return true;
  double limit =
      2 * (tolerance.relative * fmax(gs_summary_absmax(&a), gs_summary_absmax(&b)) + tolerance.absolute);
  return !(fabs(a.min - b.min) > limit || fabs(a.max - b.max) > limit || fabs(a.mean - b.mean) > limit);
}

// ---- Lost channels

typedef struct channel {
  double magnitude, distance;
  size_t nonzero, worst;
} channel;

// Rounding takes a stray small element to zero in any healthy tensor. So a loss counts only in a channel of
// several elements, or in a fair share of the channels. Gives the share that is lost.
static double lost_along(const gs_tensor *ours, const gs_tensor *theirs, size_t axis, gs_tolerance tolerance,
                         channel *channels, size_t *out_worst) {
  size_t count = (size_t)ours->shape.dims[axis],
         inner = gs_shape_span(&ours->shape, axis + 1, ours->shape.rank);
  double a[BLOCK], b[BLOCK];
  channel *c = channels;
  for (size_t first = 0, within = 0; first < ours->count; first += BLOCK) {
    load(a, ours, first);
    for (size_t i = 0, loaded = load(b, theirs, first); i < loaded; i++) {
      c->nonzero += a[i] != 0 || b[i] != 0;
      if (fabs(b[i]) > c->magnitude) c->magnitude = fabs(b[i]);
      if (fabs(a[i] - b[i]) > c->distance) c->distance = fabs(a[i] - b[i]), c->worst = first + i;
      if (++within < inner) continue;
      within = 0;
      if (++c == channels + count) c = channels;
    }
  }
  size_t lost = 0;
  const channel *worst = NULL;
  for (c = channels; c < channels + count; c++) {
    if (c->magnitude == 0) c->magnitude = c->distance;  // it is the reference that has lost it
    if (!c->nonzero || c->distance <= fmax(tolerance.relative * c->magnitude, tolerance.absolute)) continue;
    lost++;
    bool is_fuller = worst && (c->nonzero >= FEW) != (worst->nonzero >= FEW);
    if (!worst || (is_fuller ? c->nonzero >= FEW : c->magnitude > worst->magnitude)) worst = c;
  }
  if (!worst || (worst->nonzero < FEW && lost * FEW < count)) return 0;
  *out_worst = (size_t)(worst - channels);
  return (double)lost / (double)count;
}

gs_status gs_find_lost_channel(gs_difference *difference, const gs_tensor *ours, gs_tensor *theirs,
                               gs_tolerance tolerance, gs_error *err) {
  if (difference->shapes_differ || !gs_dtype_is_float(ours->dtype) ||
      (!difference->agrees && difference->error > CLOSE))
    return GS_OK;
  gs_tolerance each = {fmax(LOST, tolerance.relative),
                       tolerance.absolute + 4 * FLT_EPSILON * gs_magnitude_of(theirs), GS_UNTYPED};
  if (difference->error * gs_magnitude_of(theirs) <= each.absolute) return GS_OK;
  double most = 0;
  for (size_t axis = 0; axis < ours->shape.rank; axis++) {
    channel *channels = calloc((size_t)ours->shape.dims[axis], sizeof *channels);
    if (!channels) return gs_out_of_memory(err);
    size_t worst = 0;
    double share = lost_along(ours, theirs, axis, each, channels, &worst);
    if (share > most) {
      most = share;
      *difference = (gs_difference){.error = channels[worst].distance / channels[worst].magnitude,
                                    .worst = channels[worst].worst,
                                    .axis = (int64_t)axis,
                                    .channel = (int64_t)worst};
    }
    free(channels);
  }
  return GS_OK;
}

// ---- Similarity

typedef struct sums {
  double ours, theirs, products, differences;  // the first two and the last are of squares
  size_t count, unequal;
} sums;

// False if a NaN or an infinity appears or disappears.
static bool add_elements(const gs_tensor *ours, const gs_tensor *theirs, sums *s) {
  double a[BLOCK], b[BLOCK];
  for (size_t first = 0; first < ours->count; first += BLOCK) {
    load(a, ours, first);
    for (size_t i = 0, count = load(b, theirs, first); i < count; i++) {
      bool is_equal = a[i] == b[i] || (isnan(a[i]) && isnan(b[i]));
      s->unequal += !is_equal;
      if (is_equal ? !isfinite(b[i]) || gs_is_mask_level(theirs->dtype, b[i])
                   : gs_is_same_mask(ours->dtype, a[i], theirs->dtype, b[i]) ||
                         (gs_is_mask_level(ours->dtype, a[i]) && gs_is_mask_level(theirs->dtype, b[i]) &&
                          fabs(a[i] - b[i]) < CLOSE * -b[i]))
        continue;
      if (!isfinite(a[i] - b[i])) return false;
      s->ours += a[i] * a[i];
      s->theirs += b[i] * b[i];
      s->products += a[i] * b[i];
      s->differences += (a[i] - b[i]) * (a[i] - b[i]);
    }
  }
  s->count += ours->count;
  return true;
}

gs_similarity gs_similarity_of(gs_tensor *ours, gs_tensor *theirs) {
  gs_members a = gs_tensor_members(&ours), b = gs_tensor_members(&theirs);
  sums s = {0};
  if (a.count != b.count) return GS_UNRELATED;
  for (size_t i = 0; i < a.count; i++)
    if (a.items[i]->count != b.items[i]->count || !add_elements(a.items[i], b.items[i], &s))
      return GS_UNRELATED;
  if (!s.differences) return GS_IDENTICAL;
  double cosine = s.ours && s.theirs ? s.products / sqrt(s.ours) / sqrt(s.theirs) : 0;
  return (gs_similarity){fmin(cosine, 1), !gs_dtype_is_float(b.items[0]->dtype)
                                              ? (double)s.unequal / (double)s.count
                                          : s.theirs ? sqrt(s.differences / s.theirs)
                                                     : 1};
}

gs_pb_similarity *gs_similarity_encode(gs_similarity similarity, gs_arena *arena) {
  gs_pb_similarity message =
      GS_PB(similarity, .cosine = similarity.cosine, .rms_error = similarity.rms_error);
  return gs_arena_copy(arena, &message, 1, sizeof message);
}
