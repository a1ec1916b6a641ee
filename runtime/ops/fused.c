// What onnxruntime's optimisers fuse around a product, a Gelu or a LayerNormalization, composed again from
// the operators that they replaced. A sum that is normalised is rounded to its type, as on a GPU.
#include "ops/quantize.h"
#include "ops/table.h"
#include "ops/window.h"

// ---- Products

static gs_tensor *transposed(gs_call *call, gs_tensor *x, const char *matrix, const char *batch) {
  gs_shape order = {.rank = x->shape.rank};
  bool turns_batch = gs_flag(call, batch, false), turns_matrix = gs_flag(call, matrix, false);
  if (order.rank < 2 || !(turns_batch || turns_matrix)) return x;
  int64_t last = (int64_t)order.rank - 1, rows = turns_batch ? 0 : last - 1;
  for (int64_t axis = 0; axis < last - 1; axis++) order.dims[axis] = axis + turns_batch;
  order.dims[last - 1] = turns_matrix ? last : rows;
  order.dims[last] = turns_matrix ? rows : last;
  return gs_permute(call, x, &order);
}

static gs_status run_fused_matmul(gs_call *call) {
  gs_stage(call, "product");
  gs_tensor *y = gs_do(call, "MatMul", transposed(call, call->inputs[0], "transA", "transBatchA"),
                       transposed(call, call->inputs[1], "transB", "transBatchB"));
  float alpha = gs_attribute_float(call->node, "alpha", 1);
  return gs_give(call, 0, alpha == 1 ? y : gs_do_number(call, "Mul", y, alpha));
}

// Applies the operator that "activation" names, with as many of its parameters as are given.
static gs_tensor *activated(gs_call *call, gs_tensor *x, const float *parameters, size_t count) {
  if (!gs_argument_choice(call, "activation")) return x;
  const char *op = gs_attribute_string(call->node, "activation", NULL);
  const char *const *names = !strcmp(op, "Clip")   ? (const char *[]){"min", "max"}
                             : !strcmp(op, "Selu") ? (const char *[]){"alpha", "gamma"}
                                                   : (const char *[]){"alpha", "beta"};
  gs_attribute given[3] = {0};
  for (size_t i = 0; i < GS_MIN(count, 2); i++)
    given[i] = (gs_attribute){names[i], GS_ATTRIBUTE_FLOATS, .count = 1, .floats = &parameters[i]};
  gs_stage(call, "activation");
  return gs_do_with(call, op, given, x);
}

static gs_status run_fused_gemm(gs_call *call) {
  static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
  float parameters[GS_COUNT(names)];
  size_t count = 0;
  for (size_t i = 0; i < GS_COUNT(names); i++)
    if (!isnan(parameters[count] = gs_attribute_float(call->node, names[i], NAN))) count++;
  GS_REQUIRE(call, !count || gs_attribute_find(call->node, *names, GS_ATTRIBUTE_FLOATS), "%s is missing",
             *names);
  gs_stage(call, "product");
  gs_tensor *y = gs_delegate(
      call, "Gemm", (gs_tensor *[GS_MAX_OPERANDS]){call->inputs[0], call->inputs[1], gs_input(call, 2)});
  return gs_give(call, 0, activated(call, y, parameters, count));
}

gs_status gs_convolution_finish(gs_call *call) {
  const gs_attribute *given = gs_attribute_find(call->node, "activation_params", GS_ATTRIBUTE_FLOATS);
  if (!call->op->domain) return GS_OK;
  gs_stage(call, "residual sum");
  gs_tensor *y = gs_add_bias(call, call->outputs[0], gs_input(call, 3));
  return gs_give(call, 0, activated(call, y, given ? given->floats : NULL, given ? given->count : 0));
}

static gs_status run_fused_conv(gs_call *call) {
  gs_stage(call, "convolution");
  gs_tensor *operands[GS_MAX_OPERANDS] = {call->inputs[0], call->inputs[1], gs_input(call, 2)};
  GS_TRY(gs_give(call, 0, gs_delegate(call, "Conv", operands)));
  return gs_convolution_finish(call);
}

// ---- Gelu

static gs_status run_gelu(gs_call *call) {
  gs_attribute how[2] = {{"approximate", GS_ATTRIBUTE_STRINGS, .count = 1, .strings = call->op->detail}};
  gs_stage(call, "sum with the bias");
  gs_tensor *x = gs_add_bias(call, call->inputs[0], gs_input(call, 1));
  gs_stage(call, "activation");
  return gs_give(call, 0, gs_do_with(call, "Gelu", how, x));
}

static gs_status run_quick_gelu(gs_call *call) {
  float alpha = gs_attribute_float(call->node, "alpha", 1.702f);
  return gs_give(call, 0, gs_do_with(call, "Swish", GS_WITH(GS_FLOAT("alpha", alpha)), call->inputs[0]));
}

// ---- Normalised sums

static float epsilon_of(const gs_call *call) { return gs_attribute_float(call->node, "epsilon", 1e-12f); }

static gs_tensor *normalized(gs_call *call, bool is_centred, gs_tensor *sum, gs_tensor *scale,
                             gs_tensor *shift) {
  gs_stage(call, "normalisation");
  return gs_do_with(call, is_centred ? "LayerNormalization" : "RMSNormalization",
                    GS_WITH(GS_FLOAT("epsilon", epsilon_of(call))), sum, scale, shift);
}

static gs_status run_skip_normalization(gs_call *call) {
  bool is_centred = *(const bool *)call->op->detail;
  gs_stage(call, "residual sum");
  gs_tensor *sum = gs_add_bias(call, call->inputs[0], call->inputs[1]);
  sum = gs_add_bias(call, sum, gs_input(call, 3 + is_centred));
  GS_TRY(gs_give(call, 0,
                 normalized(call, is_centred, sum, call->inputs[2], is_centred ? gs_input(call, 3) : NULL)));
  GS_TRY(gs_give(call, 3, sum));
  if (!gs_wants(call, 1) && !gs_wants(call, 2)) return GS_OK;

  gs_tensor *x = gs_widened(call, sum), *mean = gs_do(call, "ReduceMean", x, GS_LIST(call, -1));
  if (!is_centred) mean = gs_full(call, mean->dtype, &mean->shape, 0);
  x = gs_do(call, "ReduceMean", gs_do_number(call, "Pow", gs_do(call, "Sub", x, mean), 2), GS_LIST(call, -1));
  GS_TRY(gs_give(call, 1, mean));
  return gs_give(call, 2, gs_do_number(call, "Pow", gs_do_number(call, "Add", x, epsilon_of(call)), -0.5));
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

// The quantised operator has a scale and a zero point for each of its five weights, after its mask.
static gs_tensor *embedding_weights(gs_call *call, size_t input, gs_tensor *ids) {
  gs_tensor *weights = gs_required_input(call, input);
  if (ids) weights = gs_rows_at(call, weights, ids);
  if (!*(const bool *)call->op->detail) return weights;
  size_t scale = MASK + 1 + input - WORDS;
  return gs_dequantized(call,
                        (gs_quantized){weights, gs_required_input(call, scale), gs_input(call, scale + 5)});
}

static gs_status run_embed_normalization(gs_call *call) {
  gs_tensor *ids = call->inputs[IDS], *segments = gs_input(call, SEGMENT_IDS), *mask = gs_input(call, MASK);
  gs_tensor *positions = *(const bool *)call->op->detail ? NULL : gs_input(call, POSITION_IDS);
  GS_REQUIRE_SHAPE(call, ids, ids->shape.rank == 2, "input_ids", "be [batch, position]");
  GS_REQUIRE(call, !segments == !gs_input(call, SEGMENTS), "segment_ids and segment_embedding go together");
  if (!positions) positions = gs_count_from(call, 0, ids->shape.dims[1]);
  gs_stage(call, "sum of the embeddings");
  gs_tensor *sum = embedding_weights(call, WORDS, ids);
  sum = gs_add_bias(call, sum, embedding_weights(call, POSITIONS, positions));
  if (segments) sum = gs_add_bias(call, sum, embedding_weights(call, SEGMENTS, segments));
  gs_tensor *gamma = embedding_weights(call, GAMMA, NULL), *beta = embedding_weights(call, BETA, NULL);
  GS_TRY(gs_give(call, 0, normalized(call, true, sum, gamma, beta)));
  mask = mask ? gs_as(call, gs_do_number(call, "Equal", mask, 1), GS_INT32)
              : gs_full(call, GS_INT32, &ids->shape, 0);
  GS_TRY(gs_give(call, 1,
                 gs_do_with(call, "ReduceSum", GS_WITH(GS_INT("keepdims", 0)), mask, GS_LIST(call, 1))));
  return gs_give(call, 2, sum);
}

#define PRODUCT (GS_OP_COMPOSED | GS_OP_WIDENS | GS_OP_ONE_TYPE)
#define TRANSPOSING "alpha:float transA:int transB:int"
#define ACTIVATIONS " activation:|Relu|Tanh|Sigmoid|LeakyRelu|HardSigmoid"
#define GELU(name, min_inputs, max_inputs, approximation)                                \
  GS_MICROSOFT_OP(name, min_inputs, max_inputs, "", GS_FLOATS, GS_OP_COMPOSED, run_gelu, \
                  (const char *const[]){approximation})
#define EMBEDDING(suffix)                                                                      \
  "epsilon:float word_embedding" suffix "!:in2 position_embedding" suffix "!:in3 gamma" suffix \
  "!:in5 beta" suffix "!:in6 "

const gs_op gs_ops_fused[] = {
    GS_MICROSOFT_OP("FusedMatMul", 2, 2, TRANSPOSING " transBatchA:int transBatchB:int", GS_FLOATS, PRODUCT,
                    run_fused_matmul, NULL),
    GS_MICROSOFT_OP("TransposeMatMul", 2, 2, TRANSPOSING, GS_FLOATS, PRODUCT, run_fused_matmul, NULL),
    GS_MICROSOFT_OP(
        "FusedGemm", 2, 3,
        TRANSPOSING
        " beta:float activation_alpha:float activation_beta:float activation_gamma:float" ACTIVATIONS
        "|Elu|Selu|Softplus|Softsign|ThresholdedRelu",
        GS_FLOATS, PRODUCT, run_fused_gemm, NULL),
    GS_MICROSOFT_OP("FusedConv", 2, 4,
                    GS_CONV_SIGNATURE " activation_params:floats" ACTIVATIONS "|Clip|HardSwish", GS_FLOATS,
                    PRODUCT, run_fused_conv, NULL),
    GELU("Gelu", 1, 1, "none"),
    GELU("BiasGelu", 2, 2, "none"),
    GELU("FastGelu", 1, 2, "tanh"),
    GS_MICROSOFT_OP("QuickGelu", 1, 1, "alpha:float", GS_FLOATS, GS_OP_COMPOSED, run_quick_gelu, NULL),
    GS_MICROSOFT_OP("SkipLayerNormalization", 3, 5, "epsilon:float", GS_FLOATS, GS_OP_COMPOSED,
                    run_skip_normalization, GS_YES),
    GS_MICROSOFT_OP("SkipSimplifiedLayerNormalization", 3, 4, "epsilon:float", GS_FLOATS, GS_OP_COMPOSED,
                    run_skip_normalization, GS_NO),
    GS_MICROSOFT_OP("EmbedLayerNormalization", 1, 9, EMBEDDING("") "mask_index_type:int", GS_SIGNED,
                    GS_OP_COMPOSED, run_embed_normalization, GS_NO),
    GS_MICROSOFT_OP(
        "QEmbedLayerNormalization", 1, 18,
        EMBEDDING(
            "_quant") "word_embedding_scale!:in8 position_embedding_scale!:in9 gamma_scale!:in11 "
                      "beta_scale!:in12 word_embedding_zero_point!:in13 position_embedding_zero_point!:in14 "
                      "gamma_zero_point!:in16 beta_zero_point!:in17",
        GS_SIGNED, GS_OP_COMPOSED, run_embed_normalization, GS_YES),
    {0},
};
