#include <math.h>
#include <string.h>

#include "base/random.h"
#include "conformance/interpreter.h"
#include "tensor/convert.h"

enum { MOST = 20, ELEMENTS_TRIED = 3, MOST_ELEMENTS = 20000 };

typedef struct element {
  const gs_call *done;
  size_t output, offset;
  double value;
} element;

static bool same(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

// The element, with `poisoned` in place of an input. False if that spoils the whole call, as a NaN size does.
static bool recompute(const element *e, size_t input, gs_tensor *poisoned, double *out_value) {
  gs_tensor *inputs[MOST] = {0}, *outputs[MOST] = {0};
  gs_error unheard;
  gs_call call = *e->done;
  for (size_t i = 0; i < call.input_count; i++) inputs[i] = i == input ? poisoned : call.inputs[i];
  call.inputs = inputs;
  call.outputs = outputs;
  call.err = &unheard;
  bool ok = call.services->run_nested(&call) == GS_OK &&
            gs_shape_equal(&outputs[e->output]->shape, &e->done->outputs[e->output]->shape);
  if (ok) *out_value = gs_element_get(outputs[e->output]->dtype, outputs[e->output]->data, e->offset);
  for (size_t i = 0; i < MOST; i++) gs_tensor_release(outputs[i]);
  return ok;
}

// These two take indices and coordinates as floats.
static bool holds_data(const gs_call *call, size_t input) {
  const char *op = call->op->name;
  return call->inputs[input] && gs_dtype_in(call->inputs[input]->dtype, GS_FLOATS) &&
         strcmp(op, input == 0 ? "OneHot" : "Resize") != 0;
}

static bool shows_nan(const element *e) {
  const char *op = e->done->op->name;
  return gs_dtype_in(e->done->outputs[e->output]->dtype, GS_FLOATS) && strcmp(op, "Hardmax") != 0 &&
         strcmp(op, "TopK") != 0 && strcmp(op, "Pow") != 0 && strcmp(op, "PRelu") != 0 &&
         strcmp(op, "Bernoulli") != 0;
}

static gs_status check_input(const element *e, const gs_sources *sources, size_t input) {
  const gs_tensor *x = e->done->inputs[input];
  gs_tensor *poisoned;
  GS_TRY(gs_tensor_create(NULL, x->dtype, &x->shape, &poisoned, e->done->err));
  for (size_t i = 0; i < x->count; i++) gs_element_set(x->dtype, poisoned->data, i, NAN);
  const gs_source_element *listed = NULL;
  GS_EACH (source, sources->elements) {
    if (source->input != input) continue;
    gs_element_set(x->dtype, poisoned->data, source->offset,
                   gs_element_get(x->dtype, x->data, source->offset));
    listed = source;
  }
  double value;
  const char *fault =
      recompute(e, input, poisoned, &value) && !same(value, e->value) ? "lacks an element" : NULL;
  if (listed && shows_nan(e)) {
    gs_convert(x->dtype, poisoned->data, x->dtype, x->data, x->count);
    gs_element_set(x->dtype, poisoned->data, listed->offset, NAN);
    if (recompute(e, input, poisoned, &value) && !isnan(value)) fault = "has an element too many";
  }
  gs_tensor_release(poisoned);
  return fault ? gs_fail(e->done->err, GS_INTERNAL, "the list of sources in input %zu %s", input, fault)
               : GS_OK;
}

typedef struct tracing {
  const gs_call *done;
  const gs_decomposition *inside;
  gs_map seen;
  gs_sources *sources;
} tracing;

// Follows an element through the inner nodes, to the inputs. Only integers may have sources that are not
// known.
static gs_status trace(tracing *t, gs_tensor *tensor, size_t offset) {
  uint64_t key = gs_random_bits((uintptr_t)tensor, offset);
  if (gs_map_get_id(&t->seen, key)) return GS_OK;
  if (!gs_map_put_id(&t->seen, key, t)) return gs_out_of_memory(t->done->err);
  for (size_t i = 0; i < t->done->input_count; i++)
    if (tensor == t->done->inputs[i] &&
        !gs_vector_push(&t->sources->elements, (gs_source_element){i, offset}))
      return gs_out_of_memory(t->done->err);
  const gs_inner_node *inner = gs_decomposition_maker(t->inside, tensor);
  if (!inner) return GS_OK;
  gs_call call = {gs_op_find(&inner->node), &inner->node,
                  .inputs = inner->inputs,  .input_count = inner->node.inputs.count,
                  .outputs = &tensor,       .output_count = 1,
                  .err = t->done->err};
  gs_sources sources;
  GS_TRY(gs_op_sources(&call, 0, offset, &sources));
  gs_status status = sources.approximate && gs_dtype_is_float(tensor->dtype)
                         ? gs_fail(call.err, GS_INTERNAL, "its inner %s lists no sources", call.op->name)
                         : GS_OK;
  GS_EACH (source, sources.elements)
    if (status == GS_OK) status = trace(t, inner->inputs[source->input], source->offset);
  gs_vector_free(&sources.elements);
  return status;
}

static gs_status check_element(const element *e, const gs_decomposition *inside) {
  gs_sources sources = {0};
  tracing t = {e->done, inside, .sources = &sources};
  gs_status status = inside->outputs ? trace(&t, inside->outputs[e->output], e->offset)
                                     : gs_op_sources(e->done, e->output, e->offset, &sources);
  gs_map_free(&t.seen);
  for (size_t i = 0; !sources.approximate && status == GS_OK && i < e->done->input_count; i++)
    if (holds_data(e->done, i) && e->done->inputs[i]->count <= MOST_ELEMENTS)
      status = check_input(e, &sources, i);
  GS_EACH (source, sources.elements) {
    const gs_tensor *x = e->done->inputs[source->input];
    if (sources.is_copy &&
        (sources.elements.count > 1 || !same(gs_element_get(x->dtype, x->data, source->offset), e->value)))
      status = gs_fail(e->done->err, GS_INTERNAL, "a copy differs from its source");
  }
  gs_vector_free(&sources.elements);
  return status;
}

static gs_status check_outputs(const gs_call *done, const gs_decomposition *inside) {
  for (size_t output = 0; output < done->output_count; output++) {
    const gs_tensor *y = done->outputs[output];
    for (size_t i = 0;
         y && y->count && y->count <= MOST_ELEMENTS && gs_tensor_has_elements(y) && i < ELEMENTS_TRIED; i++) {
      size_t offset = gs_random_bits(y->count, i) % y->count;
      GS_TRY(
          check_element(&(element){done, output, offset, gs_element_get(y->dtype, y->data, offset)}, inside));
    }
  }
  return GS_OK;
}

gs_status check_sources(const gs_call *done) {
  if (GS_MAX(done->input_count, done->output_count) > MOST) return GS_OK;
  gs_decomposition inside = {0};
  GS_TRY(gs_op_decompose(done, &inside));
  gs_status status = check_outputs(done, &inside);
  gs_decomposition_free(&inside);
  return status;
}
