// What becomes of a float32 program in float16, bfloat16 or int8, and which nodes must stay as they are.
// docs/reference/precision.md has the method. The caller holds the debugger.
#ifndef GS_ANALYSIS_PRECISION_PRECISION_H
#define GS_ANALYSIS_PRECISION_PRECISION_H

#include "debug/debugger.h"
#include "rpc/messages.h"

// Zero gives the default for each number.
typedef struct gs_precision_options {
  gs_dtype dtype;    // GS_FLOAT16, GS_BFLOAT16 or GS_INT8
  bool clamps;       // constants are held within the type's range, as some converters do, not cast plainly
  double tolerance;  // the error that is acceptable
  double margin;     // how many times larger than any that was seen a value may be, and still fit
  int64_t search_ns;
  const char *output;  // where to write the model, or NULL; with several roots, each one's name goes before
                       // the ending
} gs_precision_options;

// Studies every run of each root so far, by running them again. It reports progress, and can be cancelled.
// The report lies in the arena.
gs_status gs_precision_study(gs_debugger *debugger, const gs_precision_options *options, gs_arena *arena,
                             gs_pb_precision_report **out_report, gs_error *err);

#endif
