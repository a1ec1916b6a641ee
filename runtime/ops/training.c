// Losses and optimisers, composed from other operators.
#include "ops/kernel.h"
#include "ops/table.h"

static gs_tensor *total(gs_call *call, gs_tensor *x) {
  return gs_do_with(call, "ReduceSum", GS_WITH(GS_INT("keepdims", 0)), x);
}

static gs_status give_likelihood_loss(gs_call *call, gs_tensor *log_chances) {
  enum { MEAN, SUM, NONE };
  int reduction = gs_argument_choice(call, "reduction");
  gs_tensor *labels = gs_as(call, call->inputs[1], GS_INT64), *zero = gs_scalar(call, log_chances->dtype, 0);
  gs_tensor *ignored = gs_full(call, GS_BOOL, &labels->shape, 0);
  if (gs_attribute_find(call->node, "ignore_index", GS_ATTRIBUTE_INTS))
    ignored = gs_do(call, "Equal", labels,
                    gs_view(call, GS_LIST(call, gs_attribute_int(call->node, "ignore_index", 0)), GS_SCALAR));
  labels = gs_do(call, "Where", ignored, gs_scalar(call, GS_INT64, 0), labels);
  gs_tensor *picked = gs_do_with(call, "GatherElements", GS_WITH(GS_INT("axis", 1)), log_chances,
                                 gs_do(call, "Unsqueeze", labels, GS_LIST(call, 1)));
  gs_tensor *weights =
      gs_input(call, 2) ? gs_do(call, "Gather", call->inputs[2], labels) : gs_scalar(call, zero->dtype, 1);
  gs_tensor *losses = gs_do(call, "Mul", gs_do(call, "Neg", gs_view(call, picked, &labels->shape)), weights);
  losses = gs_do(call, "Where", ignored, zero, losses);
  if (reduction != NONE) losses = total(call, losses);
  if (reduction == MEAN)
    losses = gs_do(call, "Div", losses, total(call, gs_do(call, "Where", ignored, zero, weights)));
  return gs_give(call, 0, losses);
}

static gs_status run_likelihood_loss(gs_call *call) { return give_likelihood_loss(call, call->inputs[0]); }

static gs_status run_cross_entropy_loss(gs_call *call) {
  gs_tensor *log_chances = gs_do_with(call, "LogSoftmax", GS_WITH(GS_INT("axis", 1)), call->inputs[0]);
  GS_TRY(gs_give(call, 1, log_chances));
  return give_likelihood_loss(call, log_chances);
}

// One parameter's update. `values` holds the parameter and then its state, and is replaced.
typedef struct update {
  gs_call *call;
  double rate, step;
  gs_tensor *gradient, *values[3];
} update;

typedef struct optimizer {
  size_t states;
  void (*apply)(update *u);
} optimizer;

static float setting(const update *u, const char *name, float otherwise) {
  return gs_attribute_float(u->call->node, name, otherwise);
}

static gs_tensor *mix(gs_call *call, double a, gs_tensor *x, double b, gs_tensor *y) {
  return gs_do(call, "Add", gs_do_number(call, "Mul", x, a), gs_do_number(call, "Mul", y, b));
}

static gs_tensor *over_root(const update *u, gs_tensor *x, gs_tensor *squares) {
  gs_tensor *root =
      gs_do_number(u->call, "Add", gs_do(u->call, "Sqrt", squares), setting(u, "epsilon", 1e-6f));
  return gs_do(u->call, "Div", x, root);
}

static void momentum(update *u) {
  float alpha = setting(u, "alpha", 0);
  gs_tensor *direction = u->values[1] =
      mix(u->call, alpha, u->values[1], u->step > 0 ? setting(u, "beta", 1) : 1, u->gradient);
  if (gs_argument_choice(u->call, "mode")) direction = mix(u->call, 1, u->gradient, alpha, direction);
  u->values[0] = mix(u->call, 1, u->values[0], -u->rate, direction);
}

static void adagrad(update *u) {
  double rate = u->rate / (1 + u->step * setting(u, "decay_factor", 0));
  u->values[1] = gs_do(u->call, "Add", u->values[1], gs_do_number(u->call, "Pow", u->gradient, 2));
  u->values[0] = mix(u->call, 1, u->values[0], -rate, over_root(u, u->gradient, u->values[1]));
}

static void adam(update *u) {
  double alpha = setting(u, "alpha", 0.9f), beta = setting(u, "beta", 0.999f), rate = u->rate;
  if (u->step > 0) rate *= sqrt(1 - pow(beta, u->step)) / (1 - pow(alpha, u->step));
  u->values[1] = mix(u->call, alpha, u->values[1], 1 - alpha, u->gradient);
  u->values[2] = mix(u->call, beta, u->values[2], 1 - beta, gs_do_number(u->call, "Pow", u->gradient, 2));
  u->values[0] = mix(u->call, 1, u->values[0], -rate, over_root(u, u->values[1], u->values[2]));
  u->values[0] = gs_do_number(u->call, "Mul", u->values[0], 1 - setting(u, "norm_coefficient_post", 0));
}

// After the rate and the step come all the parameters, all their gradients, and all of each state.
static gs_status run_optimizer(gs_call *call) {
  const optimizer *kind = call->op->detail;
  size_t count = (call->input_count - 2) / (2 + kind->states);
  GS_REQUIRE(call, 2 + count * (2 + kind->states) == call->input_count,
             "each parameter needs a gradient and %zu states", kind->states);
  update u = {.call = call,
              .rate = gs_argument_number(call, 0, NULL, 0),
              .step = gs_argument_number(call, 1, NULL, 0)};
  for (size_t i = 0; i < count; i++) {
    gs_tensor *const *in = call->inputs + 2 + i;
    for (size_t k = 0; k <= kind->states; k++) u.values[k] = in[k ? (k + 1) * count : 0];
    float decay = setting(&u, "norm_coefficient", 0);
    u.gradient = decay != 0 ? mix(call, decay, in[0], 1, in[count]) : in[count];
    kind->apply(&u);
    for (size_t k = 0; k <= kind->states; k++) GS_TRY(gs_give(call, k * count + i, u.values[k]));
    gs_sweep(call, 0, NULL, 0);
  }
  return GS_OK;
}

// A new state comes from its old self and the gradient, and a new parameter from everything.
static void from_update(gs_query *query) {
  const gs_call *call = query->call;
  size_t kinds = 2 + ((const optimizer *)call->op->detail)->states, count = (call->input_count - 2) / kinds;
  size_t made = query->output / count;
  bool decays = gs_attribute_float(call->node, "norm_coefficient", 0) != 0;
  if (made == 0) gs_source_add(query, 0, 0);
  for (size_t k = 0; k < kinds; k++)
    if (made == 0 || k == 1 || k == made + 1 || (k == 0 && decays))
      gs_source_add_broadcast(query, 2 + k * count + query->output % count, NULL);
}

#define LOSS "reduction:mean|sum|none ignore_index:int"
#define OPTIMIZER(name, states, apply, signature)                                                      \
  GS_OP_IN("ai.onnx.preview.training", name, 1, 0, 4 + (states), GS_VARIADIC, signature, GS_FLOATS, 0, \
           run_optimizer, (&(const optimizer){states, apply}), from_update)

const gs_op gs_ops_training[] = {
    GS_OP("NegativeLogLikelihoodLoss", 12, 2, 3, LOSS, GS_FLOATS, GS_OP_WIDENS, run_likelihood_loss, NULL),
    GS_OP("SoftmaxCrossEntropyLoss", 12, 2, 3, LOSS, GS_FLOATS, GS_OP_WIDENS, run_cross_entropy_loss, NULL),
    OPTIMIZER("Momentum", 1, momentum,
              "norm_coefficient!:float alpha!:float beta!:float mode!:standard|nesterov"),
    OPTIMIZER("Adagrad", 1, adagrad, "norm_coefficient:float epsilon:float decay_factor:float"),
    OPTIMIZER("Adam", 2, adam,
              "norm_coefficient:float norm_coefficient_post:float alpha:float beta:float epsilon:float"),
    {0},
};
