// The study of one root. Private to precision.
//
// Every error is measured on a real graph: the root is rewritten with some of its nodes converted, and that
// graph is run in the root's place on the inputs of a sample. The file that is written is that same graph.
//
// 1. The list of kept nodes only grows.
// 2. Ranges, and so the list, come from the samples that are not held out. One that has failed the check is
//    held out no longer, and others take its place.
#ifndef GS_ANALYSIS_PRECISION_STATE_H
#define GS_ANALYSIS_PRECISION_STATE_H

#include "analysis/compare.h"
#include "analysis/precision/precision.h"
#include "analysis/unchecked.h"
#include "debug/replay.h"
#include "graph/lookup.h"
#include "graph/traits.h"

// Of the finite elements. It always takes in zero, and the magnitude leaves out masks.
typedef struct gs_range {
  double low, high, magnitude;
} gs_range;

typedef struct gs_quantised_weight {
  gs_tensor *integers, *scales;
} gs_quantised_weight;

enum { GS_BY_ROW, GS_BY_COLUMN, GS_AS_TABLE, GS_WEIGHT_FORMS };

typedef struct gs_value_facts {
  gs_dtype dtype;  // GS_UNTYPED if no run has made it
  size_t rank;
  bool is_output;
  bool is_variable;  // a parameter that other roots share, or that has not always had its first value
  gs_tensor *constant;
  gs_range range, held_out_range, latest_range;  // the last is of the run being measured
  gs_pb_lost_constant *lost;

  // A constant's converted forms, made at first need.
  gs_tensor *narrowed;
  gs_quantised_weight quantised[GS_WEIGHT_FORMS];
} gs_value_facts;

// As a Headroom's `kept_for` names them.
typedef enum gs_kept_for {
  GS_NOT_KEPT,
  GS_FOR_RANGE,
  GS_FOR_INTEGER,
  GS_FOR_SIZE,
  GS_FOR_PHASE,
  GS_FOR_ERROR,
  GS_FOR_READER
} gs_kept_for;

typedef struct gs_node_facts {
  bool is_candidate;  // it can be converted
  gs_kept_for kept;
  double absmax;           // that it has made, masks included
  gs_position largest_at;  // its root is NULL if the node has not run
  size_t order;            // in which the nodes first ran
} gs_node_facts;

// A run's inputs, and its outputs in float32.
typedef struct gs_study_sample {
  int64_t step, run;
  uint64_t events;
  bool is_held_out, is_edited;
  bool is_rotated;      // it is made from the run's inputs, and is not one of the program's
  gs_tensor **tensors;  // by value, for inputs, variables and outputs; NULL if they have to be fetched again

  uint64_t version;  // of the list with which the next two were measured
  double error;
  gs_similarity similarity;
} gs_study_sample;

// Neighbouring candidates, and their error when they alone are converted.
typedef struct gs_group {
  gs_ids nodes;
  double error;
} gs_group;

typedef struct gs_root_study {
  gs_debugger *debugger;
  const gs_precision_options *options;  // with the defaults filled in
  const gs_graph *graph;
  gs_value_facts *values;
  gs_node_facts *nodes;
  size_t nodes_run;
  uint64_t version;  // counts the changes to the list and the ranges

  GS_VECTOR(gs_study_sample *)
  samples;  // the program's come first, latest first; no two have the same inputs
  gs_map sample_hashes;
  size_t sample_bytes;
  gs_study_sample *fetched;  // the one that is held beyond the budget, or NULL
  int64_t rotations;

  GS_VECTOR(gs_group) groups;
  int64_t search_ns_left;
  bool *converts;    // by node: the next trial's choice
  gs_error failure;  // of the latest trial that failed

  const char *activity;  // for progress
  int64_t done, total, trials;
  gs_pb_root_precision *result;
  gs_unchecked_list *unchecked;
  gs_arena *arena;
  gs_error *err;
} gs_root_study;

static inline bool gs_is_float32(const gs_root_study *s, gs_id value) {
  return value != GS_NONE && s->values[value].dtype == GS_FLOAT32;
}

// NULL unless it is float32, and the same in every run.
static inline gs_tensor *gs_weight_of(const gs_root_study *s, gs_id value) {
  return gs_is_float32(s, value) && !s->values[value].is_variable ? s->values[value].constant : NULL;
}

// A list aims below the tolerance, to leave room for inputs that it has not seen.
static inline double gs_aim_of(const gs_root_study *s) { return 0.75 * s->options->tolerance; }

// ---- ranges.c

// Takes note of one value of a run in float32. Only the program's own runs go into the report.
gs_status gs_measure_value(gs_root_study *s, const gs_position *at, gs_id id, gs_tensor *tensor,
                           bool is_reported);

// Adds the latest run's ranges to those of the samples that are held out, or of the others.
void gs_merge_ranges(gs_root_study *s, bool is_held_out);
void gs_adopt_held_out_ranges(gs_root_study *s);

double gs_clamped(gs_dtype dtype, double x);

// ---- samples.c

// Goes through the root's runs, and holds out every fourth. GS_NOT_FOUND if none has got to an output.
gs_status gs_collect_samples(gs_root_study *s);

// Adds held-out samples that are made from the program's, if any can be made that are new.
gs_status gs_add_rotated_samples(gs_root_study *s);

// Runs a graph in the root's place. A run that fails has an infinite error.
gs_status gs_try_graph(gs_root_study *s, const gs_graph *graph, gs_study_sample *sample, double *out_error,
                       gs_similarity *out_similarity);

void gs_free_samples(gs_root_study *s);

// ---- narrow.c and quantise.c

bool gs_can_narrow(const gs_root_study *s, const gs_node *node);
bool gs_can_quantise(const gs_root_study *s, const gs_node *node);

// Both convert the nodes that `s->converts` marks. Inputs, outputs and variables keep their names and types.
// The graph borrows from the root's.
gs_status gs_narrow(gs_root_study *s, gs_graph **out_graph);
gs_status gs_quantise(gs_root_study *s, gs_graph **out_graph);

// Whether rounding would change it.
bool gs_is_inexact(gs_dtype dtype, const gs_tensor *constant);

// ---- risks.c

// Keeps the nodes that other inputs could well break, whether these do or not.
gs_status gs_keep_risky_nodes(gs_root_study *s);

// ---- search.c

void gs_keep(gs_root_study *s, gs_id node, gs_kept_for reason);

// The root with every candidate converted that is not kept.
gs_status gs_convert_unkept(gs_root_study *s, gs_graph **out_graph);

// Keeps more nodes, until a sample that is now beyond the aim is within it.
gs_status gs_search(gs_root_study *s, gs_study_sample *sample);

// ---- list.c

// Both set the result's errors: the first of the list that it finds, the second of a graph read from a file.
gs_status gs_find_list(gs_root_study *s);
gs_status gs_check_graph(gs_root_study *s, const gs_graph *graph);

// ---- file.c

// Fails at once for a path that must not be written.
gs_status gs_choose_path(const gs_root_study *s, const char **out_path);

// Leaves nothing behind unless the file is within the tolerance.
gs_status gs_write_model(gs_root_study *s, const char *path);

#endif
