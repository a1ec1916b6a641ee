// RNN, GRU and LSTM: one loop over time, and a cell for each, composed from other operators.
#include <strings.h>

#include "ops/quantize.h"
#include "ops/table.h"

enum { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES, W_SCALE, W_ZERO, R_SCALE, R_ZERO };

typedef struct activation {
  const char *op;
  int parameters;
  float alpha, beta;
} activation;

// One direction. Matrices are [batch, features].
typedef struct direction {
  gs_call *call;
  int64_t size;
  activation activations[3];
  gs_quantized r;  // see weights_of
  gs_tensor *r_bias, *peepholes;
} direction;

typedef struct cell {
  int64_t gates;
  size_t activation_count;
  const char *activations[3];
  void (*step)(const direction *d, gs_tensor *input, gs_tensor *state[2]);  // `input` has been through W
} cell;

static gs_tensor *apply(const direction *d, size_t which, gs_tensor *x) {
  gs_call *call = d->call;
  const activation *f = &d->activations[which];
  if (strcmp(f->op, "Affine") == 0)
    return gs_do_number(call, "Add", gs_do_number(call, "Mul", x, f->alpha), f->beta);
  if (strcmp(f->op, "ScaledTanh") == 0)
    return gs_do_number(call, "Mul", gs_do(call, "Tanh", gs_do_number(call, "Mul", x, f->beta)), f->alpha);
  return gs_do_with(call, f->op, GS_WITH(GS_FLOAT("alpha", f->alpha), GS_FLOAT("beta", f->beta)), x);
}

static gs_tensor *activate(const direction *d, size_t which, gs_tensor *x) {
  float clip = gs_attribute_float(d->call->node, "clip", INFINITY);
  if (clip < INFINITY)
    x = gs_do_with(d->call, "Clip", GS_WITH(GS_FLOAT("min", -clip), GS_FLOAT("max", clip)), x);
  return apply(d, which, x);
}

static gs_tensor *gate(const direction *d, gs_tensor *gates, int64_t index) {
  return gs_part(d->call, gates, -1, index * d->size, (index + 1) * d->size);
}

static gs_tensor *multiply(gs_call *call, gs_tensor *x, gs_quantized weights, gs_tensor *bias) {
  gs_quantized left = weights.scale ? gs_quantize_dynamically(call, x) : (gs_quantized){0};
  gs_stage(call, "gates");
  return gs_add_bias(
      call,
      weights.scale ? gs_dequantized_product(call, left, weights) : gs_do(call, "MatMul", x, weights.values),
      bias);
}

static gs_tensor *recur(const direction *d, gs_tensor *h) { return multiply(d->call, h, d->r, d->r_bias); }

static gs_tensor *complement(gs_call *call, gs_tensor *x) {
  return gs_do(call, "Sub", gs_scalar(call, x->dtype, 1), x);
}

static gs_tensor *blend(gs_call *call, gs_tensor *a, gs_tensor *x, gs_tensor *b, gs_tensor *y) {
  return gs_do(call, "Add", gs_do(call, "Mul", a, x), gs_do(call, "Mul", b, y));
}

static void step_rnn(const direction *d, gs_tensor *input, gs_tensor *state[2]) {
  state[0] = activate(d, 0, gs_do(d->call, "Add", input, recur(d, state[0])));
}

static void step_gru(const direction *d, gs_tensor *input, gs_tensor *state[2]) {
  gs_call *call = d->call;
  gs_tensor *hidden = recur(d, state[0]), *sums = gs_do(call, "Add", input, hidden);
  gs_tensor *update = activate(d, 0, gate(d, sums, 0)), *reset = activate(d, 0, gate(d, sums, 1));
  hidden = gs_flag(call, "linear_before_reset", false)
               ? gs_do(call, "Mul", reset, gate(d, hidden, 2))
               : gate(d, recur(d, gs_do(call, "Mul", reset, state[0])), 2);
  gs_tensor *candidate = activate(d, 1, gs_do(call, "Add", gate(d, input, 2), hidden));
  state[0] = blend(call, complement(call, update), candidate, update, state[0]);
}

static gs_tensor *lstm_gate(const direction *d, gs_tensor *sums, int64_t index, gs_tensor *c) {
  gs_tensor *sum = gate(d, sums, index);
  if (d->peepholes) sum = gs_do(d->call, "Add", sum, gs_do(d->call, "Mul", gate(d, d->peepholes, index), c));
  return activate(d, 0, sum);
}

static void step_lstm(const direction *d, gs_tensor *input, gs_tensor *state[2]) {
  enum { INPUT, OUTPUT, FORGET, CELL };
  gs_call *call = d->call;
  gs_tensor *sums = gs_do(call, "Add", input, recur(d, state[0])), *in = lstm_gate(d, sums, INPUT, state[1]);
  gs_tensor *forget =
      gs_flag(call, "input_forget", false) ? complement(call, in) : lstm_gate(d, sums, FORGET, state[1]);
  state[1] = blend(call, forget, state[1], in, activate(d, 1, gate(d, sums, CELL)));
  state[0] = gs_do(call, "Mul", lstm_gate(d, sums, OUTPUT, state[1]), apply(d, 2, state[1]));
}

// The lists of alphas and betas are used up in order, by the functions that take them.
static void read_activations(gs_call *call, const cell *kind, direction *directions, size_t count) {
  static const activation known[] = {
      {"Relu", 0, 0, 0},     {"Tanh", 0, 0, 0},          {"Sigmoid", 0, 0, 0},          {"Softsign", 0, 0, 0},
      {"Softplus", 0, 0, 0}, {"LeakyRelu", 1, 0.01f, 0}, {"ThresholdedRelu", 1, 1, 0},  {"Elu", 1, 1, 0},
      {"Affine", 2, 1, 0},   {"ScaledTanh", 2, 1, 1},    {"HardSigmoid", 2, 0.2f, 0.5f}};
  const gs_attribute *names = gs_attribute_find(call->node, "activations", GS_ATTRIBUTE_STRINGS);
  const gs_attribute *alphas = gs_attribute_find(call->node, "activation_alpha", GS_ATTRIBUTE_FLOATS);
  const gs_attribute *betas = gs_attribute_find(call->node, "activation_beta", GS_ATTRIBUTE_FLOATS);
  if (names && names->count < count * kind->activation_count)
    (void)gs_refuse(call, "activations has %zu names, and needs %zu", names->count,
                    count * kind->activation_count);
  for (size_t i = 0, alpha = 0, beta = 0; i < count * kind->activation_count; i++) {
    const char *name =
        names && i < names->count ? names->strings[i] : kind->activations[i % kind->activation_count];
    activation *f = &directions[i / kind->activation_count].activations[i % kind->activation_count];
    for (size_t k = 0; k < GS_COUNT(known); k++)
      if (strcasecmp(name, known[k].op) == 0) *f = known[k];
    if (!f->op) (void)gs_refuse(call, "'%s' is not an activation", name);
    if (f->parameters > 0 && alphas && alpha < alphas->count) f->alpha = alphas->floats[alpha++];
    if (f->parameters > 1 && betas && beta < betas->count) f->beta = betas->floats[beta++];
  }
}

static gs_tensor *pick(gs_call *call, gs_tensor *tensor, int64_t axis, int64_t index) {
  if (!tensor) return NULL;
  return gs_do_with(call, "Gather", GS_WITH(GS_INT("axis", axis)), tensor,
                    gs_scalar(call, GS_INT64, (double)index));
}

static bool is_quantized(const gs_call *call) { return call->op->domain; }

// One direction's, as [features, gates * size]. Floats have no scale.
static gs_quantized weights_of(gs_call *call, size_t input, size_t scale, int64_t index) {
  gs_tensor *weights = pick(call, call->inputs[input], 0, index);
  if (!is_quantized(call)) return (gs_quantized){.values = gs_do(call, "Transpose", weights)};
  return (gs_quantized){weights, pick(call, gs_required_input(call, scale), 0, index),
                        pick(call, gs_input(call, scale + 1), 0, index)};
}

// Gives the outputs at every time, and the last states.
static void run_direction(direction *d, gs_tensor *x, int64_t index, bool backwards, gs_tensor *out[3]) {
  gs_call *call = d->call;
  const cell *kind = call->op->detail;
  int64_t width = kind->gates * d->size, steps = x->shape.dims[0], batch = x->shape.dims[1];
  gs_tensor *bias = pick(call, gs_input(call, BIAS), 0, index), *lengths = gs_input(call, LENGTHS);
  gs_tensor *input =
      multiply(call, x, weights_of(call, W, W_SCALE, index), bias ? gs_part(call, bias, 0, 0, width) : NULL);
  if (lengths) lengths = gs_view(call, lengths, GS_SHAPE(batch, 1));
  d->r = weights_of(call, R, R_SCALE, index);
  d->r_bias = bias ? gs_part(call, bias, 0, width, 2 * width) : NULL;
  d->peepholes = pick(call, gs_input(call, PEEPHOLES), 0, index);
  gs_tensor *zeros = gs_full(call, x->dtype, GS_SHAPE(batch, d->size), 0), **state = out + 1;
  for (size_t i = 0; i < 2; i++) {
    gs_tensor *first = pick(call, gs_input(call, FIRST_H + i), gs_flag(call, "layout", false), index);
    state[i] = first ? gs_view(call, first, &zeros->shape) : zeros;
  }
  gs_tensor *ys = gs_new(call, GS_SEQUENCE, GS_SHAPE(zeros->count ? steps : 0));

  size_t mark = call->temporaries.count;
  for (int64_t step = 0; step < (int64_t)ys->count && !call->failure; step++) {
    int64_t time = backwards ? steps - 1 - step : step;
    gs_tensor *before[] = {state[0], state[1]};
    kind->step(d, pick(call, input, 0, time), state);
    gs_tensor *y = state[0];
    if (lengths) {
      gs_tensor *is_live = gs_do_number(call, "Greater", lengths, (double)time);
      y = gs_do(call, "Where", is_live, y, zeros);
      for (size_t i = 0; i < 2; i++) state[i] = gs_do(call, "Where", is_live, state[i], before[i]);
    }
    y = gs_view(call, y, &zeros->shape);
    if (!call->failure) gs_items(ys)[time] = gs_tensor_retain(y);
    gs_sweep(call, mark, state, 2);
  }
  out[0] = ys->count && !call->failure ? gs_join(call, gs_items(ys), ys->count, 0, true)
                                       : gs_new(call, x->dtype, GS_SHAPE(steps, batch, d->size));
}

static gs_status run_recurrent(gs_call *call) {
  enum { FORWARD, REVERSE, BOTH };
  const cell *kind = call->op->detail;
  gs_tensor *x = call->inputs[X], *r = call->inputs[R], *results[3][2];
  if (is_quantized(call)) r = gs_permute(call, r, GS_SHAPE(0, 2, 1));
  int way = gs_argument_choice(call, "direction");
  int64_t count = way == BOTH ? 2 : 1, size = r->shape.rank == 3 ? r->shape.dims[2] : 0;
  bool batch_first = gs_flag(call, "layout", false);
  GS_REQUIRE_SHAPE(call, x, x->shape.rank == 3, "X", "have three axes");
  GS_REQUIRE_SHAPE(call, r, gs_shape_equal(&r->shape, GS_SHAPE(count, kind->gates * size, size)), "R",
                   "be [directions, gates * hidden size, hidden size]");
  GS_REQUIRE(call, gs_attribute_int(call->node, "hidden_size", size) == size,
             "hidden_size is not %" PRId64 ", as R has it", size);
  if (batch_first) x = gs_permute(call, x, GS_SHAPE(1, 0, 2));
  direction directions[2] = {{.call = call, .size = size}, {.call = call, .size = size}};
  read_activations(call, kind, directions, (size_t)count);
  for (int64_t index = 0; index < count; index++) {
    gs_tensor *out[3];
    run_direction(&directions[index], x, index, way == REVERSE || index == 1, out);
    for (size_t i = 0; i < 3; i++) results[i][index] = out[i];
  }
  gs_tensor *y = gs_join(call, results[0], (size_t)count, 1, true);
  GS_TRY(gs_give(call, 0, batch_first ? gs_permute(call, y, GS_SHAPE(2, 0, 1, 3)) : y));
  for (size_t i = 1; i < (kind->step == step_lstm ? 3 : 2); i++)
    GS_TRY(gs_give(call, i, gs_join(call, results[i], (size_t)count, batch_first, true)));
  return GS_OK;
}

#define SIGNATURE                                                                                        \
  "hidden_size:int direction:forward|reverse|bidirectional activations:strings activation_alpha:floats " \
  "activation_beta:floats clip:float "
#define RECURRENT(name, max_inputs, own_signature, kind)                                                   \
  GS_OP(name, 1, 3, max_inputs, SIGNATURE "layout@14:int output_sequence<7:int " own_signature, GS_FLOATS, \
        GS_OP_WIDENS | GS_OP_COMPOSED, run_recurrent, kind)

static const cell rnn = {1, 1, {"Tanh"}, step_rnn}, gru = {3, 2, {"Sigmoid", "Tanh"}, step_gru},
                  lstm = {4, 3, {"Sigmoid", "Tanh", "Tanh"}, step_lstm};

const gs_op gs_ops_recurrent[] = {
    RECURRENT("RNN", 6, "", &rnn),
    RECURRENT("GRU", 6, "linear_before_reset@3:int", &gru),
    RECURRENT("LSTM", 8, "input_forget:int", &lstm),
    GS_MICROSOFT_OP("DynamicQuantizeLSTM", 3, 12,
                    SIGNATURE
                    "input_forget:int W_scale!:in8 W_zero_point!:in9 R_scale!:in10 R_zero_point!:in11",
                    GS_FLOATS, GS_OP_WIDENS | GS_OP_COMPOSED, run_recurrent, &lstm),
    {0},
};
