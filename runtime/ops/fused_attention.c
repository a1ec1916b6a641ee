// onnxruntime's attention operators. Masks are added, and softmax is taken, in the working type. What its GPU
// kernels store in a half type is rounded to that: the projections, and the scores unless queries are
// grouped, for which it has only kernels that never store them.
#include <float.h>

#include "ops/attention.h"
#include "ops/quantize.h"
#include "ops/table.h"

static int64_t heads_of(gs_call *call) { return gs_argument_size(call, GS_NO_INPUT, "num_heads", 0); }

// One number for each item of the batch, to broadcast against scores.
static gs_tensor *per_item(gs_call *call, gs_tensor *numbers, int64_t batch) {
  return gs_view(call, gs_as(call, numbers, GS_INT64), GS_SHAPE(batch, 1, 1, 1));
}

static gs_tensor *where_else(gs_call *call, gs_tensor *is_kept, gs_tensor *x, double otherwise) {
  return gs_do(call, "Where", is_kept, x, gs_scalar(call, x->dtype, otherwise));
}

// ---- Attention, QAttention and MultiHeadAttention

// A mask has a number for each key, or for each query and key. A vector has the ends of the items' keys, and
// may go on with their starts.
static gs_tensor *visible_keys(gs_call *call, gs_tensor *mask, gs_tensor *keys, int64_t batch) {
  const gs_shape *shape = &mask->shape;
  if (shape->rank == 2 || shape->rank == 3) {
    mask = gs_view(
        call, mask,
        GS_SHAPE(shape->dims[0], 1, shape->rank == 3 ? shape->dims[1] : 1, shape->dims[shape->rank - 1]));
    return gs_do_number(call, "Greater", mask, 0);
  }
  int64_t count = (int64_t)mask->count;
  if (shape->rank != 1 || (count != batch && count != 2 * batch && count != 3 * batch + 2))
    (void)gs_lack(call, "a mask of shape %s is not supported for a batch of %" PRId64, GS_SHAPE_OF(mask),
                  batch);
  gs_tensor *visible = gs_do(call, "Less", keys, per_item(call, gs_part(call, mask, 0, 0, batch), batch));
  if (count != 2 * batch) return visible;
  gs_tensor *starts = per_item(call, gs_part(call, mask, 0, batch, count), batch);
  return gs_do(call, "And", visible, gs_do(call, "GreaterOrEqual", keys, starts));
}

// Gives output 0, and the scores as they go into the softmax. `past` keys come before the first query.
static gs_tensor *attend(gs_call *call, gs_tensor *const qkv[3], int64_t past, gs_tensor *mask,
                         gs_tensor *bias) {
  gs_tensor *scores = gs_attention_scores(call, qkv[0], qkv[1]);
  int64_t batch = scores->shape.dims[0], queries = scores->shape.dims[2];
  gs_tensor *keys = gs_count_from(call, 0, scores->shape.dims[3]), *zero = gs_scalar(call, scores->dtype, 0);
  gs_tensor *added = mask ? where_else(call, visible_keys(call, mask, keys, batch), zero,
                                       gs_attribute_float(call->node, "mask_filter_value", -10000))
                          : NULL;
  if (gs_flag(call, "unidirectional", false) && queries > 1) {
    // A half score can overflow to -inf, and the future must not outweigh it.
    double future = gs_dtype_in(qkv[0]->dtype, GS_HALVES) ? -INFINITY : -FLT_MAX;
    gs_tensor *places = gs_view(call, gs_count_from(call, past, queries), GS_SHAPE(queries, 1));
    added = where_else(call, gs_do(call, "LessOrEqual", keys, places), added ? added : zero, future);
  }
  if (bias) added = added ? gs_do(call, "Add", added, gs_widened(call, bias)) : gs_widened(call, bias);
  scores = gs_add_bias(call, scores, added);
  call->results[0] = qkv[0]->dtype;
  gs_give(call, 0, gs_weigh_values(call, gs_attention_weights(call, scores), qkv[2]));
  return scores;
}

// `projected` has the queries, keys and values side by side. `past` has the keys and the values stacked.
static gs_status attend_to_self(gs_call *call, gs_tensor *projected, gs_tensor *mask, gs_tensor *past,
                                gs_tensor *bias) {
  gs_integers sizes = gs_argument_integers(call, GS_NO_INPUT, "qkv_hidden_sizes");
  int64_t width = projected->shape.dims[2], first = 0;
  gs_tensor *qkv[3];
  GS_REQUIRE(call, projected->shape.rank == 3, "the input must be [batch, position, features]");
  GS_REQUIRE(call, !sizes.count || sizes.count == 3, "qkv_hidden_sizes must have three numbers");
  for (int64_t i = 0; i < 3; i++) {
    int64_t end = gs_plus(call, first, sizes.count ? sizes.items[i] : width / 3);
    qkv[i] = gs_split_heads(call, gs_part(call, projected, 2, first, end), heads_of(call));
    if (i && past)
      qkv[i] = gs_after_past(call, gs_rows_at(call, past, gs_scalar(call, GS_INT64, (double)i - 1)), qkv[i]);
    first = end;
  }
  GS_REQUIRE(call, first == width, "the weights have %" PRId64 " columns, and Q, K and V have %" PRId64,
             width, first);
  if (gs_wants(call, 1)) GS_TRY(gs_give(call, 1, gs_join(call, qkv + 1, 2, 0, true)));
  attend(call, qkv, qkv[1]->shape.dims[2] - qkv[0]->shape.dims[2], mask, bias);
  return call->failure;
}

static gs_status run_attention(gs_call *call) {
  enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
  gs_stage(call, "QKV projection");
  gs_tensor *projected =
      gs_add_bias(call, gs_do(call, "MatMul", call->inputs[X], call->inputs[WEIGHTS]), gs_input(call, BIAS));
  return attend_to_self(call, projected, gs_input(call, MASK), gs_input(call, PAST),
                        gs_input(call, SCORE_BIAS));
}

static gs_status run_quantized_attention(gs_call *call) {
  enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
  gs_stage(call, "QKV projection");
  gs_tensor *projected = gs_dequantized_product(call, gs_quantized_input(call, X, X_SCALE, X_ZERO),
                                                gs_quantized_input(call, WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO));
  projected = gs_add_bias(call, gs_as(call, projected, call->inputs[BIAS]->dtype), call->inputs[BIAS]);
  return attend_to_self(call, projected, gs_input(call, MASK), gs_input(call, PAST), NULL);
}

// Queries, keys or values, from an input of their own or one that packs them as [batch, position, head,
// which, feature].
static gs_tensor *unpacked(gs_call *call, size_t which) {
  size_t input = which;
  while (input && !gs_input(call, input)) input--;
  gs_tensor *x = call->inputs[input];
  if (x->shape.rank != 5) return gs_required_input(call, which);
  const int64_t *dims = x->shape.dims;
  return gs_view(call, gs_part(call, x, 3, (int64_t)(which - input), (int64_t)(which - input) + 1),
                 GS_SHAPE(dims[0], dims[1], dims[2] * dims[4]));
}

static gs_status run_multi_head_attention(gs_call *call) {
  enum { BIAS = 3, MASK, SCORE_BIAS, PAST_K, PAST_V };
  gs_tensor *qkv[3], *bias = gs_input(call, BIAS), *past = gs_input(call, PAST_K);
  gs_stage(call, "QKV projection");
  for (int64_t i = 0, first = 0; i < 3; i++) {
    gs_tensor *x = unpacked(call, (size_t)i);
    if (bias && x->shape.rank == 3) {  // keys and values that come as heads have had theirs
      x = gs_add_bias(call, x, gs_part(call, bias, 0, first, first + x->shape.dims[2]));
      first += x->shape.dims[2];
    }
    qkv[i] = gs_after_past(call, i ? gs_input(call, PAST_K + (size_t)i - 1) : NULL,
                           gs_split_heads(call, x, heads_of(call)));
  }
  gs_tensor *scores =
      attend(call, qkv, past ? past->shape.dims[2] : 0, gs_input(call, MASK), gs_input(call, SCORE_BIAS));
  GS_TRY(gs_give(call, 1, qkv[1]));
  GS_TRY(gs_give(call, 2, qkv[2]));
  return gs_wants(call, 3) ? gs_give(call, 3, gs_as(call, scores, qkv[0]->dtype)) : GS_OK;
}

// ---- RotaryEmbedding and GroupQueryAttention

// One position alone is the first of a run. The tables are the inputs from `cosines` on.
static gs_tensor *rotated_at(gs_call *call, gs_tensor *x, gs_tensor *positions, size_t cosines,
                             bool interleaved) {
  int64_t length = x->shape.dims[2];
  if (positions->count == 1)
    positions = gs_do(call, "Add", gs_view(call, gs_as(call, positions, GS_INT64), GS_SHAPE(1, 1)),
                      gs_count_from(call, 0, length));
  gs_tensor *angles[2];
  for (size_t i = 0; i < 2; i++)
    angles[i] = gs_rows_at(call, gs_required_input(call, cosines + i), positions);
  return gs_rotate(call, x, angles[0], angles[1], 2 * angles[0]->shape.dims[2], interleaved);
}

static gs_status run_rotary_embedding(gs_call *call) {
  gs_tensor *x = call->inputs[0], *table = call->inputs[2];
  GS_REQUIRE_SHAPE(call, table, table->shape.rank == 2 && table->count, "cos_cache",
                   "be [positions, angles]");
  int64_t rotated = 2 * table->shape.dims[1], given = gs_attribute_int(call->node, "rotary_embedding_dim", 0);
  GS_REQUIRE(call, !given || given == rotated, "rotary_embedding_dim is not %" PRId64 ", as cos_cache has it",
             rotated);
  x = gs_split_heads(
      call, x, gs_flag(call, "num_heads", false) ? heads_of(call) : GS_MAX(x->shape.dims[2] / rotated, 1));
  return gs_give(
      call, 0,
      gs_merge_heads(call, rotated_at(call, x, call->inputs[1], 2, gs_flag(call, "interleaved", false))));
}

enum {
  Q,
  K,
  V,
  PAST_K,
  PAST_V,
  LAST_KEYS,
  TOTAL,
  COSINES,
  POSITIONS = 9,
  SCORE_BIAS,
  SINKS,
  Q_NORM = 14,
  K_NORM,
  LENGTHS
};

// Each item of the batch has cached the positions before its start, and has keys up to its end.
typedef struct extents {
  gs_tensor *starts, *ends;
  int64_t total, cached;  // the greatest end, and the room in the past
} extents;

static extents extents_of(gs_call *call, const gs_shape *queries) {
  gs_tensor *past = gs_input(call, PAST_K), *lengths = gs_input(call, LENGTHS);
  extents e = {.ends = gs_do_number(call, "Add",
                                    per_item(call, gs_required_input(call, LAST_KEYS), queries->dims[0]), 1),
               .total = gs_argument_size(call, TOTAL, "total_sequence_length", 0),
               .cached = past ? past->shape.dims[2] : 0};
  lengths = lengths ? per_item(call, lengths, queries->dims[0])
                    : gs_do_number(call, "Min", e.ends, (double)queries->dims[2]);
  e.starts = gs_do(call, "Sub", e.ends, lengths);
  for (size_t i = 0; i < e.starts->count; i++) {
    int64_t start = ((const int64_t *)e.starts->data)[i], end = ((const int64_t *)e.ends->data)[i];
    if (end < 1 || end > e.total || start < 0 || start > e.cached)
      (void)gs_refuse(call,
                      "seqlens_k gives item %zu %" PRId64 " keys, of which %" PRId64
                      " are past, but the total is %" PRId64 " and the past holds %" PRId64,
                      i, end, start, e.total, e.cached);
  }
  return e;
}

// Each item's past, then its new positions, and zeros in the room that is left.
static gs_tensor *present_of(gs_call *call, const extents *e, gs_tensor *past, gs_tensor *x) {
  const int64_t *dims = x->shape.dims, room = GS_MAX(e->total, e->cached);
  gs_tensor *all = gs_after_past(call, past, x);
  bool is_packed = all->shape.dims[2] == room;
  for (size_t i = 0; i < e->starts->count; i++)
    is_packed &= ((const int64_t *)e->starts->data)[i] == e->cached;
  if (is_packed) return all;
  gs_tensor *places = gs_view(call, gs_count_from(call, 0, room), GS_SHAPE(room, 1));
  gs_tensor *new_places = gs_do_number(call, "Min", gs_do(call, "Sub", places, e->starts), (double)dims[2]);
  places = gs_do(call, "Where", gs_do(call, "Less", places, e->starts), places,
                 gs_do_number(call, "Add", new_places, (double)e->cached));
  all = gs_after_past(call, all, gs_full(call, x->dtype, GS_SHAPE(dims[0], dims[1], 1, dims[3]), 0));
  return gs_do_with(call, "GatherND", GS_WITH(GS_INT("batch_dims", 2)), all,
                    gs_expand(call, places, GS_SHAPE(dims[0], dims[1], room, 1)));
}

// A query in the padding sees what the last real one does.
static gs_tensor *visible_to(gs_call *call, const extents *e, gs_tensor *places) {
  gs_tensor *keys = gs_count_from(call, 0, e->total), *last = gs_do_number(call, "Sub", e->ends, 1);
  if (gs_flag(call, "causal", true)) last = gs_do(call, "Min", places, last);
  gs_tensor *visible = gs_do(call, "LessOrEqual", keys, last);
  int64_t window = gs_attribute_int(call->node, "local_window_size", -1);
  if (window <= 0) return visible;
  return gs_do(call, "And", visible,
               gs_do(call, "Greater", keys, gs_do(call, "Sub", last, GS_LIST(call, window))));
}

// A sink is one more score in each row, whose weight goes to no value.
static gs_tensor *weights_beside_sinks(gs_call *call, gs_tensor *scores) {
  gs_tensor *sinks = gs_input(call, SINKS);
  if (!sinks && gs_attribute_int(call->node, "smooth_softmax", 0) != 1)
    return gs_attention_weights(call, scores);
  const int64_t *dims = scores->shape.dims;
  sinks = sinks ? gs_view(call, sinks, GS_SHAPE(dims[1], 1, 1)) : gs_scalar(call, scores->dtype, 0);
  gs_tensor *parts[] = {scores, gs_expand(call, sinks, GS_SHAPE(dims[0], dims[1], dims[2], 1))};
  return gs_part(call, gs_attention_weights(call, gs_join(call, parts, 2, 3, false)), 3, 0, dims[3]);
}

// Queries or keys, normalised and turned as the node asks.
static gs_tensor *prepared(gs_call *call, gs_tensor *x, size_t which, gs_tensor *positions) {
  float epsilon = gs_attribute_float(call->node, which == Q ? "q_norm_epsilon" : "k_norm_epsilon",
                                     gs_attribute_float(call->node, "qk_norm_epsilon", 1e-6f));
  gs_stage(call, "normalisation");
  if (gs_input(call, Q_NORM + which))
    x = gs_do_with(call, "RMSNormalization", GS_WITH(GS_FLOAT("epsilon", epsilon)), x,
                   call->inputs[Q_NORM + which]);
  if (!gs_flag(call, "do_rotary", false)) return x;
  return rotated_at(call, x, positions, COSINES, gs_flag(call, "rotary_interleaved", false));
}

static gs_status run_group_query_attention(gs_call *call) {
  int64_t heads = heads_of(call), shared = gs_argument_size(call, GS_NO_INPUT, "kv_num_heads", 0);
  gs_tensor *qkv[3],
      *packed = gs_input(call, K) ? NULL : gs_split_heads(call, call->inputs[Q], heads + 2 * shared);
  for (int64_t i = Q; i <= V; i++)
    qkv[i] = packed ? gs_part(call, packed, 1, i ? heads + (i - 1) * shared : 0, heads + i * shared)
                    : gs_split_heads(call, gs_required_input(call, (size_t)i), i ? shared : heads);
  GS_TRY(call->failure);
  const int64_t *dims = qkv[Q]->shape.dims;
  extents e = extents_of(call, &qkv[Q]->shape);
  gs_tensor *places =
      gs_do(call, "Add", e.starts, gs_view(call, gs_count_from(call, 0, dims[2]), GS_SHAPE(dims[2], 1)));
  gs_tensor *positions =
      gs_input(call, POSITIONS) ? call->inputs[POSITIONS] : gs_view(call, places, GS_SHAPE(dims[0], dims[2]));
  if (e.total == dims[2] && positions->count)  // a first prompt takes only the first
    positions = gs_copy_of(call, positions->dtype, GS_SCALAR, positions->data);
  for (size_t i = Q; i <= K; i++) qkv[i] = prepared(call, qkv[i], i, positions);
  gs_stage(call, "cache");
  for (size_t i = K; i <= V; i++) {
    qkv[i] = present_of(call, &e, gs_input(call, PAST_K + i - K), qkv[i]);
    GS_TRY(gs_give(call, i, qkv[i]));
    if (e.total < e.cached) qkv[i] = gs_part(call, qkv[i], 2, 0, e.total);
  }
  gs_tensor *raw = gs_attention_scores(call, qkv[Q], qkv[K]), *bias = gs_input(call, SCORE_BIAS);
  gs_tensor *scores = gs_add_bias(call, raw, bias ? gs_part(call, bias, -1, 0, e.total) : NULL);
  gs_tensor *visible = visible_to(call, &e, places);
  gs_tensor *weights = weights_beside_sinks(call, where_else(call, visible, scores, -INFINITY));
  GS_TRY(gs_give(call, 0, gs_weigh_values(call, weights, qkv[V])));
  if (!gs_wants(call, 3)) return GS_OK;
  return gs_give(
      call, 3,
      gs_attribute_int(call->node, "qk_output", 0) == 2 ? weights : where_else(call, visible, scores, 0));
}

#define ATTENDING "num_heads!:int scale:float mask_filter_value:float unidirectional:int "
#define SELF_ATTENDING ATTENDING "do_rotary-:int past_present_share_buffer-:int"
#define CACHE_QUANTIZATIONS "NONE|PER_TENSOR|PER_CHANNEL"

const gs_op gs_ops_fused_attention[] = {
    GS_MICROSOFT_OP("Attention", 2, 7, SELF_ATTENDING " qkv_hidden_sizes:ints rotary_embedding_dim:int",
                    GS_FLOATS, GS_OP_COMPOSED, run_attention, NULL),
    GS_MICROSOFT_OP("QAttention", 5, 9, SELF_ATTENDING, GS_BYTES, GS_OP_COMPOSED, run_quantized_attention,
                    NULL),
    GS_MICROSOFT_OP("MultiHeadAttention", 1, 10, ATTENDING "past_sequence_length-:in8 cache_indirection-:in9",
                    GS_FLOATS, GS_OP_COMPOSED, run_multi_head_attention, NULL),
    GS_MICROSOFT_OP(
        "RotaryEmbedding", 4, 4,
        "num_heads:int rotary_embedding_dim:int interleaved:int scale:float is_packed_batching-:int",
        GS_FLOATS, GS_OP_WIDENS | GS_OP_COMPOSED, run_rotary_embedding, NULL),
    GS_MICROSOFT_OP(
        "GroupQueryAttention", 1, 17,
        "num_heads!:int kv_num_heads!:int scale:float softcap:float causal:int local_window_size:int "
        "do_rotary:int rotary_interleaved:int smooth_softmax:int qk_output:int qk_norm_epsilon:float "
        "q_norm_epsilon:float k_norm_epsilon:float sliding_window_cache-:int kv_cache_bit_width-:int "
        "k_quant_type-:" CACHE_QUANTIZATIONS " v_quant_type-:" CACHE_QUANTIZATIONS
        " seqlens_k!:in5 total_sequence_length!:in6 k_scale-:in12 v_scale-:in13",
        GS_FLOATS, GS_OP_WIDENS | GS_OP_COMPOSED, run_group_query_attention, NULL),
    {0},
};
