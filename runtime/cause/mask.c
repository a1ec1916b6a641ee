#include "cause/mask.h"

#include <math.h>

#include "tensor/summary.h"

static const double NEARLY = 0.99;  // a mask that has had a score added to it is still nearly at the extreme

static double highest(gs_dtype dtype) { return gs_dtype_table[dtype].highest; }

static bool is_exactly_extreme(gs_dtype dtype, double magnitude) {
  return magnitude == highest(dtype) || magnitude == highest(GS_FLOAT16) ||
         (magnitude >= highest(GS_BFLOAT16) && magnitude <= highest(GS_FLOAT32));
}

bool gs_is_extreme(gs_dtype dtype, double number) {
  return gs_dtype_is_float(dtype) &&
         (fabs(number) >= NEARLY * highest(dtype) || is_exactly_extreme(dtype, fabs(number)));
}

static bool is_lowest(gs_dtype dtype, double number) {
  return gs_dtype_in(dtype, GS_FLOATS) && number <= NEARLY * -highest(dtype);
}

bool gs_is_mask_level(gs_dtype dtype, double number) {
  return number <= NEARLY * -1e9 || is_lowest(dtype, number);
}

bool gs_may_be_clamped_mask(double number) { return number <= NEARLY * -1e4; }

bool gs_is_same_mask(gs_dtype dtype, double number, gs_dtype original_dtype, double original) {
  if (!gs_may_be_clamped_mask(number) || !gs_may_be_clamped_mask(original)) return false;
  return is_lowest(original_dtype, original) ||
         (is_lowest(dtype, number) &&
          (gs_is_mask_level(original_dtype, original) || (isfinite(number) && dtype != GS_FLOAT16)));
}

static uint64_t infinities(const gs_summary *s) { return s->posinf + s->neginf; }

// Masks have two values, or are infinite in many places.
bool gs_source_is_mask(gs_provenance provenance, const gs_summary *s) {
  uint64_t infinite = infinities(s);
  if (s->nan) return false;
  switch (provenance) {
  case GS_FROM_BUFFER: return true;  // such as a running minimum
  case GS_FROM_PARAMETER:
  case GS_FROM_CONSTANT:
    return infinite == s->count || (infinite > 1 && 8 * infinite >= s->count) ||
           (s->min == s->max && (!s->posinf || s->zeros));
  default: return !s->posinf && s->zeros && s->zeros + infinite == s->count;
  }
}

bool gs_is_masked_bias(const gs_shape *shape, const gs_summary *s) {
  return shape->rank == 1 && !s->nan && !s->posinf;
}

// ---- Results

static double largest(const gs_fact *fact) { return fmax(gs_summary_absmax(&fact->summary), 0); }

// It holds a type's very lowest number, or nothing but zeros and one extreme.
static bool is_finite_mask(const gs_fact *fact) {
  const gs_summary *s = &fact->summary;
  if (!gs_is_extreme(fact->dtype, largest(fact))) return false;
  double finite = (double)(s->count - gs_summary_nonfinite(s)), share = 1 - (double)s->zeros / finite;
  return (s->min < 0 && is_exactly_extreme(fact->dtype, -s->min) &&
          !gs_is_extreme(fact->dtype, fmax(s->max, 0))) ||
         fabs(fabs(s->mean) / largest(fact) - share) < 1e-6 * share;
}

// Whether a sum or a cast can have overflowed only where it met a finite mask.
static bool overflows_only_at_masks(const gs_fact *result, const gs_fact *operands, size_t count) {
  bool has_mask = false;
  for (const gs_fact *operand = operands; operand < operands + count; operand++) {
    if (is_finite_mask(operand))
      has_mask = true;
    else if (largest(operand) > (1 - NEARLY) * highest(result->dtype))
      return false;
  }
  return has_mask;
}

// A bound on what the finite elements can give; NaN if there is none.
static double largest_result(const gs_traits *traits, const gs_fact *operands, size_t count) {
  double sum = 0, product = 1, terms = 0;
  for (const gs_fact *operand = operands; operand < operands + count; operand++) {
    bool is_divisor = traits->pole.is_last_operand && operand == operands + count - 1;
    double least = fmax(operand->summary.min, -operand->summary.max);  // not above 0 if its signs are mixed
    sum += largest(operand);
    product *= !is_divisor ? fmax(largest(operand), 1) : least > 0 ? fmax(1 / least, 1) : NAN;
    terms = fmax(terms, (double)operand->summary.count);
  }
  if (traits->flags & (GS_APPLIES_MASKS | GS_NORMALISES_ROWS)) return 2 * sum;
  if (traits->flags & GS_SUMS_PRODUCTS) return terms * product;
  if (traits->flags & GS_ZERO_FROM_ANY || traits->pole.is_last_operand)
    return traits->flags & GS_ELEMENTWISE ? product : NAN;
  return traits->flags & GS_KEEPS_SIGN && !(traits->flags & GS_ELEMENTWISE) && !traits->pole.words.why
             ? terms * sum
             : NAN;
}

gs_infinities gs_judge_infinities(const gs_traits *traits, const gs_fact *result, const gs_fact *operands,
                                  size_t count) {
  const gs_summary *out = &result->summary;
  if (!infinities(out) || traits->flags & GS_SELECTS) return GS_INFINITIES_CARRIED;
  if (traits->flags & GS_APPLIES_MASKS && overflows_only_at_masks(result, operands, count))
    return GS_INFINITIES_CARRIED;

  // An element that is broadcast reaches the same number of results as every other.
  uint64_t positive = 0, negative = 0, reached = 0, bearers = 0;
  bool is_counted = traits->flags & (GS_ELEMENTWISE | GS_SUMS_PRODUCTS | GS_NORMALISES_ROWS), is_kept = true;
  for (const gs_fact *operand = operands; operand < operands + count; operand++) {
    const gs_summary *in = &operand->summary;
    if (!gs_summary_nonfinite(in)) continue;
    positive += in->posinf, negative += in->neginf, bearers++;
    reached += gs_summary_nonfinite(in) * (out->count / in->count);
    bool is_bias = traits->flags & GS_SUMS_PRODUCTS && count == 3 &&
                   operand == operands + (traits->flags & GS_BIAS_FIRST ? 0 : 2);
    is_counted &= !(out->count % in->count) && (is_bias || !(traits->flags & GS_SUMS_PRODUCTS));
    is_kept &=
        traits->flags & GS_KEEPS_INFINITY || is_bias || (traits->pole.is_last_operand && operand == operands);
  }
  if (!positive && !negative) return GS_INFINITIES_NEW;
  if (traits->flags & GS_KEEPS_SIGN && ((out->posinf && !positive) || (out->neginf && !negative)))
    return GS_INFINITIES_NEW;
  if (is_counted && infinities(out) > reached) return GS_INFINITIES_NEW;
  if (is_counted && is_kept && bearers == 1 && gs_summary_nonfinite(out) == reached)
    return GS_INFINITIES_CARRIED;
  return largest_result(traits, operands, count) < highest(result->dtype) ? GS_INFINITIES_CARRIED
                                                                          : GS_INFINITIES_UNSURE;
}

bool gs_result_is_mask(const gs_fact *result, const gs_derivation *d) {
  if (!isinf(result->number)) return false;
  if (result->is_mask) return true;
  bool has_infinity = false;
  GS_EACH (operand, d->operands) has_infinity |= isinf(operand->number) != 0;
  if (d->certainty == GS_EXACT && gs_derivation_has_elements(d)) return has_infinity;
  if (d->is_copy) return has_infinity;
  return d->tensors.count && gs_judge_infinities(gs_derivation_traits(d), result, d->tensors.items,
                                                 d->tensors.count) == GS_INFINITIES_CARRIED;
}
