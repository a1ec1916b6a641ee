// Where a program's numbers part from a reference's. docs/reference/diff.md has the method. One thread at a
// time uses a reference.
#ifndef GS_ANALYSIS_DIFF_DIFF_H
#define GS_ANALYSIS_DIFF_DIFF_H

#include "debug/debugger.h"
#include "exec/options.h"
#include "rpc/messages.h"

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

// Compares every run so far with a program's, which is given the same inputs; or each root's latest run with
// an .npz. The caller holds the debugger. It reports progress, and can be cancelled. The report lies in the
// arena.
gs_status gs_diff_run(gs_debugger *debugger, const gs_reference *reference, const gs_diff_options *options,
                      gs_arena *arena, gs_pb_diff_report **out_report, gs_error *err);

#endif
