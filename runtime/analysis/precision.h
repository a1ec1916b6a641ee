// What becomes of a float32 program in float16 or bfloat16, and which nodes must stay as they are.
// The caller holds the debugger.
#ifndef GS_ANALYSIS_PRECISION_H
#define GS_ANALYSIS_PRECISION_H

#include "debug/debugger.h"
#include "rpc/messages.h"

typedef struct gs_precision_options {
  gs_dtype dtype;    // GS_FLOAT16 or GS_BFLOAT16
  bool clamps;       // constants are held within the type's range, as some converters do, not cast plainly
  double tolerance;  // the error that is acceptable; 0 for 5%
} gs_precision_options;

// Studies every run of each root so far, by running them again. It reports progress, and can be cancelled.
// The report lies in the arena.
gs_status gs_precision_study(gs_debugger *debugger, const gs_precision_options *options, gs_arena *arena,
                             gs_pb_precision_report **out_report, gs_error *err);

#endif
