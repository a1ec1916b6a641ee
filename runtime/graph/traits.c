#include "graph/traits.h"

#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

static long double first(long double a, long double b) { return (void)b, a; }
static long double sum(long double a, long double b) { return a + b; }
static long double difference(long double a, long double b) { return a - b; }
static long double product(long double a, long double b) { return a * b; }
static long double quotient(long double a, long double b) { return a / b; }
static long double reciprocal(long double a, long double b) { return (void)b, 1 / a; }
static long double square(long double a, long double b) { return (void)b, a * a; }
static long double exponential(long double a, long double b) { return (void)b, expl(a); }

static const char guard_divisor[] =
    "Add an epsilon that this type can hold to the divisor, or clamp it away from zero.";
static const char clamp_at_zero[] =
    "Clamp the operand at zero if it is negative only by rounding; otherwise look at where it came from.";
static const char clamp_inside[] = "Clamp the operand to just inside the function's domain.";
static const char outside_domain[] = "the operand is outside the function's domain";

#define DIVIDES_BY_ZERO .words = {"it divides by zero", guard_divisor}
#define LOGARITHM_OF_ZERO                    \
  .words = {"the logarithm of zero is -inf", \
            "Add an epsilon inside the logarithm, or clamp its operand above zero."}
#define NO_LOGARITHM .words = {"a negative number has no logarithm", clamp_at_zero}, .high = INFINITY
#define NO_ROOT .words = {"a negative number has no square root", clamp_at_zero}, .high = INFINITY
#define SLOPE_OF_ROOT                                                                           \
  {                                                                                             \
    "the slope of a root is infinite at zero",                                                  \
        "Add an epsilon under the root, or use a norm whose gradient at zero is zero, such as " \
        "torch.linalg.vector_norm."                                                             \
  }

#define NO_LABELS                                                                                    \
  {                                                                                                  \
    "every label is ignore_index or has no weight, so the mean is over nothing",                     \
        "Skip a batch that has no labels, or sum the loss and divide by a count that is at least 1." \
  }

enum { ADDS = GS_ELEMENTWISE | GS_KEEPS_INFINITY | GS_APPLIES_MASKS };
enum { REORDERS = GS_COMMUTES | GS_ASSOCIATES };

static const gs_traits table[] = {
    // ---- Arithmetic
    {"Add=TensorAdd=AddV2 Sum=AddN BiasAdd", ADDS | GS_KEEPS_SIGN | GS_ADDS_OPERANDS | REORDERS, "+",
     .exact = sum},
    {"Sub=subtract", ADDS | GS_ADDS_OPERANDS, "-", .exact = difference},
    {"rsub", .flags = ADDS},
    {"Cast=_to_copy CastLike copy", ADDS | GS_KEEPS_SIGN | GS_ROUNDS_TO_ZERO | GS_ROUNDS_TO_ONE,
     .exact = first},
    {"Neg Abs", .flags = GS_ELEMENTWISE | GS_KEEPS_INFINITY},
    {"Mul=multiply=Muls",
     GS_ELEMENTWISE | GS_KEEPS_INFINITY | GS_ZERO_FROM_ANY | GS_ROUNDS_TO_ZERO | REORDERS, "*",
     .exact = product},
    {"Square", GS_ELEMENTWISE | GS_KEEPS_INFINITY | GS_ZERO_FROM_FIRST | GS_ROUNDS_TO_ZERO, .exact = square},
    {"Div=RealDiv=true_divide=divide", GS_ELEMENTWISE | GS_ZERO_FROM_FIRST | GS_ROUNDS_TO_ZERO, "/",
     .pole = {DIVIDES_BY_ZERO, .is_last_operand = true}, .exact = quotient},
    {"Mod=remainder=fmod=FloorMod FloorDiv=floor_divide addcdiv", GS_ELEMENTWISE,
     .pole = {DIVIDES_BY_ZERO, .is_last_operand = true}},
    {"Reciprocal=Inv", GS_ELEMENTWISE, .pole = {DIVIDES_BY_ZERO}, .exact = reciprocal},
    {"Pow", GS_ELEMENTWISE | GS_ZERO_FROM_FIRST | GS_ROUNDS_TO_ZERO, "^", .pole = {DIVIDES_BY_ZERO},
     .domain = {{"a negative number has no fractional power",
                 "Take the absolute value first, or clamp the base at zero."},
                .high = INFINITY},
     .slope = SLOPE_OF_ROOT, .exact = powl},
    {"Sqrt", GS_ELEMENTWISE | GS_KEEPS_INFINITY | GS_KEEPS_SIGN | GS_ZERO_FROM_FIRST, .domain = {NO_ROOT},
     .slope = SLOPE_OF_ROOT},
    {"Rsqrt", GS_ELEMENTWISE, .pole = {DIVIDES_BY_ZERO}, .domain = {NO_ROOT}},
    {"Log log2 log10", GS_ELEMENTWISE | GS_KEEPS_INFINITY | GS_KEEPS_SIGN, .pole = {LOGARITHM_OF_ZERO},
     .domain = {NO_LOGARITHM},
     .slope =
         {"the slope of the logarithm is infinite at zero",
          "Make the operand safe before the logarithm, as in log(where(x > 0, x, 1)), or add an epsilon."}},
    {"Log1p", GS_ELEMENTWISE | GS_KEEPS_INFINITY | GS_KEEPS_SIGN, .pole = {LOGARITHM_OF_ZERO, .at = -1},
     .domain = {NO_LOGARITHM, .low = -1}},
    {"xlogy", GS_ELEMENTWISE, .pole = {LOGARITHM_OF_ZERO, .is_last_operand = true}},
    {"Exp Expm1", GS_ELEMENTWISE | GS_KEEPS_SIGN | GS_ROUNDS_TO_ZERO | GS_ROUNDS_TO_ONE,
     .infinity.remedy = "Subtract the maximum before Exp, or clamp its input; Softmax, Sigmoid and Softplus "
                        "do that for you.",
     .exact = exponential},
    {"Asin Acos", GS_ELEMENTWISE, .domain = {{outside_domain, clamp_inside}, -1, 1},
     .slope = {"the function's slope is infinite at 1 and -1", clamp_inside}},
    {"Acosh", GS_ELEMENTWISE, .domain = {{outside_domain, clamp_inside}, 1, INFINITY},
     .slope = {"the function's slope is infinite at 1", clamp_inside}},
    {"Atanh erfinv", GS_ELEMENTWISE,
     .pole = {{"the function is infinite at 1 and -1", clamp_inside}, .at = 1, .is_even = true},
     .domain = {{outside_domain, clamp_inside}, -1, 1}},
    {"Sigmoid",
     .flags = GS_ELEMENTWISE | GS_ROUNDS_TO_ZERO | GS_ROUNDS_TO_ONE | GS_GIVES_PROBABILITY | GS_INEXACT_TAIL},
    {"Softplus", .flags = GS_ELEMENTWISE | GS_INEXACT_TAIL},
    {"Gelu Mish Swish Elu Selu Celu QuickGelu FastGelu BiasGelu", .flags = GS_INEXACT_TAIL},
    {"Tanh Erf Cos", .flags = GS_ELEMENTWISE | GS_ROUNDS_TO_ONE},
    {"LeakyRelu PRelu Floor Ceil Round Sinh Cosh addcmul lerp", .flags = GS_ELEMENTWISE},

    // ---- Moving and choosing
    {"Max=maximum Min=minimum", .flags = GS_SELECTS | GS_KEEPS_SIGN | GS_COMMUTES},
    {"Relu=ReLUV2 Clip=clamp=ClipByValue clamp_min clamp_max Identity=clone=alias=detach",
     .flags = GS_SELECTS | GS_KEEPS_SIGN},
    {"Where=Select masked_fill Reshape=view=_unsafe_view Flatten Squeeze Unsqueeze=ExpandDims "
     "Transpose=permute=t "
     "Expand=BroadcastTo Tile=repeat Concat=cat Stack Split split_with_sizes unbind Slice=StridedSlice Pad "
     "constant_pad_nd Trilu=triu=tril Gather=GatherV2=index_select=embedding GatherElements GatherND index "
     "Compress masked_select DepthToSpace SpaceToDepth ReverseSequence flip roll TopK sort ReduceMax=amax "
     "ReduceMin=amin MaxPool GlobalMaxPool max_pool2d_with_indices full full_like fill scalar_tensor "
     "SequenceConstruct SequenceInsert SequenceErase SequenceAt SplitToSequence ConcatFromSequence Optional "
     "OptionalGetElement TensorScatter",
     .flags = GS_SELECTS | GS_KEEPS_SIGN},

    // ---- Sums
    {"ReduceSum", .flags = GS_SUMS | GS_KEEPS_SIGN | GS_ADDS_ELEMENTS | GS_ASSOCIATES},
    {"CumSum", .flags = GS_SUMS | GS_KEEPS_SIGN | GS_ADDS_ELEMENTS},
    {"ReduceMean GlobalAveragePool", .flags = GS_KEEPS_SIGN | GS_ADDS_ELEMENTS | GS_AVERAGES},
    {"Mean", .flags = GS_KEEPS_SIGN | GS_ADDS_OPERANDS},
    {"AveragePool", .flags = GS_KEEPS_SIGN},
    {"ReduceL1 ReduceSumSquare Einsum", .flags = GS_ADDS_ELEMENTS},
    {"ReduceL2", .flags = GS_ADDS_ELEMENTS | GS_AVERAGES},
    {"ReduceProd=prod", .flags = GS_ZERO_FROM_ANY | GS_ROUNDS_TO_ZERO},
    {"ReduceLogSum", GS_KEEPS_SIGN, .pole = {LOGARITHM_OF_ZERO}},
    {"MatMul=mm=bmm=BatchMatMul=mv=dot Gemm Conv=convolution=Conv2D ConvTranspose",
     .flags = GS_SUMS_PRODUCTS},
    {"addmm baddbmm addmv", .flags = GS_SUMS_PRODUCTS | GS_BIAS_FIRST},

    // ---- Quantisation
    {"QuantizeLinear DequantizeLinear DynamicQuantizeLinear QLinearConv QLinearMatMul ConvInteger "
     "MatMulInteger DynamicQuantizeMatMul MatMulIntegerToFloat DynamicQuantizeLSTM QAttention QGemm "
     "QLinearAdd QLinearMul QLinearSoftmax QLinearConcat QLinearSigmoid QLinearLeakyRelu QLinearAveragePool "
     "QLinearGlobalAveragePool QLinearWhere NhwcMaxPool MatMulNBits MatMulBnb4 GatherBlockQuantized",
     .flags = GS_QUANTISED},

    // ---- Layers and losses
    {"Softmax=_safe_softmax",
     .flags = GS_NORMALISES_ROWS | GS_ROUNDS_TO_ZERO | GS_ROUNDS_TO_ONE | GS_GIVES_PROBABILITY},
    {"LogSoftmax", .flags = GS_NORMALISES_ROWS | GS_KEEPS_INFINITY | GS_KEEPS_SIGN},
    {"Attention=_scaled_dot_product_flash_attention=_scaled_dot_product_flash_attention_for_cpu="
     "_scaled_dot_product_efficient_attention=_scaled_dot_product_cudnn_attention=_native_multi_head_"
     "attention",
     .flags = GS_NORMALISES_ROWS},
    {"LayerNormalization=LayerNorm=native_layer_norm RMSNormalization=_fused_rms_norm "
     "SimplifiedLayerNormalization InstanceNormalization "
     "BatchNormalization=BatchNorm=native_batch_norm=_native_batch_norm_legit=cudnn_batch_norm "
     "GroupNormalization=native_group_norm LpNormalization",
     .nan = {"its variance is zero or negative, or overflowed",
             "Check its epsilon and any stored variance, and the size of its input."}},
    {"NegativeLogLikelihoodLoss=NLLLoss SoftmaxCrossEntropyLoss", .nan = NO_LABELS},
    {"nll_loss_forward nll_loss2d_forward", GS_SELECTS, .nan = NO_LABELS},
    {"_ctc_loss=_cudnn_ctc_loss=CTCLoss=CTCLossV2",
     .infinity = {"a sample's input is too short for its target, so no alignment exists",
                  "Drop such samples, or downsample the input less; zero_infinity=True ignores them."}},
    {"std var std_mean var_mean",
     .nan = {"the deviation of one element has no value",
             "Look for a batch or group that has one sample: drop it, or pass correction=0."}},

    // ---- Decisions, and other ranks
    {"Shape Size", .flags = GS_TESTS_FOR_NAN | GS_READS_SHAPE},
    {"IsNaN IsInf IsFinite OptionalHasElement SequenceLength Dropout", .flags = GS_TESTS_FOR_NAN},
    {"And Or", .flags = GS_COMMUTES},
    {"Equal=eq", .flags = GS_ELEMENTWISE | GS_COMMUTES},
    {"Greater=gt GreaterOrEqual=ge=GreaterEqual Less=lt LessOrEqual=le=LessEqual NotEqual=ne",
     .flags = GS_ELEMENTWISE},
    // Their integers count the mask. Other fused operators need no row, as a cause sees their inner nodes.
    {"EmbedLayerNormalization", .flags = GS_TESTS_FOR_NAN},
    {"QEmbedLayerNormalization", .flags = GS_TESTS_FOR_NAN | GS_QUANTISED},
    {"Hardmax Bernoulli", .flags = GS_HIDES_NAN},
    {"AllReduce AllGather ReduceScatter Broadcast Receive AlltoAll", .flags = GS_COLLECTIVE},
};

// ---- Finding a row

typedef struct key {
  char text[64];
} key;

static key key_of(const char *name, size_t length) {
  static const char foreach[] = "_foreach_";
  size_t skipped = strncmp(name, foreach, strlen(foreach)) ? 0 : strlen(foreach), filled = 0;
  key out = {""};
  for (size_t i = skipped; i < length && filled + 1 < sizeof out.text; i++)
    if (name[i] != '_') out.text[filled++] = (char)tolower((unsigned char)name[i]);
  return out;
}

// Open addressing in a fixed array, so that a lookup cannot fail.
static struct spelling {
  key key;
  const gs_traits *traits;
  const char *canonical;  // in its row's `names`; aliases share it
} spellings[1024];

static struct spelling *slot_for(const key *wanted) {
  size_t at = gs_hash(wanted->text, strlen(wanted->text));
  while (spellings[at %= GS_COUNT(spellings)].traits && strcmp(spellings[at].key.text, wanted->text) != 0)
    at++;
  return &spellings[at];
}

static void index_spellings(void) {
  for (const gs_traits *row = table; row < table + GS_COUNT(table); row++)
    for (const char *name = row->names, *canonical = name; *name; name += *name != '\0') {
      size_t length = strcspn(name, " =");
      key spelt = key_of(name, length);
      *slot_for(&spelt) = (struct spelling){spelt, row, canonical};
      name += length;
      if (*name == ' ') canonical = name + 1;
    }
}

static const struct spelling *look_up(const char *name, size_t length) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, index_spellings);
  key wanted = key_of(name, length);
  return slot_for(&wanted);
}

static const gs_traits none = {.names = ""};

const gs_traits *gs_traits_named(const char *op) {
  if (!strcmp(op, "sum")) op = "ReduceSum";  // PyTorch's is not ONNX's Sum
  const gs_traits *found = look_up(op, strlen(op))->traits;
  return found ? found : &none;
}

// A model's own function, or a host's own operator, may have any name. onnxruntime's Attention has
// products of its own, which can overflow, and so is not ONNX's.
const gs_traits *gs_traits_of(const gs_node *node) {
  if (!node || node->is_call) return &none;
  bool is_standard = !*node->domain || !strcmp(node->domain, "torch") ||
                     (!strcmp(node->domain, "com.microsoft") && strcmp(node->op, "Attention") != 0);
  return is_standard ? gs_traits_named(node->op) : &none;
}

const gs_traits *gs_traits_of_forward(const char *op) {
  const char *suffix = strstr(op, "Backward") ? strstr(op, "Backward") : strstr(op, "Grad");
  return suffix ? look_up(op, (size_t)(suffix - op))->traits : NULL;
}

bool gs_op_is_alias(const char *op, const char *name) {
  const char *canonical = look_up(op, strlen(op))->canonical;
  bool is_onnx = canonical && strcspn(canonical, " =") == strlen(op) && !strncmp(canonical, op, strlen(op));
  if (is_onnx || (!canonical && isupper((unsigned char)*op))) return false;
  if (!strcmp(op, "sum") && !strcmp(name, "ReduceSum")) return true;
  return canonical ? canonical == look_up(name, strlen(name))->canonical
                   : !strcmp(key_of(op, strlen(op)).text, key_of(name, strlen(name)).text);
}
