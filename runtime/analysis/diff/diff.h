// Where a program's numbers part from a reference's. docs/diff.md has the method. One thread at a time uses a
// reference. A report borrows the debugger's graphs and the reference.
#ifndef GS_ANALYSIS_DIFF_DIFF_H
#define GS_ANALYSIS_DIFF_DIFF_H

#include "debug/debugger.h"
#include "debug/unchecked.h"
#include "exec/options.h"

typedef struct gs_reference gs_reference;

// A program, or an .npz of tensors named NAME or ROOT:NAME. Of the options, which are to be the target's, the
// threads and the seed are used.
gs_status gs_reference_open(const char *path, const gs_engine_options *options, gs_reference **out_reference,
                            gs_error *err);
void gs_reference_close(gs_reference *reference);

// Whether it is an .npz that has a tensor of exactly this name.
bool gs_reference_holds(const gs_reference *reference, const char *name);

typedef struct gs_diff_options {
  bool all;                           // every independent divergence, not only the first
  double tolerance;                   // for every type that rounds; 0 to follow the type
  double tolerances[GS_DTYPE_LIMIT];  // for one type, before `tolerance`; 0 where not set
} gs_diff_options;

// Takes "1e-3", "1%" or "float16=2%".
gs_status gs_diff_set_tolerance(gs_diff_options *options, const char *text, gs_error *err);

typedef enum gs_divergence_kind {
  GS_DIVERGES_IN_VALUES,
  GS_DIVERGES_IN_CHANNEL,  // the tensor as a whole is within the tolerance, but a channel of it is lost
  GS_DIVERGES_IN_SHAPE,
  GS_DIVERGES_IN_WEIGHT,  // `tensor` is a weight, though this input does not bring the difference out
  GS_DIVERGES_IN_BRANCH,
  GS_DIVERGES_IN_TRIPS,
  GS_DIVERGES_IN_OUTPUT,  // no node does, but an output is beyond its tolerance; it is placed where the error
                          // starts
  GS_DIVERGENCE_KIND_LIMIT
} gs_divergence_kind;

extern const char *const gs_divergence_kind_names[GS_DIVERGENCE_KIND_LIMIT];

typedef struct gs_region {
  const char **items;
  size_t count;
} gs_region;

// An error is the largest difference over the reference's largest magnitude, in the channel if one is lost.
// It is infinite where shapes differ, or a NaN or an infinity appears or disappears. No string is NULL.
typedef struct gs_divergence {
  gs_position position;
  gs_divergence_kind kind;
  const char *tensor, *other_node, *other_op, *other_tensor;  // an .npz has no nodes, so those are ""
  double local_error;                                         // when it is given the reference's inputs
  double total_error;                                         // with what it inherited
  double tolerance;
  const char *reason;                 // a plain sentence
  gs_region region, other_region;     // the nodes that were compared as one, which end with the two named
  const char *weight, *other_weight;  // paired weights of these nodes that differ, or ""
  gs_shape element;                   // the index of the worst, which holds these two
  double value, other_value;
  int64_t axis, channel;  // -1 unless a channel is lost
  // "" unless an output diverges, whose error and tolerance are then those above. The second is a node, or
  // "".
  const char *output, *amplifier;
} gs_divergence;

// Of one root, in the run in which most was paired. Nodes that only make constants count as weights.
typedef struct gs_diff_coverage {
  const gs_graph *root;
  const char *other_root;  // NULL if the reference has no such root
  int64_t runs;            // that were compared
  size_t nodes, paired_by_name, paired_by_structure, paired_by_value;
  size_t in_regions;  // unpaired, but checked as part of a stretch that ends in a pair
  size_t weights, paired_weights;
  size_t outputs, compared_outputs;
  double output_error;  // the largest in any output of any run, with all that it inherited
} gs_diff_coverage;

typedef struct gs_diff {
  GS_VECTOR(gs_divergence) divergences;  // in the order in which they ran; each node at most once
  GS_VECTOR(gs_diff_coverage) roots;
  gs_unchecked_list unchecked;  // it points into itself, so a report is not copied
  gs_arena arena;
} gs_diff;

// Compares every run so far with a program's, which is given the same inputs; or each root's latest run with
// an .npz. The caller holds the debugger. It reports progress, and can be cancelled. The caller frees the
// report, even if this fails.
gs_status gs_diff_run(gs_debugger *debugger, const gs_reference *reference, const gs_diff_options *options,
                      gs_diff *out_report, gs_error *err);
void gs_diff_free(gs_diff *report);

// Whether each output of each root was compared in some run.
bool gs_diff_covers_outputs(const gs_diff *report);

#endif
