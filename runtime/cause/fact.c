#include "cause/fact.h"

#include <math.h>

#include "tensor/convert.h"

gs_fact gs_fact_of_summary(const gs_value *value, gs_dtype dtype, const gs_shape *shape,
                           const gs_summary *s) {
  double worst = s->nan             ? NAN
                 : s->posinf        ? INFINITY
                 : s->neginf        ? -INFINITY
                 : -s->min > s->max ? s->min
                                    : s->max;
  return (gs_fact){.value = value,
                   .name = value ? value->name : "",
                   .dtype = dtype,
                   .shape = *shape,
                   .summary = *s,
                   .offset = GS_WHOLE_TENSOR,
                   .number = worst};
}

gs_fact gs_fact_of_literal(double number) {
  double finite = isfinite(number) ? number : NAN;
  gs_summary summary = {
      1, isnan(number) != 0, number == INFINITY, number == -INFINITY, number == 0, finite, finite, finite, 0};
  gs_fact fact = gs_fact_of_summary(NULL, GS_FLOAT64, GS_SCALAR, &summary);
  fact.offset = 0;
  fact.is_mask = isinf(number);
  return fact;
}

bool gs_fact_holds(const gs_fact *fact, double number) {
  const gs_summary *s = &fact->summary;
  if (fact->offset != GS_WHOLE_TENSOR)
    return fact->number == number || (isnan(fact->number) && isnan(number));
  if (!isfinite(number)) return isnan(number) ? s->nan : number > 0 ? s->posinf : s->neginf;
  return s->min == number || s->max == number || (number == 0 && s->zeros);
}

void gs_derivation_clear(gs_derivation *d) {
  d->tensors.count = d->operands.count = 0;
  *d = (gs_derivation){.tensors = d->tensors, .operands = d->operands};
}

void gs_derivation_free(gs_derivation *d) {
  gs_vector_free(&d->tensors);
  gs_vector_free(&d->operands);
}

bool gs_derivation_add(gs_derivation *d, const gs_fact *fact) {
  return gs_vector_push(&d->tensors, *fact) &&
         gs_vector_push(&d->operands, (struct gs_operand){d->tensors.count - 1, fact->offset, fact->number});
}

gs_fact gs_derivation_operand(const gs_derivation *d, size_t index) {
  const struct gs_operand *operand = &d->operands.items[index];
  gs_fact fact = d->tensors.items[operand->tensor];
  fact.offset = operand->offset;
  fact.number = operand->number;
  return fact;
}

const gs_traits *gs_derivation_traits(const gs_derivation *d) {
  return d->kernel ? gs_traits_named(d->kernel) : gs_traits_of(d->position.node);
}

bool gs_derivation_has_elements(const gs_derivation *d) {
  GS_EACH (operand, d->operands)
    if (operand->offset == GS_WHOLE_TENSOR) return false;
  return d->certainty != GS_MISSING;
}

// ---- Narrowing

static bool broadcasts(const gs_shape *from, const gs_shape *to) {
  for (size_t back = 1; back <= from->rank; back++) {
    int64_t size = from->dims[from->rank - back];
    if (size != 1 && (back > to->rank || size != to->dims[to->rank - back])) return false;
  }
  return true;
}

static size_t broadcast_offset(const gs_shape *from, const gs_shape *to, size_t offset) {
  size_t found = 0, stride = 1;
  for (size_t back = 1; back <= GS_MIN(from->rank, to->rank); back++) {
    size_t size = (size_t)to->dims[to->rank - back], own = (size_t)from->dims[from->rank - back];
    found += offset % size % own * stride;
    offset /= size;
    stride *= own;
  }
  return found;
}

static bool can_pair_elements(const gs_derivation *d, const gs_tensor *result, gs_tensor *const *tensors) {
  for (size_t i = 0; i < d->operands.count; i++)
    if (gs_derivation_operand(d, i).value && (!tensors[i] || !broadcasts(&tensors[i]->shape, &result->shape)))
      return false;
  return gs_derivation_traits(d)->flags & GS_ELEMENTWISE;
}

// True if none of the operands there accounts for the result.
static bool pair_elements(gs_derivation *d, const gs_tensor *result, gs_tensor *const *tensors,
                          size_t offset) {
  bool is_nan = isnan(gs_element_get(result->dtype, result->data, offset)), is_new = true;
  for (size_t i = 0; i < d->operands.count; i++) {
    struct gs_operand *operand = &d->operands.items[i];
    const gs_fact *whole = &d->tensors.items[operand->tensor];
    if (whole->value) {
      operand->offset = broadcast_offset(&tensors[i]->shape, &result->shape, offset);
      operand->number = gs_element_get(tensors[i]->dtype, tensors[i]->data, operand->offset);
    }
    is_new &= whole->is_dormant || isfinite(operand->number) || (is_nan && isinf(operand->number));
  }
  return is_new;
}

void gs_derivation_narrow(gs_derivation *d, gs_fact *result, const gs_tensor *elements,
                          gs_tensor *const *tensors) {
  if (!elements || !gs_shape_equal(&elements->shape, &result->shape)) return;
  bool pairs = can_pair_elements(d, elements, tensors), beside_masks = false;
  GS_EACH (tensor, d->tensors) beside_masks |= gs_fact_holds(tensor, result->number);
  if (beside_masks && !pairs) return;  // a new infinity could not be told from those
  gs_fact element = *result;
  for (element.offset = 0; element.offset < elements->count; element.offset++) {
    element.number = gs_element_get(elements->dtype, elements->data, element.offset);
    if (!gs_fact_holds(&element, result->number)) continue;
    if (pairs && !pair_elements(d, elements, tensors, element.offset)) continue;
    *result = element;
    return;
  }
  GS_EACH (operand, d->operands)
    *operand = (struct gs_operand){operand->tensor, d->tensors.items[operand->tensor].offset,
                                   d->tensors.items[operand->tensor].number};
}
