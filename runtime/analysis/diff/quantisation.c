// What a scale and a zero point do to the reference's tensor: how much of it they clip, and how much they
// round to zero. Of the quantised tensors that a divergence's nodes make or read, the one that loses most is
// shown.
#include <math.h>

#include "analysis/diff/state.h"
#include "cause/mask.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

// With no scale, it is that of DynamicQuantizeLinear.
typedef struct grid {
  const gs_node *node;
  gs_dtype dtype;
  const gs_tensor *scale, *zero;
} grid;

static const gs_tensor *constant_input(const gs_comparison *c, const gs_node *node, size_t index) {
  gs_id id = index < node->inputs.count ? node->inputs.items[index] : GS_NONE;
  return id == GS_NONE ? NULL : c->pairs[id].weight;
}

static double parameter_at(const gs_tensor *parameter, size_t channel, double otherwise) {
  return parameter ? gs_element_get(parameter->dtype, parameter->data, channel % parameter->count)
                   : otherwise;
}

// How many elements in a row share a scale; 0 if the scales are not one for each index of an axis.
static size_t run_length(const grid *g, const gs_tensor *x) {
  if (!g->scale || g->scale->count == 1) return x->count;
  int64_t rank = (int64_t)x->shape.rank, axis = gs_attribute_int(g->node, "axis", 1);
  if (axis < 0) axis += rank;
  bool is_per_axis = g->scale->shape.rank == 1 && axis >= 0 && axis < rank &&
                     x->shape.dims[axis] == (int64_t)g->scale->count;
  return is_per_axis ? gs_shape_span(&x->shape, (size_t)axis + 1, x->shape.rank) : 0;
}

static void measure(const grid *g, gs_tensor *x, gs_pb_quantisation *out) {
  gs_summary summary = gs_tensor_summary(x, NULL);
  double dynamic_scale = (fmax(summary.max, 0) - fmin(summary.min, 0)) / 255;
  const gs_dtype_traits *type = &gs_dtype_table[g->dtype];
  size_t run = run_length(g, x), counted = 0, clipped = 0, zeroed = 0;
  for (size_t i = 0; run && i < x->count; i++) {
    double number = gs_element_get(x->dtype, x->data, i),
           scale = parameter_at(g->scale, i / run, dynamic_scale);
    out->scale = fmax(out->scale, scale);
    if (number == 0 || isnan(number) || gs_is_mask_level(x->dtype, number)) continue;
    double steps = nearbyint(number / scale), level = steps + parameter_at(g->zero, i / run, 0);
    counted++;
    zeroed += steps == 0;
    clipped += g->scale && (level < type->lowest || level > type->highest);
  }
  out->clipped = (double)clipped / (double)GS_MAX(counted, 1);
  out->zeroed = (double)zeroed / (double)GS_MAX(counted, 1);
}

// `partner` is the reference's value that the node quantises, or should give back.
static void consider(gs_comparison *c, const gs_node *node, gs_id partner, gs_finding *finding) {
  const gs_reference_tensor *expected = gs_reference_tensor_of(c->reference, partner, finding->iteration);
  gs_id integers = gs_node_is(node, "DequantizeLinear") ? node->inputs.items[0] : node->outputs.items[0];
  if (!expected || integers == GS_NONE || !gs_dtype_in(expected->tensor->dtype, GS_FLOATS)) return;
  grid g = {node, c->roundings[integers].dtype, constant_input(c, node, 1), constant_input(c, node, 2)};
  bool has_parameters = g.scale ? g.scale->count && (!g.zero || g.zero->count) : node->inputs.count == 1;
  if (!has_parameters || !gs_dtype_in(g.dtype, GS_INTEGERS | GS_TINY_INTEGERS)) return;
  gs_pb_quantisation found = GS_PB(quantisation, .tensor = (char *)c->ours->values.items[integers].name,
                                   .dtype = (char *)gs_dtype_name(g.dtype)),
                     **worst = &finding->divergence.quantisation;
  measure(&g, expected->tensor, &found);
  if (found.scale > 0 && (!*worst || found.clipped + found.zeroed > (*worst)->clipped + (*worst)->zeroed))
    *worst = gs_arena_copy(c->report_arena, &found, 1, sizeof found);
}

void gs_describe_quantisation(gs_comparison *c, const gs_id_list *region, gs_finding *finding) {
  const gs_pb_divergence *d = &finding->divergence;
  GS_EACH (id, *region) {
    const gs_node *node = &c->ours->nodes.items[*id];
    if (gs_node_is(node, "QuantizeLinear DynamicQuantizeLinear") &&
        gs_pair_is_matched(&c->pairs[node->inputs.items[0]]))
      consider(c, node, c->pairs[node->inputs.items[0]].partner, finding);
  }
  if (finding->position.node && gs_node_is(finding->position.node, "DequantizeLinear"))
    consider(c, finding->position.node, finding->partner, finding);
  const gs_node *weight = d->weight ? gs_producer_of(c->ours, gs_graph_find_value(c->ours, d->weight)) : NULL;
  if (weight && gs_node_is(weight, "DequantizeLinear"))
    consider(c, weight, gs_graph_find_value(c->theirs, d->other_weight), finding);
}
