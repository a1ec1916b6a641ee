// The parts that attention operators are composed of. They follow the rules of kernel.h. Heads are
// [batch, head, position, feature], and one head of keys or values may serve a group of the query's.
#ifndef GS_OPS_ATTENTION_H
#define GS_OPS_ATTENTION_H

#include "ops/kernel.h"

// Takes [batch, position, features] apart, and leaves heads as they are.
gs_tensor *gs_split_heads(gs_call *call, gs_tensor *x, int64_t heads);
gs_tensor *gs_merge_heads(gs_call *call, gs_tensor *y);  // back to the rank of input 0

gs_tensor *gs_multiply_heads(gs_call *call, gs_tensor *x, gs_tensor *shared);
gs_tensor *gs_after_past(gs_call *call, gs_tensor *past, gs_tensor *x);  // `past` may be NULL

// Reads the node's "scale" and "softcap". The product is rounded to the type of `q`, and then widened.
gs_tensor *gs_attention_scores(gs_call *call, gs_tensor *q, gs_tensor *k);
gs_tensor *gs_attention_weights(gs_call *call, gs_tensor *scores);
gs_tensor *gs_weigh_values(gs_call *call, gs_tensor *weights, gs_tensor *v);  // and merges the heads

// Turns the first `rotated` features of each head, or all with 0. Angles are [batch, position, rotated / 2].
gs_tensor *gs_rotate(gs_call *call, gs_tensor *x, gs_tensor *cosines, gs_tensor *sines, int64_t rotated,
                     bool interleaved);

#endif
