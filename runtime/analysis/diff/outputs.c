// The plain replay, in which nothing is replaced: how far off the outputs are, which branches and trip counts
// differ, and what each divergence has in all.
#include <string.h>

#include "analysis/diff/state.h"

static const double MOST_NOISE = 0.01;  // of an output's magnitude

// An output that merely equals the partner of an earlier value, such as its own input, has none of its own.
static bool stands_for_output(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected) {
  const gs_pair *pair = &c->pairs[id];
  if (!pair->is_fixed && pair->is_unmatched) return false;
  if (gs_is_output(c->theirs, expected->value))
    return pair->is_fixed || gs_is_output(c->ours, id) || !gs_is_matched_elsewhere(c, id, expected);
  return gs_is_output(c->ours, id) &&
         (pair->is_fixed || !gs_is_matched_elsewhere(c, id, expected) ||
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
  c->pairs[id].is_all_noise = difference.agrees && !is_narrow && !rounding->is_tail &&
                              !(expected->rounding.is_tail && expected->rounding.noise > rounding->noise) &&
                              difference.error > tolerance.relative + MOST_NOISE;
  c->output_error = fmax(c->output_error, difference.error);
  gs_similarity similarity = gs_similarity_of(tensor, expected->tensor);
  c->output_similarity = gs_less_similar(c->output_similarity, similarity);
  if (difference.agrees || (c->drift.output != GS_NONE && difference.error <= c->drift.error)) return;
  c->drift.output = id;
  c->drift.similarity = similarity;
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
  gs_estimate_rounding(c, id, *tensor);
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
       !gs_compare_tensors(*tensor, expected->tensor, gs_tolerance_against(c, id, expected)).agrees))
    GS_TRY(gs_report_control_flow(c, &position, id, *tensor, branch_or_trips, expected));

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

gs_status gs_judge_whole(gs_comparison *c) { return gs_replay_with(c, observe, c); }
