// The replays in which values are compared.
#include <math.h>
#include <string.h>

#include "analysis/diff/state.h"
#include "debug/travel.h"
#include "tensor/convert.h"
#include "tensor/summary.h"

enum { FEWEST_INTEGERS = 8 };  // fewer integers than this agree by chance

static const double MOST_NOISE = 0.01;  // of an output's magnitude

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
static gs_tolerance tolerance_against(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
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
  out->tolerance = tolerance_against(c, id, expected);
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

static bool is_matched_elsewhere(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
  return c->first_matches[expected->value] != GS_NONE && c->first_matches[expected->value] != id;
}

// ---- Pairing by value

static int similarity(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
  const gs_node *ours = gs_producer_of(c->ours, id), *theirs = gs_producer_of(c->theirs, expected->value);
  return 4 * gs_nodes_correspond(c, ours, theirs) + 2 * !is_matched_elsewhere(c, id, expected) +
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
         !(similarity(c, id, s) & 1)))
      continue;
    candidate next;
    GS_TRY(try_against(c, id, tensor, s, &next));
    if (!next.difference.agrees) continue;
    agreeing++;
    if (!best->expected || next.difference.error < best->difference.error ||
        (next.difference.error == best->difference.error &&
         similarity(c, id, s) >= similarity(c, id, best->expected)))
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
// output. That does not hold of the parts of a sum or product, which can be taken in another order.
static bool is_trusted(const gs_comparison *c, gs_id id) {
  const gs_pair *pair = &c->pairs[id];
  const gs_node *node = gs_producer_of(c->ours, id);
  if (pair->by != GS_BY_NAME || c->is_npz) return pair->by == GS_BY_NAME;
  const gs_node *counterpart = gs_producer_of(c->theirs, pair->partner);
  const gs_op *op = gs_op_find(node);
  if (c->constants[id] || !op || op->flags & (GS_OP_COPIES | GS_OP_PERMUTES | GS_OP_BODIES) ||
      !gs_nodes_correspond(c, node, counterpart) || !feed_the_same_ops(c, id, pair->partner))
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

// Leaves `*out_done` false if ours has no room for it, in shape or in range.
static gs_status replace(gs_comparison *c, gs_tensor **tensor, gs_tensor *theirs, bool *out_done) {
  gs_tensor *converted = NULL, *shaped = NULL;
  gs_status status = GS_OK;
  if (!gs_tensor_has_elements(*tensor) || !gs_tensor_has_elements(theirs)) {
    if ((*tensor)->dtype == theirs->dtype && gs_rounding_of(*tensor).dtype == gs_rounding_of(theirs).dtype &&
        (*tensor)->count == theirs->count)
      shaped = gs_tensor_retain(theirs);
  } else if ((*tensor)->count == theirs->count) {
    GS_TRY(gs_tensor_cast(NULL, theirs, (*tensor)->dtype, &converted, c->err));
    gs_summary before = gs_tensor_summary(theirs, NULL), after = gs_tensor_summary(converted, NULL);
    if (gs_summary_nonfinite(&before) == gs_summary_nonfinite(&after))
      status = gs_tensor_reshape(converted, &(*tensor)->shape, &shaped, c->err);
  }
  gs_tensor_release(converted);
  if ((*out_done = shaped != NULL)) gs_tensor_replace(tensor, shaped);
  return status;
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
  if (pair->by != GS_BY_VALUE || pair->is_confirmed || !is_matched_elsewhere(c, id, t->expected))
    GS_TRY(replace(c, tensor, t->expected->tensor, &is_replaced));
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

// Tries the partner that it has, then every other value, then what a quantise pair should give back.
static gs_status find_partner(gs_comparison *c, gs_id id, gs_tensor *tensor, uint64_t iteration,
                              candidate *t) {
  gs_pair *pair = &c->pairs[id];
  GS_TRY(try_against(c, id, tensor, gs_reference_tensor_of(c->reference, pair->partner, iteration), t));
  if (t->difference.agrees || pair->is_confirmed || (t->expected && (pair->is_confirmed = is_trusted(c, id))))
    return GS_OK;
  candidate other = {0};
  if (!pair->is_fixed) GS_TRY(search(c, id, tensor, iteration, &other));
  if (other.expected &&
      (!t->expected || !is_matched_elsewhere(c, id, other.expected) || dequantises(c, id))) {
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

static void note_rounding(gs_comparison *c, gs_id id, gs_tensor *tensor) {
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
  note_rounding(c, id, *tensor);
  if (gs_is_body_input(&c->ours->values.items[id])) return mark_unmatched(c, id);
  if (!position.node) return judge_source(c, id, tensor);
  GS_TRY(gs_debugger_progress(c->debugger, "comparing nodes", position.node->id,
                              (int64_t)c->ours->nodes.count, err));
  bool is_weight = c->constants[id] && !(c->is_npz && c->pairs[id].by == GS_BY_NAME);
  return is_weight ? judge_weight(c, id, *tensor, gs_iteration_key(at))
                   : judge_output(c, &position, id, tensor);
}

gs_status gs_replay_with(gs_comparison *c, const gs_variation *variation) {
  gs_recorded_run *recorded;
  GS_TRY(gs_debugger_record(c->debugger, c->ours, c->run->step, variation, &recorded, c->err));
  gs_recorded_run_destroy(recorded);
  return GS_OK;
}

gs_status gs_judge_nodes(gs_comparison *c) {
  for (size_t i = 0; i < c->theirs->values.count; i++) c->first_matches[i] = GS_NONE;
  for (gs_pair *pair = c->pairs; pair < c->pairs + c->ours->values.count; pair++) {
    pair->is_seen = pair->is_unmatched = pair->inherits_divergence = pair->has_unlike_weights = false;
    pair->local_error = 0;
  }
  memset(c->finding_places, 0, c->ours->nodes.count * sizeof *c->finding_places);
  c->unmatched.count = c->findings.count = 0;
  return gs_replay_with(c, &(gs_variation){.alter = judge, .context = c});
}

// ---- The plain replay

// An output that merely equals the partner of an earlier value, such as its own input, has none of its own.
static bool stands_for_output(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
  const gs_pair *pair = &c->pairs[id];
  if (!pair->is_fixed && pair->is_unmatched) return false;
  if (gs_is_output(c->theirs, expected->value))
    return pair->is_fixed || gs_is_output(c->ours, id) || !is_matched_elsewhere(c, id, expected);
  return gs_is_output(c->ours, id) &&
         (pair->is_fixed || !is_matched_elsewhere(c, id, expected) ||
          (c->is_npz && c->pairs[c->first_matches[expected->value]].by == GS_BY_VALUE));
}

// An output is allowed what the whole root would be as one region. In a narrow type, sums that cancel are a
// fault of the conversion, so their noise excuses little.
static void judge_whole_output(gs_comparison *c, gs_id id, gs_tensor *tensor,
                               const gs_reference_tensor *expected) {
  const gs_rounding_estimate *rounding = &c->roundings[id];
  gs_tolerance tolerance =
      gs_tolerance_for(c->options, rounding->coarsest, fmax(rounding->noise, expected->rounding.noise));
  if (!rounding->coarsest) tolerance.absolute = 0;
  bool is_narrow = gs_coarser(GS_FLOAT32, rounding->coarsest) != GS_FLOAT32;
  if (is_narrow) tolerance.absolute = fmin(tolerance.absolute, MOST_NOISE * expected->rounding.magnitude);
  gs_difference difference = gs_compare_tensors(tensor, expected->tensor, tolerance);
  c->pairs[id].is_compared = true;
  c->pairs[id].is_all_noise =
      difference.agrees && !is_narrow && difference.error > tolerance.relative + MOST_NOISE;
  c->output_error = fmax(c->output_error, difference.error);
  if (difference.agrees || (c->drift.output != GS_NONE && difference.error <= c->drift.error)) return;
  c->drift.output = id;
  c->drift.error = difference.error;
  c->drift.tolerance = tolerance.relative;
}

static gs_status observe(void *context, const gs_position *at, gs_id id, gs_tensor **tensor, gs_error *err) {
  (void)err;
  gs_comparison *c = context;
  gs_position position = *at;
  position.node = gs_producer_of(c->ours, id);
  int64_t branch_or_trips = gs_record_control_flow(c->branches_or_trips, at, id);
  uint64_t iteration = gs_iteration_key(at);
  const gs_reference_tensor *expected = gs_reference_tensor_of(c->reference, c->pairs[id].partner, iteration);
  if (!*tensor) return GS_OK;
  note_rounding(c, id, *tensor);
  if (!expected) return GS_OK;
  if (c->roundings[id].coarsest && (c->pairs[id].is_fixed || !c->pairs[id].is_unmatched))
    c->roundings[id].coarsest = gs_coarser(c->roundings[id].coarsest, expected->rounding.coarsest);
  if (stands_for_output(c, id, expected)) judge_whole_output(c, id, *tensor, expected);
  if (!position.node) return GS_OK;

  const gs_node *theirs = gs_producer_of(c->theirs, expected->value);
  bool flow_differs = theirs && branch_or_trips != expected->branch_or_trips &&
                      gs_node_is(position.node, "If Loop Scan") && !strcmp(position.node->op, theirs->op);
  // A condition may be turned round, and its branches with it.
  if (flow_differs &&
      (c->pairs[id].by == GS_BY_NAME ||
       !gs_compare_tensors(*tensor, expected->tensor, tolerance_against(c, id, expected)).agrees))
    GS_TRY(gs_report_control_flow(c, &position, id, branch_or_trips, expected));

  size_t place = c->finding_places[position.node->id];
  gs_finding *finding = place ? &c->findings.items[place - 1] : NULL;
  if (!finding || finding->value != id || finding->iteration != iteration ||
      finding->kind == GS_DIVERGES_IN_SHAPE)
    return GS_OK;
  gs_difference difference = gs_compare_tensors(*tensor, expected->tensor, (gs_tolerance){0});
  if (finding->kind == GS_DIVERGES_IN_CHANNEL)
    GS_TRY(gs_find_lost_channel(&difference, *tensor, expected->tensor, (gs_tolerance){0}, c->err));
  finding->divergence.total_error = difference.error;
  return GS_OK;
}

gs_status gs_judge_whole(gs_comparison *c) {
  return gs_replay_with(c, &(gs_variation){.alter = observe, .context = c});
}
