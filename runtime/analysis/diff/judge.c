// The replays in which values are compared.
#include <math.h>
#include <string.h>

#include "analysis/diff/state.h"
#include "debug/travel.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { FEWEST_INTEGERS = 8 };  // fewer integers than this agree by chance

// One value of ours against one of theirs.
typedef struct candidate {
  const gs_reference_tensor *expected;
  gs_tolerance tolerance;
  gs_difference difference;
} candidate;

gs_difference gs_compare_weights(const gs_comparison *c, gs_id ours, gs_id theirs,
                                 gs_tolerance *out_tolerance) {
  const gs_reference_tensor *expected = theirs == GS_NONE ? NULL : c->reference->latest[theirs];
  gs_tensor *weight = c->pairs[ours].weight;
  if (!weight || !expected ||
      (!c->is_npz && c->theirs->values.items[theirs].kind != GS_PARAMETER &&
       !c->reference->constants[theirs]))
    return (gs_difference){.agrees = true};
  *out_tolerance =
      gs_tolerance_for(c->options, gs_coarser(c->roundings[ours].coarsest, expected->rounding.coarsest), 0);
  return gs_compare_tensors(weight, expected->tensor, *out_tolerance);
}

// A counterpart had the same operands, so what those had been through is no excuse.
gs_tolerance gs_tolerance_against(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
  const gs_rounding_estimate *ours = &c->roundings[id];
  const gs_node *counterpart = gs_producer_of(c->theirs, expected->value);
  if (!ours->coarsest) return gs_tolerance_for(c->options, GS_UNTYPED, 0);
  if (!gs_nodes_correspond(c, gs_producer_of(c->ours, id), counterpart) || counterpart->bodies.count)
    return gs_tolerance_for(c->options, gs_coarser(ours->coarsest, expected->rounding.coarsest),
                            fmax(ours->noise, expected->rounding.noise));
  gs_dtype coarsest = gs_coarser(ours->coarsest, gs_rounding_of(expected->tensor).coarsest);
  GS_EACH (input, counterpart->inputs)
    if (*input != GS_NONE && c->reference->constants[*input])
      coarsest = gs_coarser(coarsest, c->reference->roundings[*input].coarsest);
  return gs_tolerance_for(c->options, coarsest, ours->noise);
}

static bool dequantises(const gs_comparison *c, gs_id id) {
  const gs_node *node = gs_producer_of(c->ours, id);
  return node && !c->constants[id] && gs_node_is(node, "DequantizeLinear");
}

static bool differ_but_for_ones(const gs_shape *a, const gs_shape *b) {
  for (size_t i = 0, j = 0;; i++, j++) {
    while (i < a->rank && a->dims[i] == 1) i++;
    while (j < b->rank && b->dims[j] == 1) j++;
    if (i == a->rank || j == b->rank) return i < a->rank || j < b->rank;
    if (a->dims[i] != b->dims[j]) return true;
  }
}

static gs_status try_against(const gs_comparison *c, gs_id id, gs_tensor *tensor,
                             const gs_reference_tensor *expected, candidate *out) {
  *out = (candidate){.expected = expected};
  if (!expected) return GS_OK;
  out->tolerance = gs_tolerance_against(c, id, expected);
  out->difference = gs_compare_tensors(tensor, expected->tensor, out->tolerance);
  if (c->pairs[id].is_fixed && differ_but_for_ones(&tensor->shape, &expected->tensor->shape))
    out->difference = (gs_difference){.shapes_differ = true, .error = INFINITY, .axis = -1, .channel = -1};
  bool is_quantised = gs_dtype_in(out->tolerance.dtype, GS_INTEGERS | GS_TINY_INTEGERS),
       is_direct = dequantises(c, id) || out->tolerance.dtype == GS_FLOAT32;
  if (!is_quantised && !is_direct) return GS_OK;
  gs_difference closer = out->difference;
  GS_TRY(gs_find_lost_channel(&closer, tensor, expected->tensor, out->tolerance, c->err));
  // Further from the quantising, a small result may well be far off; only one that is gone is a loss.
  if (closer.axis >= 0 &&
      (is_direct || gs_element_get(tensor->dtype, tensor->data, closer.worst) == 0 ||
       gs_element_get(expected->tensor->dtype, expected->tensor->data, closer.worst) == 0))
    out->difference = closer;
  return GS_OK;
}

// ---- Pairing by value

static int resemblance(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
  const gs_node *ours = gs_producer_of(c->ours, id), *theirs = gs_producer_of(c->theirs, expected->value);
  return 4 * gs_nodes_correspond(c, ours, theirs) + 2 * !gs_is_matched_elsewhere(c, id, expected) +
         (ours && theirs && !strcmp(ours->op, theirs->op));
}

// The closest of all that agree; of equals, the most similar, and then the earliest.
static gs_status search(gs_comparison *c, gs_id id, gs_tensor *tensor, uint64_t iteration, candidate *best) {
  size_t agreeing = 0;
  *best = (candidate){0};
  for (const gs_reference_tensor *s = gs_reference_tensors_of_size(c->reference, tensor->count, iteration); s;
       s = s->next_of_size) {
    if (gs_dtype_is_float(tensor->dtype) != gs_dtype_is_float(s->tensor->dtype) ||
        (!c->is_npz && c->constants[id] != c->reference->constants[s->value]))
      continue;
    gs_tolerance widest =
        gs_tolerance_for(c->options, gs_coarser(c->roundings[id].coarsest, s->rounding.coarsest),
                         fmax(c->roundings[id].noise, s->rounding.noise));
    if (!gs_may_agree(tensor, s->tensor, widest) ||
        (!c->roundings[id].coarsest && !c->constants[id] && tensor->count < FEWEST_INTEGERS &&
         !(resemblance(c, id, s) & 1)))
      continue;
    candidate next;
    GS_TRY(try_against(c, id, tensor, s, &next));
    if (!next.difference.agrees) continue;
    agreeing++;
    if (!best->expected || next.difference.error < best->difference.error ||
        (next.difference.error == best->difference.error &&
         resemblance(c, id, s) >= resemblance(c, id, best->expected)))
      *best = next;
  }
  c->pairs[id].is_unique =
      c->constants[id] && agreeing == 1 && tensor->count > 1 && c->roundings[id].coarsest;
  return GS_OK;
}

// ---- Judging

static bool feed_the_same_ops(const gs_comparison *c, gs_id ours, gs_id theirs) {
  gs_ids a = c->ours->values.items[ours].consumers, b = c->theirs->values.items[theirs].consumers;
  for (size_t i = 0; a.count == b.count && i < a.count; i++)
    if (strcmp(c->ours->nodes.items[a.items[i]].op, c->theirs->nodes.items[b.items[i]].op) != 0) return false;
  return a.count == b.count;
}

// Values of one name in like surroundings are one value, so a difference counts even if it never reaches an
// output. That does not hold of the parts of a sum or product, which can be taken in another order, or of
// data that is only moved, whose layout an optimiser may change.
static bool is_trusted(const gs_comparison *c, gs_id id) {
  const gs_pair *pair = &c->pairs[id];
  const gs_node *node = gs_producer_of(c->ours, id);
  if (pair->by != GS_BY_NAME || c->is_npz) return pair->by == GS_BY_NAME;
  const gs_node *counterpart = gs_producer_of(c->theirs, pair->partner);
  const gs_op *op = gs_op_find(node);
  if (c->constants[id] || !op || !feed_the_same_ops(c, id, pair->partner)) return false;
  if (gs_inputs_are_reordered(c, node, counterpart)) return true;
  if (op->flags & (GS_OP_COPIES | GS_OP_PERMUTES | GS_OP_BODIES) ||
      !gs_nodes_correspond(c, node, counterpart))
    return false;
  if (!gs_node_has_any(node, GS_ASSOCIATES)) return true;
  for (size_t i = 0; i < node->inputs.count; i++) {
    gs_id input = node->inputs.items[i];
    if (input != GS_NONE && c->constants[input] && c->roundings[input].coarsest &&
        c->roundings[input].count > 1 && c->pairs[input].by == GS_BY_NAME &&
        c->pairs[input].partner == gs_corresponding_input(c, node, counterpart, i))
      return true;
  }
  return false;
}

// The partner of what a quantise pair was given, or GS_NONE.
static gs_id before_quantising(const gs_comparison *c, gs_id id) {
  const gs_node *quantiser =
      dequantises(c, id) ? gs_producer_of(c->ours, gs_producer_of(c->ours, id)->inputs.items[0]) : NULL;
  if (!quantiser || !gs_node_is(quantiser, "QuantizeLinear DynamicQuantizeLinear")) return GS_NONE;
  const gs_pair *given = &c->pairs[quantiser->inputs.items[0]];
  return gs_pair_is_matched(given) ? given->partner : GS_NONE;
}

static gs_status mark_unmatched(gs_comparison *c, gs_id id) {
  if (c->pairs[id].is_unmatched) return GS_OK;
  c->pairs[id].is_unmatched = true;
  return gs_vector_push(&c->unmatched, id) ? GS_OK : gs_out_of_memory(c->err);
}

static void match(gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
  gs_pair *pair = &c->pairs[id];
  if (pair->partner != expected->value) pair->by = GS_BY_VALUE;
  pair->partner = expected->value;
  if (c->first_matches[expected->value] == GS_NONE) c->first_matches[expected->value] = id;
}

// A value that merely comes close to another's partner, as x + epsilon does, keeps what it has.
static gs_status match_and_replace(gs_comparison *c, gs_id id, gs_tensor **tensor, const candidate *t) {
  gs_pair *pair = &c->pairs[id];
  match(c, id, t->expected);
  bool is_replaced = false;
  if (pair->by != GS_BY_VALUE || pair->is_confirmed || !gs_is_matched_elsewhere(c, id, t->expected))
    GS_TRY(gs_replace_like(tensor, t->expected->tensor, &is_replaced, c->err));
  if (is_replaced) c->roundings[id] = gs_rounding_of(*tensor);
  if (is_replaced && c->roundings[id].coarsest && c->is_npz)
    c->roundings[id].coarsest = gs_coarser(c->roundings[id].coarsest, t->expected->rounding.coarsest);
  pair->inherits_divergence = !is_replaced && !t->difference.agrees;
  return GS_OK;
}

// Such as an epsilon that a converter has raised to the least that float16 holds.
static bool are_below_float16(const gs_rounding_estimate *a, const gs_rounding_estimate *b) {
  return gs_coarser(a->coarsest, b->coarsest) == GS_FLOAT16 && fmax(a->magnitude, b->magnitude) < 0x1p-14;
}

// Small integers are shapes and axes, which can say one thing in several ways.
static bool is_data(const gs_rounding_estimate *weight) {
  return weight->coarsest || weight->count > GS_MAX_RANK;
}

// An operand that is left out is the same as zeros, unless it is a bound, or an attribute of an older opset.
static bool says_more_than_none(const gs_node *node, const gs_node *counterpart,
                                const gs_rounding_estimate *weight) {
  if (node->opset != counterpart->opset && weight->count <= GS_MAX_RANK) return false;
  return is_data(weight) && (weight->magnitude > 0 || gs_node_is(node, "Clip"));
}

static bool has_unlike_weights(const gs_comparison *c, const gs_node *node, const gs_node *counterpart) {
  for (size_t i = 0; i < GS_MAX(node->inputs.count, counterpart->inputs.count); i++) {
    gs_id ours = i < node->inputs.count ? node->inputs.items[i] : GS_NONE,
          theirs = gs_corresponding_input(c, node, counterpart, i);
    const gs_rounding_estimate *a = ours != GS_NONE && c->constants[ours] ? &c->roundings[ours] : NULL,
                               *b = theirs != GS_NONE && c->reference->constants[theirs]
                                        ? &c->reference->roundings[theirs]
                                        : NULL;
    // One number that stands for many has had its effect on each.
    if (a && b ? a->count != b->count && GS_MIN(a->count, b->count) > 1 && is_data(a)
               : (a || b) && says_more_than_none(node, counterpart, a ? a : b))
      return true;
  }
  return false;
}

// Weights are compared even where this input does not bring their difference out.
static gs_status check_weights(gs_comparison *c, const gs_position *position, gs_id id) {
  gs_pair *pair = &c->pairs[id];
  const gs_node *node = gs_producer_of(c->ours, id), *counterpart = gs_producer_of(c->theirs, pair->partner);
  if (!c->is_npz && (!gs_nodes_correspond(c, node, counterpart) ||
                     gs_attribute_int(node, "transB", 0) != gs_attribute_int(counterpart, "transB", 0)))
    return GS_OK;
  pair->has_unlike_weights = !c->is_npz && has_unlike_weights(c, node, counterpart);
  for (size_t i = 0; i < node->inputs.count; i++) {
    gs_id input = node->inputs.items[i];
    const gs_pair *weight = input == GS_NONE ? NULL : &c->pairs[input];
    if (!weight || !weight->weight) continue;
    gs_id theirs = c->is_npz ? weight->partner : gs_corresponding_input(c, node, counterpart, i);
    bool is_elsewhere = !c->is_npz && pair->by != GS_BY_NAME && !weight->is_unmatched;
    if (is_elsewhere || !is_data(&c->roundings[input]) ||
        (theirs == weight->partner && !weight->is_unmatched))
      continue;
    gs_tolerance tolerance;
    gs_difference difference = gs_compare_weights(c, input, theirs, &tolerance);
    const gs_reference_tensor *expected = difference.agrees ? NULL : c->reference->latest[theirs];
    if (expected && !differ_but_for_ones(&weight->weight->shape, &expected->tensor->shape) &&
        !are_below_float16(&c->roundings[input], &expected->rounding))
      return gs_report_difference(c, position, input, weight->weight, expected, difference,
                                  tolerance.relative);
  }
  return GS_OK;
}

// Whether it applies a constant element by element, as a bias or a scale.
static bool applies_constant(const gs_node *node, const bool *constants) {
  if (!gs_node_has_any(node, GS_ELEMENTWISE) || node->inputs.count != 2) return false;
  GS_EACH (input, node->inputs)
    if (*input != GS_NONE && constants[*input]) return true;
  return false;
}

// A coarse tolerance lets a product pass for the reference's product plus bias. Replacing it would add the
// bias twice, so it is left to the node that adds ours, unless the reference has that step still to come.
static bool lacks_its_bias(const gs_comparison *c, gs_id id, const candidate *t) {
  gs_ids consumers = c->ours->values.items[id].consumers;
  const gs_node *next = consumers.count == 1 ? &c->ours->nodes.items[consumers.items[0]] : NULL;
  if (!next || !t->difference.error ||
      gs_coarser(GS_FLOAT32, gs_coarser(c->roundings[id].coarsest, t->expected->rounding.coarsest)) ==
          GS_FLOAT32 ||
      gs_is_output(c->ours, id) || !applies_constant(next, c->constants))
    return false;
  if (gs_value_of_same_name(c->theirs, c->ours, next->outputs.items[0]) == t->expected->value) return true;
  GS_EACH (consumer, c->theirs->values.items[t->expected->value].consumers) {
    const gs_node *theirs = &c->theirs->nodes.items[*consumer];
    if (!strcmp(theirs->op, next->op) && applies_constant(theirs, c->reference->constants)) return false;
  }
  return !dequantises(c, id);
}

// Where one outlier sets the magnitude, neighbouring tensors all pass for each other in int8, so a name is
// the better guide.
static bool is_mere_likeness(const gs_comparison *c, gs_id id, const candidate *named,
                             const candidate *other) {
  return named->expected && c->pairs[id].by == GS_BY_NAME &&
         other->expected->value != before_quantising(c, id) &&
         gs_dtype_in(other->tolerance.dtype, GS_INTEGERS | GS_TINY_INTEGERS) && other->difference.error > 0;
}

// Tries the partner that it has, then every other value, then what a quantise pair should give back.
static gs_status find_partner(gs_comparison *c, gs_id id, gs_tensor *tensor, uint64_t iteration,
                              candidate *t) {
  gs_pair *pair = &c->pairs[id];
  const gs_reference_tensor *expected = gs_reference_tensor_of(c->reference, pair->partner, iteration);
  if (expected && !c->is_npz && !pair->is_fixed && !gs_are_of_one_kind(c, id, expected->value)) {
    pair->partner = GS_NONE;
    pair->by = GS_UNPAIRED;
    expected = NULL;
  }
  GS_TRY(try_against(c, id, tensor, expected, t));
  if (t->difference.agrees || pair->is_confirmed || (t->expected && (pair->is_confirmed = is_trusted(c, id))))
    return GS_OK;
  candidate other = {0};
  if (!pair->is_fixed) GS_TRY(search(c, id, tensor, iteration, &other));
  if (other.expected && (lacks_its_bias(c, id, &other) || is_mere_likeness(c, id, t, &other)))
    other.expected = NULL;
  if (other.expected &&
      (!t->expected || !gs_is_matched_elsewhere(c, id, other.expected) || dequantises(c, id))) {
    *t = other;
  } else if (before_quantising(c, id) != GS_NONE) {
    if (!pair->is_fixed)
      GS_TRY(try_against(c, id, tensor,
                         gs_reference_tensor_of(c->reference, before_quantising(c, id), iteration), t));
    pair->is_confirmed = t->expected && (!pair->is_fixed || t->expected->value == before_quantising(c, id));
  }
  return GS_OK;
}

static gs_status judge_output(gs_comparison *c, const gs_position *position, gs_id id, gs_tensor **tensor) {
  gs_pair *pair = &c->pairs[id];
  pair->inherits_divergence = false;
  GS_EACH (input, position->node->inputs)
    pair->inherits_divergence |= *input != GS_NONE && c->pairs[*input].inherits_divergence;
  GS_EACH (input, position->node->captures) pair->inherits_divergence |= c->pairs[*input].inherits_divergence;
  candidate t;
  GS_TRY(find_partner(c, id, *tensor, gs_iteration_key(position), &t));
  if (!t.expected || (!t.difference.agrees && !pair->is_confirmed)) {
    if (c->is_npz) GS_TRY(check_weights(c, position, id));
    return mark_unmatched(c, id);
  }
  pair->local_error = fmax(pair->local_error, t.difference.error);
  if (!t.difference.agrees && !pair->inherits_divergence) {
    if (t.difference.axis < 0)
      GS_TRY(gs_find_lost_channel(&t.difference, *tensor, t.expected->tensor, t.tolerance, c->err));
    GS_TRY(gs_report_difference(c, position, id, *tensor, t.expected, t.difference, t.tolerance.relative));
  }
  GS_TRY(match_and_replace(c, id, tensor, &t));
  return t.difference.agrees ? check_weights(c, position, id) : GS_OK;
}

// Weights are left as they are, so that a wrong one shows in the node that reads it. They never change, so
// one search is enough.
static gs_status judge_weight(gs_comparison *c, gs_id id, gs_tensor *tensor, uint64_t iteration) {
  gs_pair *pair = &c->pairs[id];
  if (!pair->weight) {
    pair->weight = gs_tensor_retain(tensor);
    candidate t;
    GS_TRY(try_against(c, id, tensor, gs_reference_tensor_of(c->reference, pair->partner, iteration), &t));
    if (!t.difference.agrees && !(c->is_npz && pair->by)) GS_TRY(search(c, id, tensor, iteration, &t));
    if ((pair->is_confirmed = t.difference.agrees)) match(c, id, t.expected);
  }
  return pair->is_confirmed ? GS_OK : mark_unmatched(c, id);
}

// Once a parameter has been updated, a difference in it is inherited from an earlier run.
static gs_status judge_source(gs_comparison *c, gs_id id, gs_tensor **tensor) {
  const gs_value *value = &c->ours->values.items[id];
  const gs_reference_tensor *expected = gs_reference_tensor_of(c->reference, c->pairs[id].partner, 0);
  bool has_changed = value->updated && (c->run->run > 0 || (value->shared && c->follows_a_run));
  if (value->kind == GS_PARAMETER && (!has_changed || c->is_npz)) return judge_weight(c, id, *tensor, 0);
  if (!expected) return mark_unmatched(c, id);
  candidate t;
  GS_TRY(try_against(c, id, *tensor, expected, &t));
  if (c->is_npz && !t.difference.agrees)
    return gs_fail(c->err, GS_FAILED_PRECONDITION, "%s was made from another '%s' than this run's input",
                   c->theirs->name, value->name);
  return match_and_replace(c, id, tensor, &t);
}

void gs_estimate_rounding(gs_comparison *c, gs_id id, gs_tensor *tensor) {
  const gs_node *node = gs_producer_of(c->ours, id);
  gs_rounding_estimate *rounding = &c->roundings[id];
  *rounding = node ? gs_rounding_after(node, c->roundings, tensor, false) : gs_rounding_of(tensor);
  if (!node || !rounding->coarsest) return;
  GS_EACH (body, node->bodies)
    GS_EACH (output, c->ours->blocks.items[*body].outputs)
      rounding->coarsest = gs_coarser(rounding->coarsest, c->roundings[*output].coarsest);
}

static gs_status judge(void *context, const gs_position *at, gs_id id, gs_tensor **tensor, gs_error *err) {
  gs_comparison *c = context;
  if (!*tensor) return GS_OK;
  gs_position position = *at;
  position.node = gs_producer_of(c->ours, id);
  c->pairs[id].is_seen = true;
  gs_estimate_rounding(c, id, *tensor);
  if (gs_is_body_input(&c->ours->values.items[id])) return mark_unmatched(c, id);
  if (!position.node) return judge_source(c, id, tensor);
  GS_TRY(gs_debugger_progress(c->debugger, "comparing nodes", position.node->id,
                              (int64_t)c->ours->nodes.count, err));
  bool is_weight = c->constants[id] && !(c->is_npz && c->pairs[id].by == GS_BY_NAME);
  return is_weight ? judge_weight(c, id, *tensor, gs_iteration_key(at))
                   : judge_output(c, &position, id, tensor);
}

gs_status gs_judge_nodes(gs_comparison *c) {
  for (size_t i = 0; i < c->theirs->values.count; i++) c->first_matches[i] = GS_NONE;
  for (gs_pair *pair = c->pairs; pair < c->pairs + c->ours->values.count; pair++) {
    pair->is_seen = pair->is_unmatched = pair->inherits_divergence = pair->has_unlike_weights = false;
    pair->local_error = 0;
  }
  memset(c->finding_places, 0, c->ours->nodes.count * sizeof *c->finding_places);
  c->unmatched.count = 0;
  gs_clear_findings(c);
  return gs_replay_with(c, judge, c);
}
