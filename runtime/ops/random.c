// Random operators. Each element is a function of the call's key, the node's seed and its own offset.
#include "base/random.h"

#include "ops/kernel.h"
#include "ops/table.h"

static gs_tensor *draw(gs_call *call, const gs_shape *shape, bool normal) {
  double seed = gs_attribute_float(call->node, "seed", 0) + (double)gs_attribute_int(call->node, "seed", 0);
  uint64_t key = gs_random_bits(call->random_key, gs_hash(&seed, sizeof seed));
  gs_tensor *drawn = gs_new(call, GS_FLOAT64, shape);
  for (size_t i = 0; i < drawn->count; i++)
    ((double *)drawn->data)[i] = normal ? gs_random_normal(key, i) : gs_random_uniform(key, i);
  return drawn;
}

static gs_status run_random(gs_call *call) {
  const gs_tensor *like = gs_input(call, 0);
  bool normal = *(const bool *)call->op->detail;
  gs_shape shape = like ? like->shape : gs_argument_shape(call, GS_NO_INPUT, "shape");
  double offset = gs_attribute_float(call->node, normal ? "mean" : "low", 0);
  double scale = normal ? gs_attribute_float(call->node, "scale", 1)
                        : gs_attribute_float(call->node, "high", 1) - offset;
  call->results[0] = gs_argument_dtype(call, "dtype", like ? like->dtype : GS_FLOAT32, GS_FLOATS);
  return gs_give(
      call, 0,
      gs_do_number(call, "Add", gs_do_number(call, "Mul", draw(call, &shape, normal), scale), offset));
}

static gs_status run_bernoulli(gs_call *call) {
  gs_tensor *chances = call->inputs[0];
  call->results[0] = gs_argument_dtype(call, "dtype", chances->dtype, GS_ELEMENTS);
  return gs_give(call, 0,
                 gs_do(call, "Less", draw(call, &chances->shape, false), gs_as(call, chances, GS_FLOAT64)));
}

// The largest of the logits plus Gumbel noise is a fair sample.
static gs_status run_multinomial(gs_call *call) {
  gs_tensor *logits = gs_as(call, call->inputs[0], GS_FLOAT64);
  GS_REQUIRE_SHAPE(call, logits, logits->shape.rank == 2, "the input", "be [batch, classes]");
  const gs_shape *shape = GS_SHAPE(gs_argument_size(call, GS_NO_INPUT, "sample_size", 1),
                                   logits->shape.dims[0], logits->shape.dims[1]);
  gs_tensor *noise = gs_do(call, "Log", gs_do(call, "Neg", gs_do(call, "Log", draw(call, shape, false))));
  gs_tensor *samples = gs_do_with(call, "ArgMax", GS_WITH(GS_INT("axis", 2), GS_INT("keepdims", 0)),
                                  gs_do(call, "Sub", logits, noise));
  call->results[0] = gs_argument_dtype(call, "dtype", GS_INT32, GS_INTEGERS);
  return gs_give(call, 0, gs_do(call, "Transpose", samples));
}

static bool drops(gs_call *call) {
  return gs_argument_integer(call, 2, NULL, 0) || !gs_flag(call, "is_test", true);
}

static gs_status run_dropout(gs_call *call) {
  gs_tensor *x = call->inputs[0];
  gs_dtype mask_dtype = call->node->opset < 10 ? x->dtype : GS_BOOL;
  if (!drops(call)) {
    GS_TRY(gs_give(call, 0, x));
    return gs_wants(call, 1) ? gs_give(call, 1, gs_full(call, mask_dtype, &x->shape, 1)) : GS_OK;
  }
  double ratio = gs_argument_number(call, 1, "ratio", 0.5);
  GS_REQUIRE(call, ratio >= 0 && ratio < 1, "the ratio is %g, and must be at least 0 and below 1", ratio);
  gs_tensor *kept = gs_do_number(call, "GreaterOrEqual", draw(call, &x->shape, false), ratio);
  gs_dtype working = gs_working_dtype(x->dtype);
  gs_tensor *factors = gs_do_number(call, "Mul", gs_as(call, kept, working), 1 / (1 - ratio));
  call->results[0] = x->dtype;
  GS_TRY(gs_give(call, 0, gs_do(call, "Mul", gs_as(call, x, working), factors)));
  return gs_give(call, 1, gs_as(call, kept, mask_dtype));
}

static void from_dropped(gs_query *query) {
  if (query->output == 0) gs_source_add(query, 0, query->offset);
  query->sources->is_copy = !drops(query->call);
}

#define NORMAL "mean:float scale:float dtype:int seed:float"
#define UNIFORM "low:float high:float dtype:int seed:float"

const gs_op gs_ops_random[] = {
    GS_OP("RandomNormal", 1, 0, 0, "shape!:ints " NORMAL, 0, GS_OP_RANDOM, run_random, GS_YES,
          gs_from_nothing),
    GS_OP("RandomNormalLike", 1, 1, 1, NORMAL, GS_ELEMENTS, GS_OP_RANDOM, run_random, GS_YES,
          gs_from_nothing),
    GS_OP("RandomUniform", 1, 0, 0, "shape!:ints " UNIFORM, 0, GS_OP_RANDOM, run_random, GS_NO,
          gs_from_nothing),
    GS_OP("RandomUniformLike", 1, 1, 1, UNIFORM, GS_ELEMENTS, GS_OP_RANDOM, run_random, GS_NO,
          gs_from_nothing),
    GS_OP("Bernoulli", 15, 1, 1, "dtype:int seed:float", GS_FLOATS, GS_OP_RANDOM, run_bernoulli, NULL,
          gs_from_operands),
    GS_OP("Multinomial", 7, 1, 1, "sample_size:int dtype:int seed:float", GS_FLOATS, GS_OP_RANDOM,
          run_multinomial, NULL),
    GS_OP("Dropout", 1, 1, 3, "is_test<7:int ratio<12:float ratio@12:in1 training_mode@12:in2 seed@12:int",
          GS_FLOATS | GS_TINY_FLOATS, GS_OP_RANDOM, run_dropout, NULL, from_dropped),
    {0},
};
