#include "analysis/diff/rounding.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ops/op.h"
#include "tensor/summary.h"

enum { LONG_SUM = 1 << 14, END_OF_TAIL = 20 };

static const double QUANTISED = 0.05;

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

gs_rounding_estimate gs_rounding_of(gs_tensor *tensor) {
  if (tensor->dtype == GS_SEQUENCE && tensor->count) return gs_rounding_of(*(gs_tensor **)tensor->data);
  if (!gs_tensor_has_elements(tensor)) return (gs_rounding_estimate){0};
  gs_summary summary = gs_tensor_summary(tensor, NULL);
  const gs_shape *shape = &tensor->shape;
  double magnitude = gs_magnitude_of(tensor);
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
    // The mean of a quantised tensor may be near zero, and is no more exact for that.
    if (gs_node_has_any(node, GS_AVERAGES) && gs_dtype_in(a->coarsest, GS_INTEGERS | GS_TINY_INTEGERS))
      return QUANTISED * a->rms;
    if (gs_node_has_any(node, GS_AVERAGES)) term /= fmax(terms, 1);
  } else {
    return 0;
  }
  return (result->dtype == GS_FLOAT64 ? DBL_EPSILON : FLT_EPSILON) *
         (4 * terms * term + (terms > LONG_SUM ? terms / 8 : sqrt(terms)) * result->magnitude);
}

// Kernels take such a function as a difference from 1, which a gate such as Gelu multiplies by its operand.
static double noise_of_tail(const gs_node *node, const gs_rounding_estimate *operand, gs_dtype dtype) {
  if (!gs_node_has_any(node, GS_INEXACT_TAIL)) return 0;
  double factor =
      gs_node_has_any(node, GS_GIVES_PROBABILITY) ? 1 : fmin(fmax(operand->magnitude, 1), END_OF_TAIL);
  return 2 * (dtype == GS_FLOAT64 ? DBL_EPSILON : FLT_EPSILON) * factor;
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
  // Weights in blocks are packed into bytes.
  if (quantises && gs_attribute_int(node, "block_size", 0) && *node->domain &&
      gs_attribute_int(node, "bits", 4) <= 4)
    rounding.coarsest = gs_coarser(rounding.coarsest, GS_UINT4);
  GS_EACH (id, node->inputs) {
    if (*id == GS_NONE) continue;
    const gs_rounding_estimate *input = &roundings[*id];
    rounding.coarsest = gs_coarser(rounding.coarsest, input->coarsest);
    if (quantises) rounding.coarsest = gs_coarser(rounding.coarsest, input->dtype);
    if (adds) own += gs_dtype_table[rounding.dtype].epsilon * input->magnitude;
    // A gate passes on the whole of a tail's error.
    double most = input->is_tail && gs_node_has_any(node, GS_ZERO_FROM_ANY) ? INFINITY : QUANTISED;
    double passed = keeps_units || !input->noise ? input->noise
                    : input->magnitude > 0 ? fmin(input->noise / input->magnitude, most) * rounding.magnitude
                                           : 0;
    if (passed > inherited) inherited = passed, rounding.is_tail = input->is_tail;
  }
  rounding.noise = forgets ? own : hypot(own, inherited);
  rounding.is_tail &= !forgets && inherited > own;
  double tail = node->inputs.items[0] == GS_NONE
                    ? 0
                    : noise_of_tail(node, &roundings[node->inputs.items[0]], rounding.dtype);
  if (tail > rounding.noise) rounding.noise = tail, rounding.is_tail = true;
  return rounding;
}
