// Whether a tensor fits a root's input. Any thread may call these. Messages say what the model expects.
#ifndef GS_EXEC_FIT_H
#define GS_EXEC_FIT_H

#include "graph/graph.h"

gs_status gs_input_check(const gs_value *input, gs_dtype dtype, const gs_shape *shape, gs_error *err);

// Replaces the tensor with one of the input's type. Floats may be rounded, but a value that the type
// cannot hold is refused.
gs_status gs_input_convert(const gs_value *input, gs_tensor **tensor, gs_error *err);

#endif
