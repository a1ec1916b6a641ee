#include "ops/broadcast.h"

#include "tensor/scan.h"
#include "tensor/summary.h"

enum { BLOCK = 512, LANES = 64 };

void gs_broadcast_shape(gs_call *call, gs_shape *shape, const gs_shape *other) {
  const gs_shape *shorter = other->rank <= shape->rank ? other : shape;
  gs_shape result = shorter == other ? *shape : *other;
  for (size_t axis = 0; axis < shorter->rank; axis++) {
    int64_t *size = &result.dims[result.rank - shorter->rank + axis];
    if (*size == 1) {
      *size = shorter->dims[axis];
    } else if (shorter->dims[axis] != 1 && shorter->dims[axis] != *size) {
      (void)gs_refuse(call, "shapes %s and %s do not broadcast", gs_shape_format(shape).text,
                      gs_shape_format(other).text);
      return;
    }
  }
  *shape = result;
}

void gs_broadcast_strides(const gs_shape *shape, const gs_shape *result, int64_t strides[GS_MAX_RANK]) {
  size_t missing = result->rank - shape->rank;
  int64_t stride = 1;
  for (size_t axis = result->rank; axis--;) {
    int64_t size = axis < missing ? 1 : shape->dims[axis - missing];
    strides[axis] = size == 1 ? 0 : stride;
    stride *= size;
  }
}

// Axes are innermost first, and merged wherever every operand allows. So along axis 0 each step is 0 or 1.
typedef struct walk {
  const gs_mapping *mapping;
  const gs_tensor *result;
  atomic_bool all_finite;  // false from the start if nobody asks
  size_t rank;
  size_t dims[GS_MAX_RANK], steps[GS_MAX_RANK][GS_MAX_ARITY];
} walk;

static void merge_axes(walk *plan) {
  const gs_shape *shape = &plan->result->shape;
  size_t arity = plan->mapping->arity;
  int64_t strides[GS_MAX_ARITY][GS_MAX_RANK];
  for (size_t i = 0; i < arity; i++)
    gs_broadcast_strides(&plan->mapping->operands[i]->shape, shape, strides[i]);
  for (size_t axis = shape->rank; axis--;) {
    if (shape->dims[axis] == 1) continue;
    bool merges = plan->rank > 0;
    for (size_t i = 0; merges && i < arity; i++)
      merges = (size_t)strides[i][axis] == plan->steps[plan->rank - 1][i] * plan->dims[plan->rank - 1];
    if (merges) {
      plan->dims[plan->rank - 1] *= (size_t)shape->dims[axis];
      continue;
    }
    for (size_t i = 0; i < arity; i++) plan->steps[plan->rank][i] = (size_t)strides[i][axis];
    plan->dims[plan->rank++] = (size_t)shape->dims[axis];
  }
  if (plan->rank == 0) plan->dims[plan->rank++] = 1;
}

typedef struct buffer {
  _Alignas(64) uint64_t elements[BLOCK];
} buffer;

// `*repeated` is the element that `spare` is full of, if any.
static const void *load(const walk *plan, size_t operand, size_t offset, size_t count, buffer *spare,
                        const void **repeated) {
  const gs_tensor *tensor = plan->mapping->operands[operand];
  gs_dtype dtype = plan->mapping->reads[operand];
  const void *source = gs_at(tensor, offset);
  if (plan->steps[0][operand]) {
    if (tensor->dtype == dtype) return source;
    gs_convert(dtype, spare->elements, tensor->dtype, source, count);
  } else if (*repeated != source) {
    uint64_t element;
    gs_convert(dtype, &element, tensor->dtype, source, 1);
    gs_fill(spare->elements, &element, gs_dtype_size(dtype), GS_MIN(plan->dims[0], BLOCK));
    *repeated = source;
  }
  return spare->elements;
}

// Adding is quicker than looking at exponents. A sum that overflows only leaves the question open.
GS_CLONED static bool has_finite_sums(const float *x, size_t count) {
  float sums[LANES] = {0};
  int nonfinite = 0;

  for (size_t first = 0; first < count; first += LANES)
    for (size_t lane = 0; lane < LANES; lane++) sums[lane] += x[first + lane];
  for (size_t lane = 0; lane < LANES; lane++) nonfinite |= !isfinite(sums[lane]);
  return !nonfinite;
}

static bool is_surely_finite(gs_dtype dtype, const void *block, size_t count) {
  return dtype == GS_FLOAT32 && count % LANES == 0 ? has_finite_sums(block, count)
                                                   : gs_scan_is_finite(dtype, block, count);
}

static void walk_range(void *context, size_t first, size_t end) {
  walk *plan = context;
  const gs_mapping *mapping = plan->mapping;
  buffer spares[GS_MAX_ARITY], staging;
  const void *repeated[GS_MAX_ARITY] = {0};
  bool all_finite = plan->all_finite;
  size_t index[GS_MAX_RANK] = {0};
  for (size_t axis = 0, rest = first; rest; rest /= plan->dims[axis++]) index[axis] = rest % plan->dims[axis];

  for (size_t count; first < end; first += count) {
    count = GS_MIN(GS_MIN(plan->dims[0] - index[0], end - first), BLOCK);
    const void *in[GS_MAX_ARITY];
    for (size_t i = 0; i < mapping->arity; i++) {
      size_t offset = 0;
      for (size_t axis = 0; axis < plan->rank; axis++) offset += index[axis] * plan->steps[axis][i];
      in[i] = load(plan, i, offset, count, &spares[i], &repeated[i]);
    }
    void *out = gs_at(plan->result, first);
    bool staged = mapping->writes != plan->result->dtype;
    mapping->formula(count, staged ? staging.elements : out, in, mapping->parameters);
    if (staged) gs_convert(plan->result->dtype, out, mapping->writes, staging.elements, count);
    all_finite = all_finite && is_surely_finite(plan->result->dtype, out, count);

    index[0] += count;
    for (size_t axis = 0; axis + 1 < plan->rank && index[axis] == plan->dims[axis]; index[++axis]++)
      index[axis] = 0;
  }
  if (!all_finite && plan->all_finite) plan->all_finite = false;
}

gs_status gs_broadcast(gs_call *call, const gs_mapping *mapping, gs_dtype dtype) {
  gs_shape shape = mapping->operands[0]->shape;
  for (size_t i = 1; i < mapping->arity; i++) gs_broadcast_shape(call, &shape, &mapping->operands[i]->shape);
  GS_TRY(gs_output(call, dtype, &shape));
  const gs_tensor *result = call->outputs[0];

  // Most small nodes need no plan at all.
  bool direct = result->count <= BLOCK && mapping->writes == dtype;
  const void *in[GS_MAX_ARITY];
  for (size_t i = 0; direct && i < mapping->arity; i++) {
    in[i] = mapping->operands[i]->data;
    direct = mapping->operands[i]->count == result->count && mapping->operands[i]->dtype == mapping->reads[i];
  }
  if (direct) {
    mapping->formula(result->count, result->data, in, mapping->parameters);
    return GS_OK;
  }
  walk plan = {.mapping = mapping, .result = result, .all_finite = call->wants_finiteness};
  merge_axes(&plan);
  gs_for_ranges(call->pool, result->count, 1, walk_range, &plan);
  if (plan.all_finite) gs_tensor_mark_finite(call->outputs[0]);
  return GS_OK;
}

gs_status gs_elementwise_apply(gs_call *call, const gs_elementwise *rule, gs_tensor *const *operands,
                               size_t arity) {
  gs_dtype dtype = operands[0]->dtype, working = gs_working_dtype(dtype);
  gs_mapping mapping = {.formula = rule->formulas[gs_working_of(dtype)],
                        .arity = arity,
                        .operands = {operands[0]},
                        .reads = {working, working, working},
                        .writes = rule->gives_bool ? GS_BOOL : working};
  for (size_t i = 1; i < arity; i++) mapping.operands[i] = operands[i];
  for (size_t i = 0; i < 2 && rule->parameters[i].attribute; i++) {
    const char *name = rule->parameters[i].attribute;
    float otherwise = (float)gs_attribute_int(call->node, name, 0);
    if (!gs_attribute_find(call->node, name, GS_ATTRIBUTE_INTS)) otherwise = rule->parameters[i].otherwise;
    mapping.parameters[i] = gs_attribute_float(call->node, name, otherwise);
  }
  return gs_broadcast(call, &mapping, rule->gives_bool ? GS_BOOL : dtype);
}

gs_status gs_elementwise_run(gs_call *call) {
  return gs_elementwise_apply(call, call->op->detail, call->inputs, call->input_count);
}
