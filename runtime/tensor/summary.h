// What one pass over a tensor tells. Results are the same bits on any number of threads, and are kept
// on the tensor, so asking again is free. Any thread may call these; `pool` may be NULL.
// A sequence is taken as all of its tensors together.
#ifndef GS_TENSOR_SUMMARY_H
#define GS_TENSOR_SUMMARY_H

#include "base/pool.h"
#include "tensor/tensor.h"

gs_summary gs_tensor_summary(gs_tensor *tensor, gs_pool *pool);

// Quicker than a summary.
bool gs_tensor_is_finite(gs_tensor *tensor, gs_pool *pool);

// For whoever has already seen that every element is finite.
void gs_tensor_mark_finite(gs_tensor *tensor);

// For a tensor that holds only copies of elements of `sources` (NULLs among them are skipped): if they
// are already known to be finite, so is it.
void gs_tensor_inherit_finiteness(gs_tensor *tensor, gs_tensor *const *sources, size_t count);

// For a tensor that holds the elements of `source` in another order.
void gs_tensor_inherit_summary(gs_tensor *tensor, gs_tensor *source);

// A stand-in for a tensor that lies elsewhere, or is gone.
gs_status gs_tensor_of_summary(gs_dtype dtype, const gs_shape *shape, const gs_summary *summary,
                               gs_tensor **out_tensor, gs_error *err);

// Nothing is kept.
gs_summary gs_summarise(gs_dtype dtype, const void *data, size_t count, gs_pool *pool);

// The summary of two sets of elements together.
gs_summary gs_summary_merge(const gs_summary *a, const gs_summary *b);

static inline uint64_t gs_summary_nonfinite(const gs_summary *s) { return s->nan + s->posinf + s->neginf; }
double gs_summary_absmax(const gs_summary *summary);
double gs_summary_rms(const gs_summary *summary);

#endif
