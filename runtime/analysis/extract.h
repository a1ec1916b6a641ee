// A piece of a run as an ONNX test case. The caller holds the debugger; a case borrows nothing.
#ifndef GS_ANALYSIS_EXTRACT_H
#define GS_ANALYSIS_EXTRACT_H

#include "debug/debugger.h"
#include "onnx/write.h"
#include "tensor/npy.h"

// Parameters and constants are inside the model. gs_onnx_write_value makes the input_N.pb and output_N.pb of
// ONNX's own layout from the tensors, and gs_npz_save an .npz.
typedef struct gs_test_case {
  gs_bytes model;
  gs_named_tensors inputs, outputs;  // in the model's order; the outputs are as they were computed here
  size_t node_count;
} gs_test_case;

// The node's last execution by `at`, which may be GS_NOW. `root` may be "", and `node` ROOT:NAME. A node that
// has bodies takes them along. The caller frees the case, even if this fails.
gs_status gs_extract_node(gs_debugger *debugger, const char *root, const char *node, gs_moment at,
                          gs_test_case *out_case, gs_error *err);

// The nodes of the path that ran in the same run as its origin. The cause is one that this debugger found.
gs_status gs_extract_cause(gs_debugger *debugger, const gs_cause *cause, gs_test_case *out_case,
                           gs_error *err);

void gs_test_case_free(gs_test_case *test_case);

#endif
