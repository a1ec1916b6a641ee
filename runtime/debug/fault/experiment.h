// Whether something matters to a run's results is found by running again with it changed.
//
// A suspect is a node or source, with the elements of it that are in question:
//
//   sort      its elements                             unchanged (the control)   changed
//   maker     NaNs and infinities that it made         all are made finite       they are left as they are
//   decider   results that a NaN decided               the run as it was         they are decided otherwise
//   overflow  results too large for their usual type   a rerun in float64        they overflow again
//
// The elements of the chosen suspects are numbered in the order in which the run comes to them. So if
// changing all of them changes the results, halving finds one that does. Private to `fault`; the caller holds
// the debugger.
#ifndef GS_DEBUG_FAULT_EXPERIMENT_H
#define GS_DEBUG_FAULT_EXPERIMENT_H

#include "debug/fault/tape.h"

typedef enum gs_suspect_sort { GS_MAKER, GS_DECIDER, GS_OVERFLOW, GS_SUSPECT_SORTS } gs_suspect_sort;

typedef struct gs_infinite_element {
  uint64_t event;
  size_t offset;
  uint32_t slot;
  float number;
} gs_infinite_element;

typedef struct gs_suspect {
  const void *subject;  // the node, or the source's value
  const char *name;
  gs_fact first;    // of its elements, in the run as it was
  bool is_settled;  // it needs no experiment, or no more
  bool is_chosen, is_at_pole;
  bool is_saturated;  // it overflowed in float64 too, and was held at the largest number
  bool is_followed;   // to `origin`, which is NULL if that was reported in an earlier run
  const void *origin;
  // Of an overflow, in the run as it was. In float64 the one at a pole need not even be large.
  GS_VECTOR(gs_infinite_element) infinities;
  size_t next_infinity;  // in a rerun
} gs_suspect;

// The tensors that a run gave, with each sequence laid out.
typedef struct gs_run_result {
  gs_tensor *tensor;
  gs_id value;
} gs_run_result;
typedef GS_VECTOR(gs_run_result) gs_run_results;

// Set the first two fields, and zero the rest.
typedef struct gs_experiments {
  gs_debugger *debugger;
  const gs_node *failed_node;
  gs_tape *tape;  // of the run as it was; whoever calls gs_experiments_open owns it
  gs_run_results results;
  struct {
    GS_VECTOR(gs_suspect) list;
    gs_map places;  // by subject, plus one
  } suspects[GS_SUSPECT_SORTS];
  gs_dtype *usual_types;  // by value
  bool *is_widened;       // by node
  gs_variation in_float64;
  size_t reruns, infinities;
  bool has_unlisted_infinities;  // there was no room for them
} gs_experiments;

// Records the run, and finds its results and suspects.
gs_status gs_experiments_open(gs_experiments *trials, const gs_position *run, gs_error *err);
void gs_experiments_close(gs_experiments *trials);

// Zero it to start.
typedef struct gs_outcome {
  gs_run_results results;
  bool has_failed;  // the rerun did, or did not end, or one too many was asked for
  gs_error why;
  uint64_t changed;  // elements
  struct gs_change {
    gs_suspect *suspect;
    uint64_t event;  // 0 for a source
    size_t slot, offset;
  } last;
} gs_outcome;

void gs_outcome_free(gs_outcome *outcome);

// Runs again with none of the sort's elements changed. `out` is replaced.
gs_status gs_run_control(gs_experiments *trials, gs_suspect_sort sort, gs_outcome *out, gs_error *err);

// Looks among the suspects that are not settled for an element that matters. `out->last.suspect` is left NULL
// if none does; otherwise the outcome is of a rerun that failed or gave other results than `control`.
gs_status gs_find_pivot(gs_experiments *trials, gs_suspect_sort sort, const gs_run_results *control,
                        gs_outcome *out, gs_error *err);

// Whether a result is other than the control's, as the sort sees that. If their shapes agree, `*out_offset`
// is the most telling element, and otherwise SIZE_MAX.
bool gs_result_differs(gs_suspect_sort sort, gs_dtype usual_type, gs_tensor *result, gs_tensor *control,
                       size_t *out_offset);

#endif
