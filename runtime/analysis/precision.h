// What becomes of a float32 program in float16 or bfloat16, and which nodes must stay as they are.
// The caller holds the debugger. A report borrows the debugger's graphs.
#ifndef GS_ANALYSIS_PRECISION_H
#define GS_ANALYSIS_PRECISION_H

#include "debug/debugger.h"
#include "debug/unchecked.h"

typedef struct gs_precision_options {
  gs_dtype dtype;    // GS_FLOAT16 or GS_BFLOAT16
  bool clamps;       // constants are held within the type's range, as some converters do, not cast plainly
  double tolerance;  // the error that is acceptable; 0 for 5%
} gs_precision_options;

// One for each node that makes floats.
typedef struct gs_headroom {
  gs_position position;  // where it first made its largest
  double absmax;         // the largest finite magnitude that it made in float32
  double headroom;       // the type's largest number over that, so below 1 it overflows
  bool kept;             // it must stay in float32
} gs_headroom;

// A parameter or constant with elements that become infinite or zero.
typedef struct gs_lost_constant {
  const gs_value *value;
  uint64_t count, overflowing, vanishing;
  double example;  // the first to overflow, or else to vanish
} gs_lost_constant;

// An error is the largest difference from float32 in any output of any run, over that output's largest
// magnitude. It is 1 if an integer differs, and infinite if a NaN or an infinity appears or disappears, or if
// the run fails.
typedef struct gs_root_precision {
  const gs_graph *root;
  GS_VECTOR(gs_headroom) nodes;  // in the order in which they first ran
  GS_VECTOR(gs_lost_constant) constants;
  size_t kept;
  double error, error_with_kept;  // both are measured by running
  int64_t runs;                   // that were studied
  int64_t worst_step;             // the first that has `error`
} gs_root_precision;

typedef struct gs_precision {
  gs_precision_options options;  // with the defaults filled in
  GS_VECTOR(gs_root_precision) roots;
  gs_unchecked_list unchecked;  // it points into itself, so a report is not copied
  gs_arena arena;
} gs_precision;

// Studies every run of each root so far, by running them again. It reports progress, and can be cancelled.
// The caller frees the report, even if this fails.
gs_status gs_precision_study(gs_debugger *debugger, const gs_precision_options *options,
                             gs_precision *out_report, gs_error *err);
// False if some root's error is above the tolerance even with its nodes kept.
bool gs_precision_is_met(const gs_precision *report);

void gs_precision_free(gs_precision *report);

#endif
