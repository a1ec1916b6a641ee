// The families that make up the operator table. Each is a constant array that ends with an empty row, and
// keeps the rows of one name and domain together.
#ifndef GS_OPS_TABLE_H
#define GS_OPS_TABLE_H

#include "ops/sources.h"

// The counts of inputs hold for all opsets together, and the signature has the rest; see signature.h.
// After the kernel come its detail and, if they are known, the sources.
#define GS_OP_IN(in, called, first, last, min_inputs, max_inputs, parameters, types, traits, kernel, ...)    \
  {                                                                                                          \
    .name = (called), .domain = (in), .since = (first), .until = (last),                                     \
    .inputs = {(min_inputs), (max_inputs)}, .signature = (parameters), .dtypes = (types), .flags = (traits), \
    .run = (kernel), .detail = __VA_ARGS__                                                                   \
  }
#define GS_OP(name, since, ...) GS_OP_IN(NULL, name, since, 0, __VA_ARGS__)
#define GS_MICROSOFT_OP(name, ...) GS_OP_IN(GS_MICROSOFT, name, 1, 0, __VA_ARGS__)

// Details for a kernel that serves two operators.
#define GS_YES (&(const bool){true})
#define GS_NO (&(const bool){false})

extern const gs_op gs_ops_algebra[], gs_ops_arithmetic[], gs_ops_attention[], gs_ops_cast[], gs_ops_control[],
    gs_ops_conv[], gs_ops_create[], gs_ops_gather[], gs_ops_layout[], gs_ops_matmul[], gs_ops_normalize[],
    gs_ops_pooling[], gs_ops_quantize[], gs_ops_random[], gs_ops_recurrent[], gs_ops_reduce[],
    gs_ops_resize[], gs_ops_sample[], gs_ops_sequence[], gs_ops_shape[], gs_ops_signal[], gs_ops_sort[],
    gs_ops_training[], gs_ops_unary[];
extern const gs_op gs_ops_fused[], gs_ops_fused_attention[], gs_ops_low_bit[], gs_ops_qlinear[];

extern const gs_op gs_op_function_call;

#endif
