// Attention and its companions, composed from other operators.
#include "ops/attention.h"

#include "ops/table.h"

gs_tensor *gs_split_heads(gs_call *call, gs_tensor *x, int64_t heads) {
  if (x->shape.rank == 4) return x;
  if (x->shape.rank != 3)
    (void)gs_refuse(call, "an input has shape %s, and must have 3 or 4 axes", GS_SHAPE_OF(x));
  const int64_t *dims = x->shape.dims;
  return gs_permute(call, gs_view(call, x, GS_SHAPE(dims[0], dims[1], heads, dims[2] / heads)),
                    GS_SHAPE(0, 2, 1, 3));
}

static gs_tensor *split_heads(gs_call *call, gs_tensor *x, const char *attribute) {
  return x->shape.rank == 4 ? x : gs_split_heads(call, x, gs_argument_size(call, GS_NO_INPUT, attribute, 0));
}

gs_tensor *gs_merge_heads(gs_call *call, gs_tensor *y) {
  if (call->inputs[0]->shape.rank == 4) return y;
  const int64_t *dims = y->shape.dims;
  return gs_view(call, gs_permute(call, y, GS_SHAPE(0, 2, 1, 3)),
                 GS_SHAPE(dims[0], dims[2], dims[1] * dims[3]));
}

// The heads of a group are taken as more rows of one, so that the head that they share is not copied.
gs_tensor *gs_multiply_heads(gs_call *call, gs_tensor *x, gs_tensor *shared) {
  const int64_t *dims = x->shape.dims, groups = shared->shape.dims[1];
  if (groups == dims[1]) return gs_do(call, "MatMul", x, shared);
  if (groups == 0 || dims[1] % groups)
    (void)gs_refuse(call, "%" PRId64 " heads cannot serve %" PRId64, groups, dims[1]);
  x = gs_view(call, x, GS_SHAPE(dims[0], groups, dims[1] / GS_MAX(groups, 1) * dims[2], dims[3]));
  x = gs_do(call, "MatMul", x, shared);
  return gs_view(call, x, GS_SHAPE(x->shape.dims[0], dims[1], dims[2], x->shape.dims[3]));
}

static double scale_for(const gs_call *call, const gs_tensor *q) {
  float scale = gs_attribute_float(call->node, "scale", 0);
  return scale != 0 ? scale : 1 / sqrt((double)q->shape.dims[3]);
}

gs_tensor *gs_attention_scores(gs_call *call, gs_tensor *q, gs_tensor *k) {
  gs_stage(call, "attention scores");
  q = gs_as(call, gs_do_number(call, "Mul", gs_widened(call, q), scale_for(call, q)), q->dtype);
  gs_tensor *scores = gs_widened(call, gs_multiply_heads(call, q, gs_permute(call, k, GS_SHAPE(0, 1, 3, 2))));
  float cap = gs_attribute_float(call->node, "softcap", 0);
  if (cap > 0)
    scores = gs_do_number(call, "Mul", gs_do(call, "Tanh", gs_do_number(call, "Div", scores, cap)), cap);
  gs_stage(call, "masked scores");
  return scores;
}

gs_tensor *gs_attention_weights(gs_call *call, gs_tensor *scores) {
  gs_stage(call, "attention weights");
  return gs_as(call, gs_do(call, "Softmax", gs_in_precision(call, scores, "softmax_precision")),
               scores->dtype);
}

gs_tensor *gs_weigh_values(gs_call *call, gs_tensor *weights, gs_tensor *v) {
  gs_stage(call, "weighted values");
  return gs_merge_heads(call, gs_multiply_heads(call, weights, gs_widened(call, v)));
}

gs_tensor *gs_after_past(gs_call *call, gs_tensor *past, gs_tensor *x) {
  return past ? gs_join(call, (gs_tensor *[]){past, x}, 2, 2, false) : x;
}

static gs_tensor *add_mask(gs_call *call, gs_tensor *scores, gs_tensor *mask) {
  gs_tensor *closed = gs_scalar(call, scores->dtype, -INFINITY);
  mask = mask->dtype == GS_BOOL ? gs_do(call, "Where", mask, gs_scalar(call, scores->dtype, 0), closed)
                                : gs_as(call, mask, scores->dtype);
  int64_t missing = mask->shape.rank ? scores->shape.dims[3] - mask->shape.dims[mask->shape.rank - 1] : 0;
  if (missing > 0) mask = gs_do(call, "Pad", mask, GS_LIST(call, 0, missing), closed, GS_LIST(call, -1));
  return gs_do(call, "Add", scores, mask);
}

static gs_status run_attention(gs_call *call) {
  enum { Q, K, V, MASK, PAST_K, PAST_V, LENGTHS };
  gs_tensor *q = split_heads(call, call->inputs[Q], "q_num_heads"), *past = gs_input(call, PAST_K);
  gs_tensor *k = gs_after_past(call, past, split_heads(call, call->inputs[K], "kv_num_heads"));
  gs_tensor *v =
      gs_after_past(call, gs_input(call, PAST_V), split_heads(call, call->inputs[V], "kv_num_heads"));
  gs_tensor *stages[4], *scores = stages[0] = stages[1] = gs_attention_scores(call, q, k);
  gs_tensor *keys = gs_count_from(call, 0, k->shape.dims[2]);
  GS_TRY(call->failure);
  if (gs_input(call, MASK)) scores = add_mask(call, scores, call->inputs[MASK]);
  if (gs_flag(call, "is_causal", false)) {
    gs_tensor *queries = gs_count_from(call, past ? past->shape.dims[2] : 0, q->shape.dims[2]);
    scores =
        add_mask(call, scores,
                 gs_do(call, "LessOrEqual", keys, gs_view(call, queries, GS_SHAPE(q->shape.dims[2], 1))));
  }
  if (gs_input(call, LENGTHS)) {
    gs_tensor *lengths = gs_view(call, call->inputs[LENGTHS], GS_SHAPE(q->shape.dims[0], 1, 1, 1));
    scores = add_mask(call, scores, gs_do(call, "Less", keys, lengths));
  }
  stages[2] = scores;
  stages[3] = gs_attention_weights(call, scores);
  GS_TRY(gs_give(call, 0, gs_weigh_values(call, stages[3], v)));
  GS_TRY(gs_give(call, 1, k));
  GS_TRY(gs_give(call, 2, v));
  return gs_give(call, 3,
                 stages[gs_index(call, gs_attribute_int(call->node, "qk_matmul_output_mode", 0), 4)]);
}

static gs_tensor *modify(gs_call *call, const char *name, gs_tensor *x) {
  const gs_attribute *body = gs_attribute_find(call->node, name, GS_ATTRIBUTE_BLOCK);
  if (!body || call->failure) return x;
  const gs_block *block = call->graph && call->services ? &call->graph->blocks.items[body->block] : NULL;
  if (!block || block->inputs.count != 1 || block->outputs.count != 1) {
    (void)gs_refuse(call, "%s must be a graph with one input and one output", name);
    return x;
  }
  gs_tensor *y = NULL;
  y = gs_hold(call, call->services->run_body(call, body->block, -1, &x, &y), &y);
  if (y->dtype != x->dtype || !gs_shape_equal(&y->shape, &x->shape))
    (void)gs_refuse(call, "%s must keep its input's type and shape", name);
  return y;
}

static gs_status run_flex_attention(gs_call *call) {
  gs_tensor *q = split_heads(call, call->inputs[0], "heads"),
            *k = split_heads(call, call->inputs[1], "heads");
  gs_tensor *v = split_heads(call, call->inputs[2], "heads");
  gs_tensor *scores = gs_as(call, gs_attention_scores(call, q, k),
                            gs_argument_dtype(call, "softmax_precision", q->dtype, GS_FLOATS));
  gs_tensor *weights = modify(call, "prob_mod", gs_do(call, "Softmax", modify(call, "score_mod", scores)));
  return gs_give(call, 0, gs_multiply_heads(call, gs_as(call, weights, v->dtype), v));
}

// One position of heads, as a row or a column for each head.
static gs_tensor *row_at(gs_call *call, gs_tensor *heads, int64_t time) {
  return gs_part(call, heads, 2, time, time + 1);
}
static gs_tensor *column_at(gs_call *call, gs_tensor *heads, int64_t time) {
  return gs_permute(call, row_at(call, heads, time), GS_SHAPE(0, 1, 3, 2));
}

static gs_status run_linear_attention(gs_call *call) {
  enum { Q, K, V, PAST, DECAY, BETA };
  int rule = gs_argument_choice(call, "update_rule");
  bool gated = rule <= 1, delta = rule == 0 || rule == 2;
  gs_tensor *q = split_heads(call, call->inputs[Q], "q_num_heads"),
            *k = split_heads(call, call->inputs[K], "kv_num_heads");
  gs_tensor *v = split_heads(call, call->inputs[V], "kv_num_heads"), *decay = gs_input(call, DECAY),
            *beta = gs_input(call, BETA);
  GS_REQUIRE(call, gated == !!decay && delta == !!beta, "decay and beta do not suit the update rule");
  if (decay) decay = gs_do(call, "Exp", split_heads(call, decay, "kv_num_heads"));
  if (beta) beta = gs_do(call, "Unsqueeze", gs_permute(call, beta, GS_SHAPE(0, 2, 1)), GS_LIST(call, 3));
  const int64_t *dims = q->shape.dims;
  gs_tensor *state =
      gs_full(call, q->dtype, GS_SHAPE(dims[0], k->shape.dims[1], dims[3], v->shape.dims[3]), 0);
  if (gs_input(call, PAST)) state = gs_view(call, gs_as(call, call->inputs[PAST], q->dtype), &state->shape);
  gs_tensor *y = gs_new(call, q->dtype, GS_SHAPE(dims[2], dims[0], dims[1], v->shape.dims[3]));
  size_t mark = call->temporaries.count;
  for (int64_t time = 0; time < dims[2] && y->count && !call->failure; time++) {
    gs_tensor *value = row_at(call, v, time);
    if (decay) state = gs_do(call, "Mul", state, column_at(call, decay, time));
    if (beta)
      value = gs_do(call, "Mul", row_at(call, beta, time),
                    gs_do(call, "Sub", value, gs_do(call, "MatMul", row_at(call, k, time), state)));
    state = gs_do(call, "Add", state, gs_do(call, "Mul", column_at(call, k, time), value));
    gs_tensor *read = gs_multiply_heads(call, row_at(call, q, time), state);
    read = gs_view(call, read, GS_SHAPE((int64_t)y->count / dims[2]));
    memcpy(gs_at(y, (size_t)time * read->count), read->data, gs_tensor_bytes(read));
    gs_sweep(call, mark, &state, 1);
  }
  y = gs_permute(call, gs_do_number(call, "Mul", y, scale_for(call, q)), GS_SHAPE(1, 2, 0, 3));
  if (gs_input(call, PAST)) call->results[1] = call->stored[PAST]->dtype;
  GS_TRY(gs_give(call, 0, gs_merge_heads(call, y)));
  return gs_give(call, 1, state);
}

gs_tensor *gs_rotate(gs_call *call, gs_tensor *x, gs_tensor *cosines, gs_tensor *sines, int64_t rotated,
                     bool interleaved) {
  int64_t features = x->shape.dims[3];
  if (rotated == 0) rotated = features;
  if (rotated < 0 || rotated > features || rotated % 2) {
    (void)gs_refuse(call, "%" PRId64 " of %" PRId64 " features cannot be rotated", rotated, features);
    return x;
  }
  gs_stage(call, "rotation");
  cosines = gs_do(call, "Unsqueeze", cosines, GS_LIST(call, 1));
  sines = gs_do(call, "Unsqueeze", sines, GS_LIST(call, 1));
  gs_tensor *pair[2];
  for (int64_t i = 0; i < 2; i++)
    pair[i] = interleaved ? gs_do(call, "Slice", x, GS_LIST(call, i), GS_LIST(call, rotated),
                                  GS_LIST(call, 3), GS_LIST(call, 2))
                          : gs_part(call, x, 3, i * rotated / 2, (i + 1) * rotated / 2);
  gs_tensor *turned[] = {
      gs_do(call, "Sub", gs_do(call, "Mul", cosines, pair[0]), gs_do(call, "Mul", sines, pair[1])),
      gs_do(call, "Add", gs_do(call, "Mul", sines, pair[0]), gs_do(call, "Mul", cosines, pair[1]))};
  gs_shape shape = x->shape;
  shape.dims[3] = rotated;
  gs_tensor *parts[] = {gs_view(call, gs_join(call, turned, 2, -1, interleaved), &shape),
                        gs_part(call, x, 3, rotated, features)};
  return gs_join(call, parts, 2, 3, false);
}

static gs_tensor *angles(gs_call *call, size_t input) {
  return gs_input(call, 3) ? gs_do(call, "Gather", call->inputs[input], call->inputs[3])
                           : call->inputs[input];
}

static gs_status run_rotary_embedding(gs_call *call) {
  gs_tensor *y =
      gs_rotate(call, split_heads(call, call->inputs[0], "num_heads"), angles(call, 1), angles(call, 2),
                gs_attribute_int(call->node, "rotary_embedding_dim", 0), gs_flag(call, "interleaved", false));
  return gs_give(call, 0, gs_merge_heads(call, y));
}

static gs_status run_causal_conv(gs_call *call) {
  gs_tensor *x = call->inputs[0], *w = call->inputs[1], *past = gs_input(call, 3);
  GS_REQUIRE(call, x->shape.rank == 3 && w->shape.rank == 3,
             "the input and the weights must have three axes");
  const gs_shape *state = GS_SHAPE(x->shape.dims[0], x->shape.dims[1], w->shape.dims[2] - 1);
  gs_tensor *all =
      gs_after_past(call, past ? gs_view(call, past, state) : gs_full(call, x->dtype, state, 0), x);
  gs_tensor *y =
      gs_do_with(call, "Conv", GS_WITH(GS_INT("group", x->shape.dims[1])), all, w, gs_input(call, 2));
  GS_TRY(gs_give(call, 0, gs_argument_choice(call, "activation") ? gs_do(call, "Swish", y) : y));
  return gs_give(call, 1, gs_part(call, all, 2, x->shape.dims[2], INT64_MAX));
}

const gs_op gs_ops_attention[] = {
    GS_OP("Attention", 23, 3, 7,
          "q_num_heads:int kv_num_heads:int scale:float softcap:float is_causal:int "
          "softmax_precision:int qk_matmul_output_mode:int nonpad_kv_seqlen@24:in6",
          GS_FLOATS, GS_OP_WIDENS | GS_OP_COMPOSED, run_attention, NULL),
    GS_OP("LinearAttention", 27, 3, 6,
          "q_num_heads!:int kv_num_heads!:int scale:float chunk_size:int "
          "update_rule:gated_delta|gated|delta|linear",
          GS_FLOATS, GS_OP_WIDENS, run_linear_attention, NULL),
    GS_OP("RotaryEmbedding", 23, 3, 4, "num_heads:int rotary_embedding_dim:int interleaved:int", GS_FLOATS,
          GS_OP_WIDENS | GS_OP_COMPOSED, run_rotary_embedding, NULL),
    GS_OP("CausalConvWithState", 27, 2, 4, "activation:none|silu|swish", GS_FLOATS,
          GS_OP_WIDENS | GS_OP_COMPOSED, run_causal_conv, NULL),
    GS_OP_IN("ai.onnx.preview", "FlexAttention", 1, 0, 3, 3,
             "scale:float softmax_precision:int score_mod:graph prob_mod:graph", GS_FLOATS,
             GS_OP_WIDENS | GS_OP_BODIES, run_flex_attention, NULL),
    {0},
};
