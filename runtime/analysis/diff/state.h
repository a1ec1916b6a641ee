// One run of one root, as it is compared with the reference's. Private to diff.
//
// The run is replayed, and each value that has a partner is compared with it and then replaced by it, so what
// differs next is that node's or stretch's own doing. A value that differs may only be the inside of a
// stretch that is built another way. It is confirmed as a divergence once its difference is seen to reach an
// output, and the next replay then replaces it too.
#ifndef GS_ANALYSIS_DIFF_STATE_H
#define GS_ANALYSIS_DIFF_STATE_H

#include "analysis/diff/reference.h"
#include "analysis/unchecked.h"

typedef enum gs_paired_by { GS_UNPAIRED, GS_BY_NAME, GS_BY_STRUCTURE, GS_BY_VALUE } gs_paired_by;

typedef struct gs_pair {
  gs_id partner;
  gs_paired_by by;
  bool is_fixed;      // an input or output, which can have no other partner
  bool is_confirmed;  // if it differs, that is a divergence
  bool is_reopened;   // it equalled an earlier value, but its place says that it stands for another
  bool is_unique;     // a weight that equals just one of the reference's
  gs_tensor *weight;  // a constant's
  enum { GS_DRAWS_SHARED, GS_DRAWS_GIVEN, GS_DRAWS_UNKNOWN } draws;  // the last two only against an .npz

  // Of the latest replay.
  bool is_seen;
  bool is_unmatched;         // at some time it was left as it was, with nothing that it agreed with
  bool inherits_divergence;  // it has a divergence in it that could not be replaced
  bool has_unlike_weights;   // its node's do not line up with its counterpart's
  double local_error;
  uint64_t mark;  // for walks

  // Of the plain replay, for an output of either side.
  bool is_compared;
  bool is_all_noise;  // it differs much, but no more than rounding could make it
} gs_pair;

// As a Divergence's `kind` names them.
typedef enum gs_divergence_kind {
  GS_DIVERGES_IN_VALUES,
  GS_DIVERGES_IN_CHANNEL,  // the tensor as a whole is within the tolerance, but a channel of it is lost
  GS_DIVERGES_IN_SHAPE,
  GS_DIVERGES_IN_WEIGHT,  // though this input does not bring the difference out
  GS_DIVERGES_IN_BRANCH,
  GS_DIVERGES_IN_TRIPS,
  GS_DIVERGES_IN_OUTPUT,  // no node does, but an output is beyond its tolerance
} gs_divergence_kind;

// The message's lists and texts lie in the report's arena, or are the graphs'.
typedef struct gs_finding {
  gs_pb_divergence divergence;
  gs_divergence_kind kind;
  gs_position position;
  gs_id value, partner;
  uint64_t iteration;
  gs_tensor *tensor;  // a reference to what the node made; NULL if that is right
} gs_finding;

typedef GS_VECTOR(gs_id) gs_id_list;

// "Ours" is the target's. Lists are by value or by node.
typedef struct gs_comparison {
  gs_debugger *debugger;
  const gs_diff_options *options;
  const gs_recorded_run *run;  // only its sources are kept
  const gs_graph *ours, *theirs;
  const gs_reference_run *reference;
  bool is_npz;
  bool follows_a_run;  // of any root, which may have updated what is shared

  gs_pair *pairs;
  gs_id *parameter_partners;  // the partners of updated parameters, which last from run to run
  bool *constants;
  gs_rounding_estimate *roundings;
  gs_id *first_matches;   // by the reference's value: the first of ours that was paired with it
  uint64_t *their_marks;  // for walks
  uint64_t walk;
  int64_t *branches_or_trips;
  gs_id_list unmatched;  // in the order in which they first were
  GS_VECTOR(gs_finding) findings;
  size_t *finding_places;  // by node, counted from 1
  bool has_reopened;       // since the latest replay
  bool has_unknown_draws;
  double output_error;
  gs_similarity output_similarity;
  struct {
    gs_id output;  // of those that are beyond their tolerance, the furthest off; or GS_NONE
    double error, tolerance;
    gs_similarity similarity;
  } drift;

  gs_arena arena;
  gs_arena *report_arena;
  gs_unchecked_list *unchecked;
  gs_error *err;
} gs_comparison;

static inline bool gs_pair_is_matched(const gs_pair *pair) { return pair->is_seen && !pair->is_unmatched; }

static inline bool gs_is_output(const gs_graph *graph, gs_id value) {
  for (size_t i = 0; graph->blocks.count && i < graph->blocks.items[0].outputs.count; i++)
    if (graph->blocks.items[0].outputs.items[i] == value) return true;
  return false;
}

static inline bool gs_is_matched_elsewhere(const gs_comparison *c, gs_id id,
                                           const gs_reference_tensor *expected) {
  return c->first_matches[expected->value] != GS_NONE && c->first_matches[expected->value] != id;
}

// Both floats, or neither. A node that only moves data keeps its name when a quantiser has it move integers.
static inline bool gs_are_of_one_kind(const gs_comparison *c, gs_id ours, gs_id theirs) {
  return gs_dtype_is_float(c->roundings[ours].dtype) ==
         gs_dtype_is_float(c->reference->roundings[theirs].dtype);
}

// ---- replay.c

// Follows gs_pair_by_name, against an .npz.
gs_status gs_mark_draws(gs_comparison *c);

// `alter` is as a gs_variation's. It is not shown values that depend on unknown draws.
typedef gs_status gs_alter(void *context, const gs_position *at, gs_id value, gs_tensor **tensor,
                           gs_error *err);
gs_status gs_replay_with(gs_comparison *c, gs_alter *alter, void *context);

// Puts `theirs` in its place, in its type and shape. Leaves `*out_done` false if it would not fit either.
gs_status gs_replace_like(gs_tensor **tensor, gs_tensor *theirs, bool *out_done, gs_error *err);

// ---- pair.c

void gs_pair_by_name(gs_comparison *c);

// After a replay: gives partners to the values that are unmatched, and confirms the first of them on each way
// to a wrong output. Sets `*out_has_more` if another replay would then show more.
gs_status gs_pair_by_structure(gs_comparison *c, bool *out_has_more);

// Whether the two apply one operator to partners, or else to constants.
bool gs_nodes_correspond(const gs_comparison *c, const gs_node *ours, const gs_node *theirs);

// Whether they would correspond but for the order of their inputs, where that matters.
bool gs_inputs_are_reordered(const gs_comparison *c, const gs_node *ours, const gs_node *theirs);

// The input of a counterpart that stands where one of ours does.
gs_id gs_corresponding_input(const gs_comparison *c, const gs_node *ours, const gs_node *theirs,
                             size_t index);

// Marks the unmatched values from which a value was computed, and adds them to the list.
gs_status gs_walk_back(gs_comparison *c, gs_id from, gs_id_list *list);

// ---- judge.c and outputs.c

// Both replay the run. The first makes the findings anew. The second leaves every value alone, and adds the
// total errors, the branches and trip counts that differ, and how far off the outputs are.
gs_status gs_judge_nodes(gs_comparison *c);
gs_status gs_judge_whole(gs_comparison *c);

void gs_estimate_rounding(gs_comparison *c, gs_id id, gs_tensor *tensor);
gs_tolerance gs_tolerance_against(const gs_comparison *c, gs_id id, const gs_reference_tensor *expected);

// Agrees if either is not there, so that only a difference which was seen is named.
gs_difference gs_compare_weights(const gs_comparison *c, gs_id ours, gs_id theirs,
                                 gs_tolerance *out_tolerance);

// ---- report.c

// One that says where it is, and no more. `theirs` is the reference's node, or NULL.
gs_finding gs_finding_at(const gs_comparison *c, gs_divergence_kind kind, const gs_position *position,
                         gs_id value, gs_id partner, const gs_node *theirs);

// Each does nothing if the node has a finding that says as much.
gs_status gs_report_difference(gs_comparison *c, const gs_position *position, gs_id value, gs_tensor *tensor,
                               const gs_reference_tensor *expected, gs_difference difference,
                               double tolerance);
gs_status gs_report_control_flow(gs_comparison *c, const gs_position *position, gs_id value,
                                 gs_tensor *tensor, int64_t branch_or_trips,
                                 const gs_reference_tensor *expected);

void gs_clear_findings(gs_comparison *c);

// Adds the regions, the weights and the quantisation.
gs_status gs_complete_finding(gs_comparison *c, gs_finding *finding);

gs_status gs_count_coverage(gs_comparison *c, gs_pb_diff_coverage *coverage);

// ---- quantisation.c

// `region` lists nodes.
void gs_describe_quantisation(gs_comparison *c, const gs_id_list *region, gs_finding *finding);

// ---- effect.c

// It replays the reference's run, or ours twice.
gs_status gs_measure_effect(gs_comparison *c, gs_finding *finding);

// ---- drift.c

// For a comparison that has a `drift`. It replays the run.
gs_status gs_explain_drift(gs_comparison *c, gs_finding *out_finding);

// ---- unchecked.c

// Follows gs_count_coverage, whose marks it reads.
void gs_diff_report_unchecked(gs_comparison *c);

typedef enum gs_key_use { GS_KEY_UNUSED, GS_KEY_NAMED, GS_KEY_COMPARED } gs_key_use;

// `uses` has one for each array. Fails if one is unused. Without `is_whole`, the comparison ended early.
gs_status gs_account_for_keys(gs_debugger *debugger, const gs_graph *npz, gs_key_use *uses, bool is_whole,
                              gs_unchecked_list *unchecked, gs_error *err);

#endif
