#include "mindspore/facts.h"

#include <math.h>

#include "cause/cause.h"
#include "tensor/summary.h"

static const gs_value *value_at(gs_ms_place p) { return &p.run->root->graph->values.items[p.value]; }

// GS_NONE for an input, a constant, or a parameter that this run has not assigned to.
static gs_id maker_of(gs_ms_place p) {
  if (value_at(p)->producer != GS_NONE) return value_at(p)->producer;
  return p.depth & GS_MS_AS_USED ? GS_NONE : gs_ms_updater(p.run->root->graph, p.value);
}

gs_ms_place gs_ms_place_of(const gs_fact *fact) {
  return (gs_ms_place){fact->id.owner, (gs_id)fact->id.slot, (gs_ms_depth)fact->id.event};
}

gs_fact gs_ms_fact(const gs_ms_source *source, gs_ms_place p) {
  gs_ms_sight sight = gs_ms_try_read_operand(source, p.run, GS_NONE, p.value, p.depth);
  gs_tensor_release(sight.tensor);
  gs_fact fact = gs_fact_of_summary(value_at(p), sight.dtype, &sight.shape, &sight.summary);
  fact.id = (gs_fact_id){p.run, .event = p.depth, .slot = p.value};
  fact.is_mask = p.run->root->addresses.items[p.value].is_infinite;
  return fact;
}

gs_fact gs_ms_operand_fact(const gs_ms_source *source, const gs_ms_run *run, gs_id node, gs_id value) {
  gs_id updater = gs_ms_updater(run->root->graph, value);
  bool is_replaced = updater != GS_NONE && node <= updater;
  return gs_ms_fact(source, (gs_ms_place){run, value, is_replaced ? GS_MS_AS_USED : GS_MS_STATISTICS});
}

static bool is_bad(const gs_fact *fact) { return gs_summary_nonfinite(&fact->summary); }

// ---- Operands

// An integer is never to blame, and the graph shows a scalar constant that could be.
bool gs_ms_may_be_bad(const gs_ms_root *root, gs_id id) {
  const gs_type *type = &root->graph->values.items[id].type;
  if (root->addresses.items[id].is_constant) return type->rank && gs_dtype_is_float(type->dtype);
  return !type->dtype || gs_dtype_is_float(type->dtype);
}

// Looks through operands that are missing, for the nearest bad tensor that they were made from.
static gs_status look_through_gaps(const gs_ms_source *source, const gs_ms_run *run, gs_id node,
                                   gs_derivation *out, gs_error *err) {
  const gs_graph *graph = run->root->graph;
  bool *wanted = calloc((size_t)node + 1, sizeof *wanted), has_room = wanted;
  for (gs_id at = node + 1; has_room && out->certainty == GS_MISSING && at--;) {
    if (at != node && !wanted[at]) continue;
    GS_EACH (input, graph->nodes.items[at].inputs) {
      if (*input == GS_NONE) continue;
      gs_fact operand = gs_ms_operand_fact(source, run, at, *input);
      gs_id maker = graph->values.items[*input].producer;
      if (!operand.dtype && maker < at) wanted[maker] = true;
      if (at == node || !is_bad(&operand)) continue;
      has_room &= gs_derivation_add(out, &operand);
      out->certainty = GS_GUESSED;
    }
  }
  free(wanted);
  return has_room ? GS_OK : gs_out_of_memory(err);
}

// Where the graph does not say what a tensor was made from, the guess is the run's first that was not finite.
static bool find_earlier(const gs_ms_source *source, gs_ms_place p, gs_fact *out) {
  const gs_value *value = value_at(p);
  gs_id end = value->producer != GS_NONE ? value->producer
              : value->consumers.count   ? value->consumers.items[0]
                                         : 0;
  for (gs_id at = 0; at < end; at++)
    GS_EACH (output, p.run->root->graph->nodes.items[at].outputs) {
      *out = gs_ms_fact(source, (gs_ms_place){p.run, *output, GS_MS_STATISTICS});
      if (is_bad(out)) return true;
    }
  return false;
}

static gs_status derive(void *source, const gs_fact *fact, gs_derivation *out, gs_error *err) {
  gs_ms_place p = gs_ms_place_of(fact);
  const gs_ms_root *root = p.run->root;
  gs_id maker = maker_of(p);
  out->position = gs_ms_position(p.run, maker);
  out->is_update = maker != value_at(p)->producer;
  out->certainty = root->has_edges || maker == GS_NONE ? GS_EXACT : GS_MISSING;
  if (maker == GS_NONE) {
    out->position.node = NULL, out->position.event = 0;
    out->provenance = root->addresses.items[p.value].is_constant ? GS_FROM_CONSTANT
                      : value_at(p)->kind == GS_INPUT            ? GS_FROM_INPUT
                                                                 : GS_FROM_PARAMETER;
  }
  bool takes_bad = false;
  for (size_t i = 0; maker != GS_NONE && i < out->position.node->inputs.count; i++) {
    gs_id input = out->position.node->inputs.items[i];
    gs_fact operand = input == GS_NONE ? (gs_fact){0} : gs_ms_operand_fact(source, p.run, maker, input);
    if (operand.dtype && !gs_derivation_add(out, &operand)) return gs_out_of_memory(err);
    if (!operand.dtype && input != GS_NONE && gs_ms_may_be_bad(root, input)) out->certainty = GS_MISSING;
    takes_bad |= gs_fact_holds(&operand, fact->number);
  }
  if (takes_bad || !is_bad(fact)) return GS_OK;
  if (out->certainty == GS_MISSING) GS_TRY(look_through_gaps(source, p.run, maker, out, err));
  gs_fact earlier;
  if (out->certainty == GS_GUESSED || !gs_ms_is_loose(root, p.value) || !find_earlier(source, p, &earlier))
    return GS_OK;
  out->certainty = GS_GUESSED;
  return gs_derivation_add(out, &earlier) ? GS_OK : gs_out_of_memory(err);
}

// ---- Other runs

static const gs_ms_run *run_before(const gs_ms_source *source, const gs_ms_run *run) {
  return source->run_before ? source->run_before(source->context, run) : NULL;
}

// The earliest update since which the parameter has stayed bad.
static gs_status last_write(void *source, const gs_fact *parameter, gs_last_write *out, gs_error *err) {
  (void)err;
  const gs_ms_run *run = gs_ms_place_of(parameter).run;
  if (parameter->value->updated && run->step > 0) out->outcome = GS_WRITE_FORGOTTEN;
  while (parameter->value->shared && (run = run_before(source, run))) {
    gs_ms_place earlier = {run, gs_graph_find_value(run->root->graph, parameter->name), GS_MS_STATISTICS};
    if (earlier.value == GS_NONE || maker_of(earlier) == GS_NONE) continue;
    gs_fact fact = gs_ms_fact(source, earlier);
    if (fact.dtype && !is_bad(&fact)) break;
    if (fact.dtype) *out = (gs_last_write){GS_WRITE_FOUND, fact, gs_ms_position(run, maker_of(earlier))};
  }
  return GS_OK;
}

static size_t history(void *source, const gs_fact *fact, gs_summary_point *points, size_t room) {
  gs_ms_place p = gs_ms_place_of(fact);
  const gs_ms_root *root = p.run->root;
  size_t count = 0;
  for (; p.run && count < room; p.run = run_before(source, p.run)) {
    if (p.run->root != root) continue;
    gs_fact earlier = gs_ms_fact(source, p);
    if (!earlier.dtype) break;
    points[count++] = (gs_summary_point){p.run->step, p.run->run, earlier.summary};
  }
  return count;
}

// ---- Elements

static gs_tensor *elements_of(const gs_ms_source *source, const gs_fact *fact) {
  gs_ms_place p = gs_ms_place_of(fact);
  return gs_ms_try_read_tensor(source, p.run, p.value, p.depth | GS_MS_ELEMENTS).tensor;
}

static void narrow(void *source, gs_fact *origin, gs_derivation *d) {
  gs_tensor *operands[GS_SHOWN_OPERANDS] = {0}, *result = elements_of(source, origin);
  bool pairs = result && gs_derivation_traits(d)->flags & GS_ELEMENTWISE;
  for (size_t i = 0; pairs && i < GS_MIN(d->tensors.count, GS_SHOWN_OPERANDS); i++)
    operands[i] = elements_of(source, &d->tensors.items[i]);
  if (!pairs || d->tensors.count <= GS_SHOWN_OPERANDS) gs_derivation_narrow(d, origin, result, operands);
  for (size_t i = 0; i < GS_SHOWN_OPERANDS; i++) gs_tensor_release(operands[i]);
  gs_tensor_release(result);
}

gs_fact_source gs_ms_fact_source(const gs_ms_source *source) {
  return (gs_fact_source){derive, last_write, narrow, history, .context = (void *)source};
}
