#include "analysis/diff/measure.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cause/mask.h"
#include "ops/op.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { BLOCK = 512, LONG_SUM = 1 << 14, FEW = 8 };

static const double QUANTISED = 0.05, LOST = 0.5;

// ---- Tolerances

static double default_tolerance(gs_dtype dtype) {
  if (dtype == GS_UNTYPED) return 0;
  if (dtype == GS_FLOAT64) return 1e-10;
  if (dtype == GS_FLOAT16) return 0.01;
  if (dtype == GS_BFLOAT16) return 0.05;
  if (gs_dtype_in(dtype, GS_TINY_FLOATS)) return fmin(2 * gs_dtype_table[dtype].epsilon, 0.5);
  unsigned bits = gs_dtype_table[dtype].bits;
  return bits >= 32 ? 2e-5 : bits == 16 ? 1e-3 : bits == 8 ? QUANTISED : 1.0 / bits;
}

gs_dtype gs_coarser(gs_dtype a, gs_dtype b) { return default_tolerance(b) > default_tolerance(a) ? b : a; }

gs_tolerance gs_tolerance_for(const gs_diff_options *options, gs_dtype coarsest, double noise) {
  double set = options->tolerances[coarsest] ? options->tolerances[coarsest]
               : coarsest                    ? options->tolerance
                                             : 0;
  return set ? (gs_tolerance){set, 0, GS_UNTYPED}
             : (gs_tolerance){default_tolerance(coarsest), noise, coarsest};
}

gs_status gs_diff_set_tolerance(gs_diff_options *options, const char *text, gs_error *err) {
  const char *equals = strchr(text, '='), *digits = equals ? equals + 1 : text;
  char type[32] = "", *end;
  if (equals) snprintf(type, sizeof type, "%.*s", (int)GS_MIN(equals - text, 31), text);
  gs_dtype dtype = gs_dtype_from_name(type);
  if (equals && !dtype) return gs_fail(err, GS_INVALID_ARGUMENT, "'%s' is not a type, such as float16", type);
  double tolerance = strtod(digits, &end);
  bool has_digits = end != digits;
  if (*end == '%') tolerance /= 100, end++;
  if (!has_digits || *end || !(tolerance >= 0) || isinf(tolerance))
    return gs_fail(err, GS_INVALID_ARGUMENT, "a tolerance is like 1e-3, 1%% or float16=2%%, not '%s'", text);
  *(equals ? &options->tolerances[dtype] : &options->tolerance) = fmax(tolerance, DBL_MIN);
  return GS_OK;
}

// ---- Rounding

static size_t load(double block[BLOCK], const gs_tensor *tensor, size_t first) {
  size_t count = GS_MIN(BLOCK, tensor->count - first);
  gs_convert(GS_FLOAT64, block, tensor->dtype,
             (const char *)tensor->data + first * gs_dtype_size(tensor->dtype), count);
  return count;
}

// Masks are left out, or nothing beside them could be seen to differ.
static double magnitude_of(gs_tensor *tensor) {
  gs_summary summary = gs_tensor_summary(tensor, NULL);
  if (!gs_is_mask_level(tensor->dtype, summary.min)) return fmax(gs_summary_absmax(&summary), 0);
  double largest = 0, block[BLOCK];
  for (size_t first = 0; first < tensor->count; first += BLOCK)
    for (size_t i = 0, count = load(block, tensor, first); i < count; i++)
      if (isfinite(block[i]) && !gs_is_mask_level(tensor->dtype, block[i]))
        largest = fmax(largest, fabs(block[i]));
  return largest;
}

gs_rounding_estimate gs_rounding_of(gs_tensor *tensor) {
  if (tensor->dtype == GS_SEQUENCE && tensor->count) return gs_rounding_of(*(gs_tensor **)tensor->data);
  if (!gs_tensor_has_elements(tensor)) return (gs_rounding_estimate){0};
  gs_summary summary = gs_tensor_summary(tensor, NULL);
  const gs_shape *shape = &tensor->shape;
  double magnitude = magnitude_of(tensor);
  return (gs_rounding_estimate){.coarsest = gs_dtype_is_float(tensor->dtype) ? tensor->dtype : GS_UNTYPED,
                                .dtype = tensor->dtype,
                                .magnitude = magnitude,
                                .rms = fmin(gs_summary_rms(&summary), magnitude),
                                .count = tensor->count,
                                .first_dim = shape->rank ? (size_t)shape->dims[0] : 1,
                                .last_dim = shape->rank ? (size_t)shape->dims[shape->rank - 1] : 1};
}

// Rounding errors add up like a random walk, but in a very long sum they lean one way.
static double noise_of_sum(const gs_node *node, const gs_rounding_estimate *roundings,
                           const gs_rounding_estimate *result) {
  const gs_rounding_estimate *a = &roundings[node->inputs.items[0]];
  double terms, term = a->rms;
  if ((gs_node_has_any(node, GS_SUMS_PRODUCTS) || gs_node_is(node, "Einsum")) && node->inputs.count > 1) {
    const gs_rounding_estimate *b = &roundings[node->inputs.items[1]];
    terms = gs_node_is(node, "Conv ConvTranspose") ? (double)b->count / (double)GS_MAX(b->first_dim, 1)
            : gs_attribute_int(node, "transA", 0)  ? (double)a->first_dim
                                                   : (double)a->last_dim;
    term *= b->rms;
  } else if (gs_node_is(node, "CumSum")) {
    terms = (double)GS_MAX(a->first_dim, a->last_dim);
  } else if (gs_node_has_any(node, GS_ADDS_ELEMENTS)) {
    terms = (double)a->count / (double)GS_MAX(result->count, 1);
    if (gs_node_has_any(node, GS_AVERAGES)) term /= fmax(terms, 1);
  } else {
    return 0;
  }
  return (result->dtype == GS_FLOAT64 ? DBL_EPSILON : FLT_EPSILON) *
         (4 * terms * term + (terms > LONG_SUM ? terms / 8 : sqrt(terms)) * result->magnitude);
}

gs_rounding_estimate gs_rounding_after(const gs_node *node, const gs_rounding_estimate *roundings,
                                       gs_tensor *output, bool forgets) {
  gs_rounding_estimate rounding = gs_rounding_of(output);
  bool quantises = gs_node_has_any(node, GS_QUANTISED);
  if (!node->inputs.count || (!rounding.coarsest && !quantises)) return rounding;
  const gs_op *op = gs_op_find(node);
  bool adds = gs_node_has_any(node, GS_ADDS_OPERANDS);
  bool keeps_units =
      adds || gs_node_is(node, "Cast Relu") || (op && op->flags & (GS_OP_COPIES | GS_OP_PERMUTES));
  double own = node->inputs.items[0] == GS_NONE ? 0 : noise_of_sum(node, roundings, &rounding), inherited = 0;
  forgets &= own > 0;
  if (quantises) rounding.coarsest = gs_coarser(rounding.coarsest, rounding.dtype);
  GS_EACH (id, node->inputs) {
    if (*id == GS_NONE) continue;
    const gs_rounding_estimate *input = &roundings[*id];
    rounding.coarsest = gs_coarser(rounding.coarsest, input->coarsest);
    if (quantises) rounding.coarsest = gs_coarser(rounding.coarsest, input->dtype);
    if (adds) own += gs_dtype_table[rounding.dtype].epsilon * input->magnitude;
    if (keeps_units)
      inherited = fmax(inherited, input->noise);
    else if (input->magnitude > 0)
      inherited = fmax(inherited, fmin(input->noise / input->magnitude, QUANTISED) * rounding.magnitude);
  }
  rounding.noise = forgets ? own : hypot(own, inherited);
  return rounding;
}

// ---- Differences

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
  double scale = magnitude_of(theirs), a[BLOCK], b[BLOCK];
  if (scale == 0) scale = magnitude_of(ours);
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
      (!difference->agrees && difference->error > QUANTISED))
    return GS_OK;
  gs_tolerance each = {fmax(LOST, tolerance.relative),
                       tolerance.absolute + 4 * FLT_EPSILON * magnitude_of(theirs), GS_UNTYPED};
  if (difference->error * magnitude_of(theirs) <= each.absolute) return GS_OK;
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
